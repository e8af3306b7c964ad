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

# %%
import seaborn as sns

from segaudit import analysis
from segaudit.analysis import heatmaps
from segaudit.plots.style import GUIDE, UNIT, by_model, legend_below, panel, use_style
from segaudit.realism import PUBLISHED
from segaudit.report import box_conclusions, box_pictures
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
budget = 0.5  # a box is plausible if it is as accurate as this share of people's, the best ones
cliff_drop = 0.1  # the tables count changes of IoU over this, from 0.1 up
pictured = 2  # how many maps are drawn as charts

# %% tags=["hide-input"]
study = open_study(globals())
use_style()
largest_loss = PUBLISHED.quantile(budget)
maps = heatmaps.maps(study)
cliffs = heatmaps.cliffs(maps, cliff_drop)
cliffs["plausible"] = cliffs.ciou_loss <= largest_loss
maps = heatmaps.with_cliffs(maps, cliffs)
box_pictures.viewer(study, maps, largest_loss, example=open_finished(example))

# %% tags=["hide-input"]
finding = Finding()

# %% [markdown]
# ## How many cliffs, and how steep
#
# `cliffs` has a row for each pair of neighbouring boxes whose IoUs differ by that much. A cliff between two
# absurd boxes harms no one, so each has the `ciou_loss` of its worse box: how far that is from the tight
# box. The cliff is *plausible* if the loss is within that of people's better boxes, by default the better
# half. `maps` has a row for each map, with its counts.


# %%
def total(rows):
    return {
        "maps": len(rows),
        "evaluations": rows.evaluations.sum(),
        "cliffs": rows.cliffs.sum(),
        "steepest_drop": rows.steepest_drop.max(),
        "plausible_cliffs": rows.plausible_cliffs.sum(),
        "plausible_drop": rows.plausible_drop.max(),
    }


totals = analysis.summarise(maps, total)
titles = {"evaluations": "Boxes evaluated", "cells": "Boxes", "plausible_drop": "Steepest plausible"}
show(totals, "cliffs", "Each model's maps. A drop is n/a where there is no such cliff.", titles=titles)

# %%
columns = ["dataset", "model", "id", "iou_tight", "cells", "evaluations"]
columns += ["cliffs", "steepest_drop", "plausible_cliffs", "plausible_drop"]
each_map = maps.sort_values(["dataset", "model"])[columns]
show(each_map, "maps", "A row for each map.", titles=titles | {"id": "Object"}, fold="By map", empty="")

# %% [markdown]
# Dots to the left of the line are cliffs that a careful person could meet. High dots there matter most.


# %%
def draw_cliffs(rows):
    figure, axes = panel(xlabel="CIoU loss of the box", ylabel="Drop in IoU", ylim=UNIT)
    axes.axvline(largest_loss, **GUIDE)
    sns.scatterplot(rows, x="ciou_loss", y="drop", s=9, alpha=0.6, linewidth=0, ax=axes, **by_model(rows))
    axes.set_xlim(left=0)
    return legend_below(figure)


show(per_dataset(draw_cliffs, cliffs), "cliffs", "A dot a cliff.", empty="No cliff was found.")

# %% [markdown]
# ## The maps, for print
#
# The first chart paints each box's IoU at its corners, so a map of sizes near the tight box is four
# patches. The second shows the same values by width and height. The third shows where the adaptive search
# spent its evaluations: on a coarse lattice, and wherever IoU changes.

# %%
telling = heatmaps.most_telling_first(maps).head(pictured)
caption = "The maps with the steepest plausible cliffs. The viewer has all of them."
show(box_pictures.map_charts(study, telling), "maps", caption, columns=3, empty="")

# %% [markdown]
# ## Limits
#
# - A map shows that cliffs exist on its object. It does not show how often a person meets one: see
#   {doc}`users`.
# - Every box shares one centre, and a map may cover only a window of sizes.
# - An adaptive map interpolates where IoU is smooth, so it can miss a cliff. Both boxes of every cliff that
#   it reports were evaluated.
# - Counts grow with a map's size and with its object's, so they compare models only on the same maps.

# %% tags=["hide-input"]
finding.write(box_conclusions.heatmaps(study, maps, cliffs))
