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
# prompts, each against a baseline: the first model of the study.

# %%
import seaborn as sns

from segaudit import analysis, statistics
from segaudit.plots import charts
from segaudit.plots.style import GUIDE, UNIT, by_model, legend_below, panel, use_style
from segaudit.report import conclusions
from segaudit.report.parameters import open_study
from segaudit.report.render import Finding, Picture, per_dataset, show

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
# ## Object by object
#
# Join each model's rows to the baseline's for the same object and prompt. A dot above the diagonal is an
# object that the model wins. Dots far from it are objects that only one of the two finds, and a few of those
# can outweigh many small gains.

# %%
objects = analysis.objects(study)
is_baseline = objects.model == objects.groupby("prompt").model.transform("min")
same = ["dataset", "id", "prompt"]
pairs = objects[~is_baseline].merge(objects.loc[is_baseline, [*same, "iou"]], on=same, suffixes=("", "_base"))


def draw_pairs(rows):
    figure, axes = panel(xlabel="IoU of the baseline", ylabel="IoU of the model", xlim=UNIT, ylim=UNIT)
    axes.plot([0, 1], [0, 1], **GUIDE)
    looks = by_model(rows, markers=True)
    sns.scatterplot(rows, x="iou_base", y="iou", s=14, alpha=0.7, linewidth=0, ax=axes, **looks)
    return legend_below(figure)


alone = "No two models here were given the same prompts, so there is nothing to compare."
show(per_dataset(draw_pairs, pairs), "pairs", "Each model's IoU against the baseline's.", empty=alone)

# %% [markdown]
# ## Differences
#
# The difference is the mean of `pairs.iou - pairs.iou_base`. If two models were alike, each image's
# difference could as well have the other sign. So the test flips signs at random, a whole image or patient at
# a time, and `p` is how often that gives a mean as far from zero. The interval holds every true difference
# that the same test would not reject.
#
# With several models, chance has several tries. Holm's correction raises `p` and widens the interval to
# match, so a verdict is "better" or "worse" just when its interval leaves out zero.

# %%
changes = analysis.differences(objects, ["iou", "precision", "recall", "boundary_f1"])
caption = "The model less its baseline. Holm's correction is among the models, for each measure."
show(changes, "differences", caption, empty="")

# %% [markdown] tags=["optional"]
# ## By mask choice
#
# Above, each model uses its own mask choice. A fine-tune often changes only the single-mask output, which
# shows when both models are read from the same one.

# %%
both_choices = analysis.objects(study, both_choices=True)
if both_choices.chosen.all():
    both_choices = both_choices.iloc[:0]
by_choice = analysis.differences(both_choices, ["iou"], by=["mask_choice"])
empty = "No two models were measured under both mask choices."
show(by_choice.drop(columns="measure"), "mask-choices", "Differences in IoU, like with like.", empty=empty)

# %% [markdown]
# ## Quality and speed
#
# A model is on the frontier if no other is both as good and as fast. Only models that share a prompt and were
# timed on one machine are set side by side. The line joins the frontier: a model under it is beaten, unless
# its interval reaches the line.

# %%
timings = analysis.table(study, "latency", ["hardware", "seconds"])
times = timings.groupby(["model", "hardware"], observed=True, as_index=False).seconds.median()
quality = analysis.means(objects, ["iou"], by=["prompt"], each=False)
pictures = []
for (hardware, _), models in quality.merge(times, on="model").groupby(["hardware", "prompt"]):
    if len(models) > 1:
        models["unbeaten"] = statistics.frontier(models.iou, models.seconds)
        figure = charts.frontier(models, xlabel="Median time an image (s)", ylabel="Mean IoU")
        title = f"{models.dataset.iloc[0]}; {hardware}. Unbeaten: {', '.join(models.model[models.unbeaten])}."
        pictures.append(Picture(figure, title))
caption = "Any bars are 95% intervals. The frontier is drawn through the means alone."
show(pictures, "frontier", caption, empty="No two comparable models were timed on one machine.")

# %% [markdown]
# ## Limits
#
# - "Unclear" does not mean equal. The interval shows how large a difference the sample leaves open.
# - The correction is among models, and not among measures or datasets. Of many rows, one in twenty may show
#   a difference by chance.
# - A ranking on good prompts need not hold on poor ones. {doc}`attack` compares all models that take boxes,
#   at the tight box and at the worst.

# %% tags=["hide-input"]
finding.write(conclusions.paired(objects, changes, by_choice))
