# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Heatmaps
#
# Two boxes that nobody could tell apart should give the same mask. Following BREPS
# {cite:p}`moskalenko2026`, a heatmap varies the width and height of a box about the tight box's centre. A
# *cliff* is a change of over 0.1 in IoU between neighbouring boxes.
#
# ## Finding

# %%
from segaudit.report import heatmaps, open_study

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
heatmaps.finding(results)

# %% [markdown]
# ## The maps
#
# The first picture paints each box's IoU at its corners, so a map of sizes near the tight box is four
# patches. The second shows the same values by width and height. A sharp change of colour is a cliff.

# %%
heatmaps.overview(results.table("heatmap"))

# %%
heatmaps.maps(results)

# %% [markdown]
# ## Try a box
#
# Point at a map to see that box and its IoU.

# %%
heatmaps.viewers(results)

# %% [markdown]
# ## Limits
#
# - A map shows that cliffs exist on its object. It does not show how often a person meets one: see
#   {doc}`users`.
# - Every box shares one centre, and a map may cover only a window of sizes.
# - An adaptive map interpolates where IoU is smooth, so it can miss a cliff. Both boxes of every cliff that
#   it reports were evaluated.
