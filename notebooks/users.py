# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Users' boxes
#
# No two people draw the same box. How much does the mask depend on who drew it? Boxes drawn by people are
# used where the study was given some. Otherwise boxes are simulated, in random directions, with errors of
# the sizes that people make, by default those that BREPS {cite:p}`moskalenko2026` measured. Every heading
# says which.
#
# ## Finding

# %%
from segaudit.report import open_study, show, users

# %% tags=["parameters"]
study_file = None
model = None
data = None
limit = None
out = None
device = None

# %%
results = open_study(globals())

# %%
users.finding(results)

# %% [markdown]
# ## From box to box
#
# Each object is summarised over its boxes first, so an object with many boxes weighs no more than one with
# few.

# %%
boxes = users.boxes(results)
users.spread(boxes)

# %%
show.distribution(boxes, "iou", "The IoU of every box's mask.", unit="boxes")

# %%
show.by_class(users.objects(boxes), ["iou", "catastrophic"])

# %%
users.widest_spread(results)

# %% [markdown]
# ## The boxes' errors
#
# BREPS describes people's CIoU losses by a Gamma distribution. A fit to real boxes can replace it in
# {doc}`attack`. A fit to simulated boxes only checks the simulation.

# %%
users.errors(boxes)

# %% [markdown]
# ## By device
#
# BREPS reports that boxes drawn on phones are worse than those drawn on desktops, and give worse masks.

# %%
users.devices(boxes)

# %% [markdown]
# ## Limits
#
# - Simulated boxes copy the size of people's errors, not their habits, such as leaving a margin.
# - Intervals resample images or patients, not people. They hold for these people on new objects.
# - People are not assigned to devices at random, so a difference between devices may be one between people.
