# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Primary results
#
# Each model gets one well-placed prompt for each object: by default a click on the pixel that lies deepest
# inside it. How good is the mask that comes back?

# %%
from functools import partial

import pandas as pd
import seaborn as sns

from segaudit import analysis, statistics
from segaudit.analysis import published
from segaudit.plots import charts
from segaudit.plots.style import UNIT, by_model, legend_below, panel, use_style
from segaudit.report import conclusions, photographs
from segaudit.report.parameters import open_finished, open_study
from segaudit.report.render import Finding, per_dataset, show

# %% tags=["parameters"]
study_file = None
model = None
data = None
limit = None
out = None
device = None
example = None  # a finished study to picture, if this one's photographs are absent
failure_iou = 0.25  # a mask under this IoU is catastrophic
confident_score = 0.70  # and a confident failure, if its model predicts this IoU or more

# %% tags=["hide-input"]
study = open_study(globals())
use_style()
finding = Finding()

# %% [markdown]
# ## Regions
#
# IoU is the overlap of the predicted and the true mask over their union: 1 is perfect, and 0 is a miss.

# %%
caption = "Mean IoU with its 95% interval, and any paired difference from the first model."
show(analysis.headline_means(study, "primary"), "primary-headline", caption)

# %% [markdown]
# The table behind it has a row for each model and object. `analysis.means` is `groupby(["dataset",
# "model"]).mean()` with an interval, which resamples whole images or patients. Precision above recall means
# that a model returns part of the object; recall above precision, that it spills over.

# %%
objects = analysis.objects(study)
regions = analysis.means(objects, ["iou", "dice", "precision", "recall"])
show(regions, "regions", "Means, with 95% intervals.")

# %% [markdown]
# A mean hides the failures. Below, a line that stays low until the right edge has few, and a rise at the
# left edge is masks of the wrong thing.


# %%
def draw_ious(rows):
    figure, axes = panel(xlabel="IoU", ylabel="Share of objects at or below", xlim=UNIT)
    sns.ecdfplot(rows, x="iou", ax=axes, **by_model(rows))
    return legend_below(figure)


show(per_dataset(draw_ious, objects), "ious", "The cumulative distribution of IoU.", empty="")

# %%
classes = analysis.by_class(objects, ["iou", "dice", "boundary_f1", "hd95"])
show(classes, "classes", "Means by class.", fold="By class", empty="These objects have no class labels.")

# %% [markdown]
# A model can return the candidate mask that it scores highest (`best_score`), or its single-mask output
# (`single`). Most fine-tunes train only the second, so a study with a user's checkpoint measures both.

# %%
both_choices = analysis.objects(study, both_choices=True)
choices = analysis.means(both_choices, ["iou", "boundary_f1"], by=["mask_choice", "chosen"])
show(choices, "mask-choices", "The chosen one gives this chapter's other figures.", fold="By mask choice")

# %% [markdown]
# ## Boundaries
#
# A large object can have a high IoU and a poor outline. Boundary F1 is the share of the two contours that
# lie within a tolerance of each other. HD95 is how far apart they are at their worst, the last 5% aside. It
# is in millimetres where the spacing is known and else in pixels, and the two are never averaged together.

# %%
boundaries = analysis.means(objects, ["boundary_f1", "boundary_f1_relative", "boundary_iou", "hd95"])
show(boundaries, "boundaries", "Higher is better, except for HD95.")

# %% [markdown]
# Some datasets leave a band of pixels around each object undecided. Ignoring the band forgives any contour
# inside it, and counting it as background demands the innermost one. The two rules are bounds: the gap
# between them belongs to the labels, which can say no more.

# %%
strict = analysis.objects(study, border="background")
banded = strict.dataset[strict.border == "background"].unique()
rules = pd.concat([objects.assign(undecided_pixels="ignored"), strict.assign(undecided_pixels="background")])
measures = ["iou", "precision", "recall", "boundary_f1"]
borders = analysis.means(rules[rules.dataset.isin(banded)], measures, by=["undecided_pixels"])
show(borders, "borders", "The same masks under the two rules.", empty="No pixel is undecided in this study.")

