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
# No two people draw the same box. How much does the mask depend on who drew it? Each box has a `source`, and
# sources are never averaged together:
#
# - **real** boxes were drawn by people, and given to the study;
# - a **detector**'s were given to it too, and matched to objects by their overlap;
# - otherwise boxes are **simulated**, in random directions, with errors of the sizes that people make, by
#   default those that BREPS {cite:p}`moskalenko2026` measured.

# %%
from dataclasses import replace

import numpy as np
import seaborn as sns

from segaudit import analysis
from segaudit.analysis import users
from segaudit.plots.style import UNIT, by_model, legend_below, panel, use_style
from segaudit.realism import PUBLISHED
from segaudit.report import box_conclusions, box_pictures, photographs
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

# %% tags=["hide-input"]
study = open_study(globals())
use_style()
finding = Finding()

# %% [markdown]
# ## From box to box

# %%
caption = "Mean IoU, and any paired difference from the first model."
show(analysis.headline_means(study, "users"), "users-headline", caption)

# %% tags=["hide-input"]
titles = {"found": "Objects found", "missed": "Objects missed", "unmatched": "Unmatched detections"}
caption = "The detector, on all of the data. The IoUs in this chapter are those of the objects that it found."
show(users.detections(study), "detections", caption, titles=titles, forms={"share_found": ".1%"}, empty="")

# %% [markdown]
# The table has a row for each model and box. Each object is summarised over its boxes first, so an object
# with many boxes weighs no more than one with few.


# %%
def per_object(rows, *by):
    keys = ["dataset", "source", "model", "id", "group", *by]
    marked = rows.assign(catastrophic=rows.iou < failure_iou)
    objects = marked.groupby(keys, observed=True, sort=False, as_index=False).agg(
        label=("label", "first"),
        failed=("failed", "any"),
        boxes=("iou", "size"),
        iou=("iou", "mean"),
        iou_sd=("iou", "std"),
        worst=("iou", "min"),
        best=("iou", "max"),
        catastrophic=("catastrophic", "mean"),
        ciou_loss=("ciou_loss", "mean"),
    )
    return objects.assign(iou_range=objects.best - objects.worst)


boxes = users.boxes(study)
objects = per_object(boxes)
means = analysis.means(objects, ["iou", "catastrophic", "ciou_loss"], by=["source"])
show(means, "means", "Means over objects, of the mean over each object's boxes.", empty="")

# %% [markdown]
# A good mean can hide a mask that depends on the hand. The spread needs two boxes or more on an object.

# %%
varied = objects[(objects.boxes > 1) & ~objects.failed]
spread = analysis.means(varied, ["iou_sd", "iou_range"], by=["source"])
caption = "Means over objects, of the spread among each object's boxes."
show(spread, "spread", caption, empty="No object has two boxes, so there is no spread.")

# %%
ranking = analysis.differences(objects, ["iou"], by=["source"])
show(ranking, "ranking", "The model less its baseline, on the same boxes.", fold="Paired tests", empty="")

# %%
classes = analysis.by_class(objects, ["iou", "catastrophic"], by=["source"])
show(classes, "classes", "Means by class.", fold="By class", empty="These objects have no class labels.")

# %% [markdown]
# The lower a line, the better the model. Its height at the left is the share of boxes that go badly wrong.


# %%
def per_source(draw, rows):
    return [
        replace(picture, title=f"{picture.title}: {users.SOURCES[source]}")
        for source, part in rows.groupby("source")
        for picture in per_dataset(draw, part)
    ]


def draw_ious(rows):
    figure, axes = panel()
    sns.ecdfplot(rows, x="iou", ax=axes, **by_model(rows))
    axes.set(xlabel="IoU", ylabel="Share of boxes at or below", xlim=UNIT, ylim=UNIT)
    return legend_below(figure)


show(per_source(draw_ious, boxes), "ious", "The IoU of every box's mask.", empty="")

