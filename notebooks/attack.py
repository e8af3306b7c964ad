# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Attacks
#
# Benchmarks prompt with the tight box, which people do not draw. An attack searches plausible boxes for the
# worst mask and the best. A box's error is its CIoU loss {cite:p}`zheng2020` to the tight box, and a
# *budget* is a quantile of the errors that people make.

# %%
from functools import partial

from segaudit import analysis, statistics
from segaudit.analysis import attacks, published
from segaudit.plots import charts
from segaudit.plots.style import UNIT, use_style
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
curves = None  # a finished study to take the robustness curve from, in place of this one
budget = None  # quote the search that is nearest to this budget, in place of the study's headline

# %% tags=["hide-input"]
study = open_study(globals())
use_style()
finding = Finding()

# %% [markdown]
# ## Tight, worst and best
#
# The headline is the worst box at a budget of 0.5: half of people's boxes are worse than any that it tries.

# %%
caption = "Mean IoU at the tight box and the worst, and any paired difference from the first model."
show(analysis.headline_means(study, "attack"), "attack-headline", caption, empty="No search has that budget.")

# %% [markdown]
# The table has a row for each model, object and search. There are three kinds of search:
#
# - **bounded** never exceeds the budget that follows its name, so all models face boxes of one quality;
# - **enclosing** must also contain the tight box, so it cannot win by cutting the object;
# - **paper** is the gradient attack of BREPS {cite:p}`moskalenko2026`, which favours realistic boxes but
#   sets no limit.
#
# IoU-Delta is IoU-Max less IoU-Min.

# %%
rows = attacks.searches(study)
ends = ["iou_tight", "iou_min", "iou_max", "iou_delta"]
means = analysis.means(rows, ends, by=attacks.SEARCH)
show(means.drop(columns=["method", "budget", "enclosing"]), "searches", "Means under each search.")

# %% [markdown]
# The rest of this section is about one search, the one that the finding quotes. With several datasets, the
# charts show whether a model's loss is general or comes from a few of them.

# %%
quoted = attacks.quoted(rows, budget)
by_dataset = means[means.search.isin(quoted.search)]
drawn = []
if quoted.dataset.nunique() > 1:
    for column, box in {"iou_tight": "tight", "iou_min": "worst"}.items():
        drawn.append(charts.bars(by_dataset, "dataset", column, xlabel=f"IoU at the {box} box", xlim=UNIT))
show(drawn, "datasets", "Bars are 95% intervals, where there are enough images or patients.", empty="")

# %%
contours = ["boundary_iou_tight", "boundary_iou_min", "boundary_iou_max"]
show(analysis.means(quoted, contours), "contours", "Means at the same boxes.", fold="Boundary IoU", empty="")

# %%
classes = analysis.by_class(quoted, ends)
show(classes, "classes", "Means by class.", fold="By class", empty="These objects have no class labels.")

# %% [markdown]
# ## The robustness curve
#
# With a large enough error any model fails, so one budget says little. The gap between a model's two lines
# is how much the result can depend on who draws the box.


# %%
def draw_curve(points):
    labels = {"xlabel": "Budget (quantile of people's error)", "ylabel": "Mean IoU"}
    return charts.bands(points, "budget", "iou", dashes="box", ylim=UNIT, **labels)


curve_means = means
if curves:
    curve_means = analysis.means(attacks.searches(open_finished(curves)), ends, by=attacks.SEARCH)
caption = "The robustness curve. Budget 0 is the tight box. Any bands are 95% intervals."
show(per_dataset(draw_curve, attacks.curve(curve_means)), "curve", caption)

# %%
apart = curve_means.drop(columns=["method", "budget", "enclosing"]) if curves else []
caption = "The curve has a sample of its own. A box that is found at one budget counts for the larger ones."
show(apart, "curve", caption, empty="")

# %% [markdown]
# ## Does the ranking survive?
#
# Each model is set against the first on the same objects, as in {doc}`paired`. If the difference changes
# sign from the tight box to the worst, a benchmark on tight boxes misleads.

# %%
ranking = analysis.differences(quoted, ["iou_tight", "iou_min", "iou_max"])
caption = "The model less its baseline, in the search that the finding quotes."
show(ranking, "ranking", caption, empty="No two models were attacked, so there is no ranking.")

# %% [markdown]
# The order at the worst box may also depend on the search. The paper's attack follows gradients, so a model
# whose gradients point nowhere can look robust under it.

# %%
by_search = analysis.differences(rows, ["iou_min"], by=["search"], each=False)
show(by_search.drop(columns="measure"), "ranking-by-search", "Differences in IoU-Min.", empty="")

# %% [markdown]
# ## The worst boxes

# %%
caption = f"Each model's largest drop in the quoted search. {photographs.COLOURS}"
draw = partial(box_pictures.largest_drops, budget=budget)
photographs.gallery(study, draw, "worst-boxes", caption, example=open_finished(example))

# %% [markdown]
# ## Beside the published figures
#
# BREPS gives what its attack loses and gains as percentages, so ours stand both in IoU and as shares of
# IoU-Tight. An object on which a model raised an error was not attacked, and is left out.


# %%
def lost_and_gained(part):
    lost, gained = part.iou_tight - part.iou_min, part.iou_max - part.iou_tight
    return {
        "lost": statistics.mean(lost, part.group, bounds=(0, 1)),
        "share_lost": statistics.ratio(lost, part.iou_tight, part.group),
        "gained": statistics.mean(gained, part.group, bounds=(0, 1)),
        "share_gained": statistics.ratio(gained, part.iou_tight, part.group),
    }


changes = analysis.summarise(rows[(rows.method == "paper") & ~rows.failed], lost_and_gained)
theirs = published.load("breps")
caption = (
    f"Ours, by the paper's attack. {theirs['source']} publishes about {theirs['lost']:.0%} lost and "
    f"{theirs['gained']:.0%} gained, over {theirs['models']} models on its own datasets. Those are theirs."
)
forms = {"share_lost": ".1%", "share_gained": ".1%"}
show(changes, "published", caption, forms=forms, empty="The paper's attack was not run in this study.")

# %% [markdown]
# ## Limits
#
# - A search can miss the worst box. The true minimum is at most the one found, and the true maximum at
#   least.
# - The search sees the true mask. It shows how badly a box can go, and {doc}`users` how often.
# - A budget limits the size of an error, not its kind. People may seldom make the one that the search
#   finds.

# %% tags=["hide-input"]
finding.write(box_conclusions.attack(study, quoted, means, ranking, by_search))