# %% [markdown]
# The stored F1 at each tolerance gives a curve. One that rises early has its errors close to the outline.
# One that levels off under 1 has masks of the wrong thing, which no tolerance forgives.

# %%
f1 = analysis.f1_by_tolerance(rules if len(banded) else objects.assign(undecided_pixels="ignored"))
curves = analysis.means(f1, ["boundary_f1"], by=["undecided_pixels", "pixels"], each=len(study.datasets) <= 3)


def draw_tolerance(rows):
    labels = {"xlabel": "Tolerance (pixels)", "ylabel": "Mean boundary F1", "ylim": UNIT}
    return charts.bands(rows, "pixels", "boundary_f1", "undecided_pixels" if len(banded) else None, **labels)


show(per_dataset(draw_tolerance, curves), "tolerance", "Boundary F1, with any 95% intervals.", empty="")

# %% [markdown] tags=["optional"]
# ## Whole volumes
#
# Where the images are slices, a class's masks are stacked and scored once in 3D. That weighs a slice by its
# area, where a mean of slices gives an organ's small ends as much say as its middle. Only the slices that
# hold the class are prompted, so no mask can appear above or below it: these figures assume a user who finds
# its first and last slice.

# %%
volumes = analysis.table(study, "volumes")
in_3d = ["dice", "slice_dice", "hd95", "slice_hd95"]
titles = {"objects": "Volumes and classes", "dice": "Dice, 3D"}
caption = "Volumes that were drawn whole. Dice and HD95 are in 3D, each beside its mean over slices."
show(
    analysis.means(volumes, in_3d),
    "volumes",
    caption,
    titles=titles,
    empty="This study has no whole volumes.",
)

# %%
by_class = analysis.by_class(volumes, in_3d)
show(by_class, "volume-classes", "The same by class.", titles=titles | {"objects": "Volumes"}, empty="")

# %%
titles |= {"label": "Class", "hd95_unit": "Unit", "prompted": "Slices prompted, from 0"}
each = volumes.filter(["dataset", "model", "volume", "label", *in_3d, "hd95_unit", "prompted", "slices"])
show(each, "each-volume", "One prompt on each slice listed.", titles=titles, fold="Each volume", empty="")

# %% [markdown]
# ## Geometry
#
# An area ratio above 1 is a mask that is too large, and many components are a mask in fragments.

# %%
masks = objects[~objects.failed]
show(analysis.means(masks, ["area_ratio", "centroid_error", "components"]), "shape", "The predicted masks.")

# %% [markdown]
# Which objects are hard? Solidity is the share of its convex hull that an object fills, so thin and
# branching objects have little. A positive correlation says that IoU rises with the measure.

# %%
shapes = {"area_share": "Share of the image", "aspect": "Width over height", "solidity": "Solidity"}


def correlate(rows):
    return {shape: statistics.correlation(rows[shape], rows.iou, rows.group, ranked=True) for shape in shapes}


caption = "Spearman's correlation of IoU with the true mask's size and shape."
show(analysis.summarise(masks, correlate), "geometry", caption, forms=dict.fromkeys(shapes, "+.2f"))

# %% [markdown]
# Look for a side on which the low dots gather: it names the objects to check by eye.


# %%
def draw_shape(shape, rows):
    figure, axes = panel(xlabel=shapes[shape], ylabel="IoU", ylim=UNIT)
    looks = by_model(rows, markers=True)
    sns.scatterplot(rows, x=shape, y="iou", s=14, alpha=0.7, linewidth=0, ax=axes, **looks)
    if rows[shape].max() > 100 * rows[shape].min():
        axes.set_xscale("log")
    return legend_below(figure)


pictures = [picture for shape in shapes for picture in per_dataset(partial(draw_shape, shape), masks, most=0)]
show(pictures, "geometry", "IoU against the true mask's size and shape, a dot an object.", empty="")

