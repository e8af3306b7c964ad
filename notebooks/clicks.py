# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Corrective clicks
#
# An annotator clicks, looks at the mask, and clicks again on what is wrong. How many clicks does a good mask
# take, how much depends on where they land, and how many does a sloppy box cost?

# %%
from functools import partial

from segaudit import analysis
from segaudit.analysis.clicks import beside_segnext, by_round, with_every_start
from segaudit.plots.charts import bands
from segaudit.plots.style import use_style
from segaudit.report import clicks as chapter
from segaudit.report.parameters import open_finished, open_study
from segaudit.report.photographs import gallery
from segaudit.report.render import Finding, per_dataset, show

# %% tags=["parameters"]
study_file = None
model = None
data = None
limit = None
out = None
device = None
example = None
setback = 0.05  # a click that lowers IoU by more than this has done real harm
pictured_rounds = (1, 3, 20)

# %% tags=["hide-input"]
study, stand_in = open_study(globals()), open_finished(example)
use_style()
finding = Finding()

# %% [markdown]
# ## Try a click
#
# A *click map* gives the IoU of a single click, wherever on the object it lands. One click is ambiguous: it
# may mean a part, the object, or the object with what it stands on. A *cliff* is where the model changes its
# mind, and IoU jumps by over 0.1 between neighbouring clicks.

# %%
chapter.viewer(study, "click-map", "It opens on the steepest cliff.", stand_in)

# %% [markdown]
# ## How many clicks?
#
# The annotator is the field's simulated one {cite:p}`liu2023`. It compares the mask with the truth, and
# clicks the pixel that lies deepest in an error: a positive click on what was missed, or a negative one on
# what is extra. The model gets all the clicks so far, for up to 20 rounds.
#
# *NoC@90* is the number of clicks after which IoU first reaches 90 percent, or 20 if it never does.

# %%
caption = "Mean NoC@90, and each model's paired difference from the first. Fewer is better."
show(analysis.headline_means(study, "clicks"), "clicks-headline", caption)

# %% [markdown]
# A mean hides the objects that never get there, so *NoF* is the share whose NoC is 20. Papers give it as a
# count. The table has a row for each model and object, with these measures and the IoU after every click.

# %%
objects = analysis.headline(study, "clicks")
needed = analysis.means(objects, ["noc_85", "noc_90", "noc_95", "nof_85", "nof_90", "nof_95"])
show(needed, "needed", "Clicks needed, and the share of objects that fail, at three targets.")

# %% [markdown]
# A threshold rewards crossing it and nothing else. The curve of IoU by click has none. Where it levels off
# is the best that clicking can do, and the area under it sums it up, from 0 to 1.


# %%
def draw_curve(result):
    ticks = [1, 5, 10, 15, 20]
    return bands(result, "click", "iou", xlabel="Clicks", ylabel="Mean IoU", xticks=ticks)


rounds = by_round(objects)
curve = analysis.means(rounds, ["iou"], by=["click"], each=False)
show(per_dataset(draw_curve, curve), "curve", "IoU after each click.", empty="")

# %%
quality = analysis.means(objects, ["iou_at_1", "iou_at_5", "iou_at_20", "iou_area"])
show(quality, "quality", "Three points of that curve, and the area under it.", empty="")

# %% [markdown]
# Every model meets the same objects, so their differences are paired.

# %%
compared = analysis.differences(objects, ["noc_90", "noc_95", "iou_area"], each=False)
show(compared, "differences", "Each model less the first.", empty="There is no second model to compare.")

# %%
legend = "The prediction is blue and the true outline yellow. A plus adds, and a minus removes."
pictures = partial(chapter.interactions, rounds=pictured_rounds)
gallery(study, pictures, "rounds", f"An interaction that gains much. {legend}", example=stand_in)

# %% [markdown]
# ## A correction can do harm
#
# Each click points at a real error, but the model draws the whole mask anew, and may lose more than it
# gains. Where the curve is level, such a loss may be a trifle, so the last column counts only the real
# setbacks. Both are shares of an object's corrective clicks, averaged over objects.

