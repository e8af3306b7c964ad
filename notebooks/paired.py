# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Paired comparison
#
# Objects usually differ far more than models do. So models are compared object by object, on the same
# prompts, each against the first model of the study.
#
# ## Finding

# %%
from segaudit.report import open_study, paired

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
paired.finding(results)

# %% [markdown]
# ## Differences
#
# The test flips the sign of the differences, a whole image or patient at a time, and asks how often chance
# gives a mean as far from zero. The verdict is "higher" or "lower" where the corrected p is under 0.05.

# %%
objects = results.objects()
paired.differences(objects, ["iou", "precision", "recall", "boundary_f1"])

# %%
paired.object_by_object(objects)

# %% [markdown]
# ## By mask choice
#
# Above, each model uses its own mask choice. A fine-tune often changes only the single-mask output, which
# shows when both models are read from the same one.

# %%
paired.mask_choices(results)

# %% [markdown]
# ## Quality and speed
#
# A model is on the frontier if no other is both as good and as fast.

# %%
paired.frontier(results)

# %% [markdown]
# ## Limits
#
# - "Unclear" does not mean equal. The interval shows how large a difference the sample leaves open.
# - Intervals are not corrected for the number of comparisons, so one can exclude zero beside an unclear
#   verdict.
# - A ranking on good prompts need not hold on poor ones. {doc}`attack` compares all models that take boxes,
#   at the tight box and at the worst.
