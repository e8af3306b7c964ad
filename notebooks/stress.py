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

# %%
from segaudit import analysis
from segaudit.plots import charts
from segaudit.plots.style import use_style
from segaudit.report import conclusions
from segaudit.report.parameters import open_study
from segaudit.report.render import Finding, per_dataset, show

# %% tags=["parameters"]
study_file = None
model = None
data = None
limit = None
out = None
device = None

# %% tags=["hide-input"]
study = open_study(globals())
use_style()
finding = Finding()

# %% [markdown]
# ## The picture
#
# The image is degraded while the prompt and the true mask stay as they were. First, each object's IoU is
# averaged over the corruptions, to compare the models on poor pictures.

# %%
caption = "Mean IoU on corrupted images, and any paired difference from the first model."
show(analysis.headline_means(study, "stress"), "stress-headline", caption)

# %% [markdown]
# Now each model is compared with itself. The table has a row for each model, object and `condition`. Each
# condition's IoU less the baseline's on the same object is averaged, and tested by flipping signs as in
# {doc}`paired`. Holm's correction is among all of a model's conditions.

# %%
stressed = analysis.stressed(study)
changes = analysis.differences(stressed, ["iou"], by=["model"], between="condition", baseline="baseline")
changes = changes.drop(columns=["measure", "baseline"])
is_corruption = changes.condition.isin(stressed.condition[stressed.corruption != "original"])
corruptions, prompts = changes[is_corruption], changes[~is_corruption]

# %% [markdown]
# A dot left of the line is a loss. Where its bar crosses the line, the sample cannot tell it from none.


# %%
def draw_changes(rows):
    return charts.bars(rows, "condition", "difference", zero=True, xlabel="Change in mean IoU")


show(per_dataset(draw_changes, corruptions), "corruptions", "Each corruption against the baseline.", empty="")

# %%
show(corruptions, "corruptions", "Changes in IoU. Wins and losses count objects.")

# %% [markdown]
# ## The prompt
#
# Every click lies inside the object. Where the centroid does not, as in a ring, it moves to the nearest
# pixel that does. A loss here is what a hurried click costs.

# %%
show(per_dataset(draw_changes, prompts), "prompts", "Each other prompt against the baseline.", empty="")

# %%
show(prompts, "prompts", "Changes in IoU. Wins and losses count objects.")

# %% [markdown]
# ## Every condition
#
# These objects may be fewer than those of {doc}`primary`, so the baseline may differ from the mean there.

# %%
conditions = analysis.means(stressed, ["iou", "boundary_f1", "catastrophic"], by=["condition"])
show(conditions, "conditions", "Means under each condition.")

# %%
classes = analysis.by_class(stressed, ["iou"], by=["condition"])
show(classes, "classes", "Means by class.", fold="By class", empty="These objects have no class labels.")

# %% [markdown]
# ## Limits
#
# - The corruptions are synthetic, and their strengths are our choice. Which one harms most depends on those
#   strengths.
# - Changes that come together, such as a poor click on a dark image, are not measured.

# %% tags=["hide-input"]
finding.write(conclusions.stress(stressed, corruptions, prompts))