# %%
each_object = ["model", "dataset", "id"]
corrections = rounds.dropna(subset="change")
corrections = corrections.assign(setbacks=corrections.change < -setback)
shares = corrections.groupby(each_object, observed=True).setbacks.mean()
with_setbacks = objects.join(shares, on=each_object).fillna({"setbacks": 0})
harmed = analysis.means(with_setbacks, ["worse_clicks", "setbacks"])
titles = {"setbacks": f"By over {setback:g}"}
show(harmed, "harm", "Clicks that make the mask worse.", titles=titles, forms={"setbacks": ".1%"})

# %% [markdown]
# ## Where the clicks land
#
# People do not click the deepest pixel. After TETRIS {cite:p}`moskalenko2024`, one annotator takes the worst
# valid click in every round, and another the best. A click is *valid* if it lies in the error that the
# standard click would correct, and by default at least half as deep.

# %%
first = analysis.headline_means(study, "click_attack")
show(first, "click-attack-headline", "Mean IoU at the worst valid first click.")

# %% [markdown]
# IoU-Delta is the best annotator's IoU less the worst's. If it shrinks from round to round, corrections make
# up for badly placed clicks. If it stays wide, a benchmark's one annotator says little about a real one.

# %%
attacked = analysis.table(study, "click_attack")
ends = ["iou_min", "iou_standard", "iou_max", "iou_delta"]
gaps = analysis.means(attacked, ends, by=["click"], each=False)
show(gaps, "gaps", "Mean IoU after each round, for the worst, the standard and the best clicks.", empty="")


# %%
def draw_gap(result):
    ticks = result.click.unique()
    return bands(result, "click", "iou_delta", xlabel="Clicks", ylabel="IoU-Delta", xticks=ticks, ylim=(0, 1))


show(per_dataset(draw_gap, gaps), "gap", "The gap between the best and the worst clicks.", empty="")

# %%
gallery(study, chapter.widest_gaps, "widest", f"Each model's widest gap. {legend}", example=stand_in)

# %% [markdown]
# ## Starting from a box
#
# Many tools begin with a box, and then take clicks. The box is the first round, and stays in every later
# prompt. It is either the tight `box`, or that of a simulated `user`, whose errors are as large as people's.

# %%
started = with_every_start(analysis.table(study, "clicks"))
starts = analysis.means(started, ["iou_at_1", "noc_90", "nof_90", "iou_area"], by=["start"], each=False)
show(starts, "starts", "The same objects, from each start.", titles={"iou_at_1": "IoU after round 1"})

# %% [markdown]
# What a sloppy box costs is the `user` row's difference in NoC, in rounds. The `click` row says what any box
# saves over a first click.

# %%
costs = analysis.differences(started, ["noc_90"], ["model"], between="start", baseline="box", each=False)
show(costs, "costs", "Each start less the tight box.", forms={"difference": "+.2f"}, empty="")

# %% [markdown]
# ## The way the model is run
#
# Papers differ in which of SAM's masks they take, and in whether they feed its last logits back. Figures
# compare only if both are the same. SegNext {cite:p}`liu2024` takes the best-scoring mask, and feeds back.

# %%
ways = objects.filter(["model", "mask_choice", "feedback"]).drop_duplicates()
show(ways, "ways", "How each model was run here.", titles={"feedback": "Logits fed back"})

# %%
absent = "SegNext's figures stand here when a study clicks all 345 frames of DAVIS in its way."
show(
    beside_segnext(objects),
    "segnext",
    "SegNext's figures, and ours.",
    forms={"iou_at_5": ".4f"},
    empty=absent,
)

# %% [markdown]
# ## Limits
#
# - The annotator is simulated. It sees the true mask, never misses, and never undoes a click.
# - A box counts as one round, though it takes a person longer than a click.
# - The attack is greedy, and tries a sample of the valid clicks. The true gap is at least the one found.
# - An adaptive map interpolates where IoU is smooth, so it can miss a small island. A large object is mapped
#   every few pixels, and its cliffs are then between clicks that far apart.
# - Intervals take images to be independent. Frames of one video are not, so unless the dataset's `groups`
#   name the videos, their intervals are too narrow.

# %% tags=["hide-input"]
finding.write(chapter.finding(study, needed, compared, harmed, gaps, costs, setback))
