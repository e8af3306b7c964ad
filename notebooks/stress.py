# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Stress tests
#
# The baseline is the primary prompt on the original image. One thing is changed at a time, the picture or
# the prompt, and each object is compared with itself.
#
# ## Finding

# %%
from segaudit.report import open_study, show, stress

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
stress.finding(results)

# %% [markdown]
# ## The picture
#
# The image is degraded while the prompt and the true mask stay as they were.

# %%
stressed = stress.conditions(results)
stress.changes(stressed, clicks=False)

# %% [markdown]
# ## The prompt
#
# Every click lies inside the object. Where the centroid does not, as in a ring, it moves to the nearest
# pixel that does.

# %%
stress.changes(stressed, clicks=True)

# %% [markdown]
# ## Every condition
#
# These objects may be fewer than those of {doc}`primary`, so the baseline may differ from the mean there.

# %%
show.means(stressed, ["iou", "boundary_f1", "catastrophic"], "Means under each condition.", by=["condition"])

# %%
show.by_class(stressed, ["iou"], by=["condition"])

# %% [markdown]
# ## Limits
#
# - The corruptions are synthetic, and their strengths are our choice. Which one harms most depends on those
#   strengths.
# - Changes that come together, such as a poor click on a dark image, are not measured.
# - Intervals are not corrected for the number of conditions, and tests are. So an interval can exclude zero
#   beside an unclear verdict.