# %% [markdown]
# ## Failures
#
# A mask is catastrophic if its IoU is under `failure_iou`. It is a confident failure if the model also
# predicts an IoU of `confident_score` or more. A model whose scores are not predicted IoUs has no such
# count. An empty mask is a failure like any other, and so is an object on which the model raised an error.

# %%
catastrophic = objects.iou < failure_iou
confident = objects.predicted_iou.round(6) >= confident_score  # in float32, 0.7 is a little under 0.7
predicts = objects.model.isin(objects.model[objects.predicted_iou.notna()])
judged = objects.assign(
    catastrophic=catastrophic,
    confident_failure=(catastrophic & confident).astype(float).where(predicts),
    empty_masks=objects.components == 0,
)
failures = analysis.means(judged, ["catastrophic", "confident_failure", "empty_masks"])
caption = f"Shares of objects: IoU under {failure_iou:g}, and also a score of {confident_score:g} or more."
show(failures, "failures", caption, forms={"empty_masks": ".1%"})

# %% [markdown]
# Each model's best, median and worst mask show what those numbers look like.


# %%
def best_to_worst(pictured):
    ranked = analysis.objects(pictured).query("not failed").sort_values("iou", kind="stable")
    pictures = []
    for _, rows in ranked.groupby("model", observed=True):
        chosen = rows.iloc[[-1, len(rows) // 2, 0]].assign(kind=["best", "typical", "worst"])
        pictures += photographs.masks(pictured, chosen)
    return pictures


photographs.gallery(study, best_to_worst, "gallery", photographs.COLOURS, example=open_finished(example))

# %% [markdown]
# ## Time and memory
#
# Each run goes from the image to a full-size mask, and encodes the image anew, after a warm-up. Times belong
# to the implementation and the hardware named below.

# %%
caption = "Mean seconds an image, and any paired difference from the first model."
show(analysis.headline_means(study, "latency"), "latency-headline", caption)


# %%
def cost(runs):
    return {
        "runs": len(runs),
        "median (ms)": 1000 * runs.seconds.median(),
        "95th percentile (ms)": 1000 * runs.seconds.quantile(0.95),
        "images a second": 1 / runs.seconds.mean(),
        "peak_memory_mb": runs.peak_memory_mb.max(),
    }


timings = analysis.table(study, "latency")
forms = {"median (ms)": ",.1f", "95th percentile (ms)": ",.1f", "images a second": ",.2f"}
show(analysis.summarise(timings, cost), "cost", "Over all timed runs.", forms=forms, empty="")

# %%
machines = timings.filter(["model", "implementation", "hardware", "memory_kind"]).drop_duplicates()
show(machines, "hardware", "What was timed, and whose memory was counted.", empty="")

# %% [markdown] tags=["optional"]
# ## Beside the published STT-B study
#
# This chapter follows an independent study of Segment This Thing {cite:p}`schmidt2025` on Oxford-IIIT Pet
# {cite:p}`parkhi2012`. Which images that study drew is not known, so expect sampling error between its
# figures and ours. Undecided pixels count as background here, as they evidently did there.

# %%
source = published.load("stt-b")
caption = f"Their larger sample. They also report that {' and '.join(source['claims'])}."
other_data = "This study does not click on Oxford-IIIT Pet, so their figures are no yardstick for it."
show(published.stt(study, images=499), "stt-499", caption, forms={"pearson": ".2f"}, empty=other_data)

# %%
caption = (
    f"Their paired sample. Their times are from a {source['hardware']}, and ratios change with hardware."
)
forms = {"milliseconds": ",.0f", "images_a_second": ".2f"}
show(published.stt(study, images=100), "stt-100", caption, forms=forms, empty="")

# %% [markdown]
# ## Limits
#
# - The prompt is placed with knowledge of the true mask. {doc}`stress` shows what a worse one costs.
# - One click is ambiguous. A model that returns a sensible part of the object is scored as wrong.
# - The figures hold for data like this sample, and models may have been trained on public images.

# %% tags=["hide-input"]
finding.write(conclusions.primary(study, objects, regions, boundaries, borders, failures, failure_iou))
