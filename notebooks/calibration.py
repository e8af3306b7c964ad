# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Calibration
#
# In use there is no true mask to check against. A model's score is its own prediction of its IoU. Can it be
# believed, and is there a better warning of failure?
#
# ## Finding

# %%
from segaudit.report import calibration, open_study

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
calibration.finding(results)

# %% [markdown]
# ## Predicted against actual IoU
#
# A score can rank masks well (a high correlation) and still promise too much (a high calibration error).
# Scores are raw, and SAM's can pass 1.

# %%
objects = results.objects()
calibration.scores(objects)

# %%
calibration.reliability(objects)

# %% [markdown]
# ## Keeping the confident masks
#
# Suppose that the least confident masks go to a person for review. The curve shows the error left in those
# that are kept. Confidence is either the score or *agreement*: the mean IoU between the mask and those from
# four nearby prompts. Agreement needs no true mask, and no second encoding of the image.

# %%
calibration.risk(objects)

# %% [markdown]
# ## Detecting failures
#
# AUROC is the chance that a failed mask gets less confidence than a good one. One signal is called better
# where the interval of their difference excludes zero.

# %%
calibration.detection(objects)

# %% [markdown]
# ## Limits
#
# - A model may score its mask of a part, rightly, as a good mask of that part. Here that counts as
#   overconfidence.
# - The calibration error is biased upwards when bins hold few objects.
# - Agreement cannot catch a model that gives the same wrong mask for every nearby prompt.
