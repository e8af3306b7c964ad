# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Hardening
#
# If an ordinary box can ruin a mask, can the model be taught to forgive it? Hardening trains the mask
# decoder for a few minutes, so that a careless box gives what the tight one gives, while clicks are held to
# the base's answers. This chapter attacks the result afresh, and asks what it cost.

# %%
from segaudit import analysis
from segaudit.analysis import attacks, heatmaps, repair
from segaudit.plots import charts
from segaudit.plots.style import UNIT, use_style
from segaudit.report import box_pictures
from segaudit.report.hardening import TITLES, in_brief
from segaudit.report.parameters import open_study
from segaudit.report.render import Finding, per_dataset, show
from segaudit.tables.repair import REMEDIES

# %% tags=["parameters"]
study_file = None
model = None
data = None
limit = None
out = None
device = None
tolerance = 0.01  # a mean that worsens by no more than this holds

# %% tags=["hide-input"]
study = open_study(globals())
use_style()
finding = Finding()

# %% [markdown]
# ## Before and after, beside the cheap remedies
#
# The table has a row for each model, object and *remedy*: a way of using the model that needs no training.
# It can give its single mask, or the best-scored of its three candidates, or its single mask for a looser
# box, each edge of which is first moved outwards. Hardening is worth its trouble only if it beats those.
#
# The worst box is the bounded search of {doc}`attack`, run anew on each model and remedy with equal effort.
# Users are simulated. A figure is n/a where it was not measured.

# %%
rows = repair.rows(study)
named = rows.assign(remedy=rows.remedy.map(REMEDIES))
means = analysis.means(named, repair.BOXES, by=["remedy"])
show(means, "remedies", "Mean IoU from boxes.", titles=TITLES)

# %%
others = analysis.means(named[rows.remedy != "looser"], [*repair.CLICKS, "score_error"], by=["remedy"])
caption = "Mean IoU from clicks, and the mean gap between score and IoU on the users' boxes."
show(others, "clicks", caption, titles=TITLES)


# %%
def draw_remedies(measure):
    measured = analysis.overall(means).dropna(subset=measure)
    return charts.bars(measured, "remedy", measure, xlabel=f"Mean IoU: {TITLES[measure].lower()}", xlim=UNIT)


drawn = [draw_remedies(measure) for measure in ("iou_users", "iou_min") if means[measure].notna().any()]
show(drawn, "remedies", "Further right is better. Any bars are 95% intervals.", empty="")

# %%
caption = "Mean IoU from simulated users' boxes, and any paired difference from the first model."
show(analysis.headline_means(study, "repair"), "repair-headline", caption, fold="As on the scorecard")

# %% [markdown]
# ## The gain and the price
#
# Each hardened model is set against its own base, on the same objects and under the same mask choice. A
# change is *gained* or *lost* where its interval leaves out zero. It is *in doubt* where only its mean is
# worse than the tolerance allows, and otherwise it has *held*.

# %%
changes = repair.changes(rows, repair.bases(study), tolerance)
listed = changes.assign(remedy=changes.remedy.map(REMEDIES), prompt=changes.measure.map(TITLES))
columns = [
    "dataset",
    "model",
    "prompt",
    "remedy",
    "difference",
    "difference_low",
    "difference_high",
    "outcome",
]
listed = listed.reindex(columns=columns)
caption = "The hardened model less its base. For the error of the score, less is better."
show(listed, "changes", caption, forms={"difference": "+z.3f"}, empty="No hardened model has its base here.")

# %% [markdown]
# A mean can hide a class that was harmed. A hardened model leans towards the kind of object that it was
# trained on, so a box may no longer pick out a part, or one structure inside another.

# %%
classes = analysis.by_class(named, repair.BOXES, by=["remedy"])
show(
    classes,
    "classes",
    "Means by class.",
    titles=TITLES,
    fold="By class",
    empty="These objects have no classes.",
)

# %% [markdown] tags=["optional"]
# ## The robustness curve
#
# Training favours boxes of middling error, so the curve shows whether the gain holds for better and worse
# ones.


# %%
def draw_curve(points):
    labels = {"xlabel": "Budget (quantile of people's error)", "ylabel": "Mean IoU at the worst box"}
    return charts.bands(points[points.box == attacks.ENDS["min"]], "budget", "iou", ylim=UNIT, **labels)


searches = analysis.means(attacks.searches(study), ["iou_tight", "iou_min", "iou_max"], by=attacks.SEARCH)
caption = "Budget 0 is the tight box. Any bands are 95% intervals."
show(per_dataset(draw_curve, attacks.curve(searches)), "curve", caption)

# %% [markdown] tags=["optional"]
# ## The same heatmap
#
# `segaudit harden` maps the object on which the base falls furthest. That choice shows the fault at its
# worst, so it flatters any change, and it enters no verdict.

# %%
maps = heatmaps.maps(study)
maps = heatmaps.with_cliffs(maps, heatmaps.cliffs(maps).assign(plausible=True))
counts = maps[["dataset", "model", "id", "iou_tight", "cliffs", "steepest_drop"]]
show(counts, "cliffs", "Cliffs in each map. The drop is n/a where there is none.", titles={"id": "Object"})

# %%
caption = "IoU by the box's size. The cross is the tight box, and cliffs are red."
show(box_pictures.grids(maps), "maps", caption, empty="")

# %% [markdown]
# ## Limits
#
# - The verdict is about data like the held-out objects. On other kinds of image a hardened model can be
#   worse than its base, even at the tight box.
# - The simulated users here err as the training boxes did. People's and detectors' boxes may differ: in
#   crowded scenes, {doc}`hardened models have lost on a detector's <manual/hardening>`.
# - A search can miss the worst box, of a hardened model as of any other.
# - *Held* is about the mean. With few objects its interval may still allow a loss.
# - This is one training run. Another seed gives other weights.

# %% tags=["hide-input"]
finding.write(in_brief(rows, changes))