# %%
caption = "The object on which each model's IoU varies most. The true outline is yellow."
photographs.gallery(study, box_pictures.widest_spreads, "boxes", caption, example=open_finished(example))

# %% [markdown]
# ## The boxes' errors
#
# A box's error is its CIoU loss to the tight box. BREPS describes people's losses by a Gamma distribution. A
# fit to real boxes can replace it in {doc}`attack`. A fit to simulated boxes only checks the simulation, and
# a detector's boxes get none, since they are not people's.


# %%
def draw_losses(rows):
    figure, axes = panel(xlabel="CIoU loss to the tight box")
    end = max(0.8, rows.ciou_loss.max())
    bins = np.linspace(0, end, 25)
    sns.histplot(rows, x="ciou_loss", stat="density", bins=list(bins), color="#bbbbbb", linewidth=0, ax=axes)
    losses = np.linspace(end / 200, end, 200)
    axes.plot(losses, PUBLISHED.pdf(losses), color="#333333", label="People, in BREPS")
    if rows.source.iloc[0] != "detector" and (fitted := users.fit(rows.ciou_loss)):
        axes.plot(losses, fitted.pdf(losses), "--", color="#333333", label="Fitted here")
    axes.legend()
    return legend_below(figure)


drawn = users.each_once(boxes)
show(per_source(draw_losses, drawn), "losses", "How wrong the boxes are.", empty="")

# %%
caption = "Gamma distributions, fitted by maximum likelihood to losses above 0. The last row is not ours."
show(users.gammas(drawn), "gammas", caption, titles={"loss_at_95": "95th percentile"}, empty="")

# %% [markdown]
# Low dots on the left are the model's fault: the box was good, and the mask was not.


# %%
def draw_costs(rows):
    figure, axes = panel(xlabel="CIoU loss to the tight box", ylabel="IoU", ylim=UNIT)
    dots = {"s": np.clip(4000 / len(rows), 3, 30), "alpha": 0.5, "linewidth": 0}
    mixed = rows.sample(frac=1, random_state=42)  # so that no model's dots hide another's
    sns.scatterplot(mixed, x="ciou_loss", y="iou", ax=axes, **dots, **by_model(rows))
    return legend_below(figure)


show(per_source(draw_costs, boxes[~boxes.failed]), "costs", "What each box gives, a dot a box.", empty="")

# %% [markdown] tags=["optional"]
# ## By device
#
# BREPS reports that boxes drawn on phones are worse than those drawn on desktops, and give worse masks.

# %%
by_device = per_object(boxes[boxes.source == "real"], "device")
device_means = analysis.means(by_device, ["ciou_loss", "iou", "catastrophic"], by=["device"])
empty = "This study has no boxes drawn by people, so there are no devices to compare."
show(device_means, "devices", "Means by device.", empty=empty)

# %% [markdown]
# Two devices are compared on the objects that were drawn on both, whatever was drawn on any third.

# %%
real = drawn[drawn.source == "real"]
losses = real.groupby(["dataset", "id", "group", "device"], sort=False, as_index=False).ciou_loss.mean()
device_losses = users.between_devices(losses, "ciou_loss")
empty = "No object was drawn on two known kinds of device." if len(real) else ""
show(device_losses, "device-losses", "The boxes, paired by object. A win is a lower loss.", empty=empty)

# %%
device_ious = users.between_devices(by_device, "iou", by=["model"])
show(device_ious, "device-ious", "Their masks, paired by object. A win is a higher IoU.", empty="")

# %% [markdown]
# ## Limits
#
# - Simulated boxes copy the size of people's errors, not their habits, such as leaving a margin.
# - Intervals resample images or patients, not people. They hold for these people on new objects.
# - People are not assigned to devices at random, so a difference between devices may be one between people.
# - A detection that overlaps no object by half is not scored, and neither is an object that was missed. So a
#   detector's IoU is that of its better boxes, and must be read with the share that it found.

# %% tags=["hide-input"]
finding.write(box_conclusions.users(study, boxes, means, spread, ranking, device_losses, failure_iou))
