# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Calibration
#
# In use there is no true mask to check against. A model's score is its own prediction of its IoU. Can it be
# believed, and is there a better warning of failure?

# %%
import numpy as np
import pandas as pd
import seaborn as sns

from segaudit import analysis, statistics
from segaudit.plots.style import GUIDE, by_model, legend_below, panel, use_style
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
failure_iou = 0.25  # a mask under this IoU has failed
poor_iou = 0.5  # a milder threshold, to see whether the answer depends on it

# %% tags=["hide-input"]
study = open_study(globals())
use_style()
finding = Finding()

# %% [markdown]
# ## Predicted against actual IoU
#
# The table has a row for each model and object, with the mask's `iou` and the model's `score`. Where all of
# a model's scores lie near the range from 0 to 1, as SAM's do, they are also its `predicted_iou`. Any other
# score, such as 87, can only rank masks. An object on which a model raised an error has no mask to judge.

# %%
objects = analysis.objects(study)
masks = objects[~objects.failed]
scored = masks.dropna(subset="score")
predicted = masks.dropna(subset="predicted_iou")

# %% [markdown]
# *Overconfidence* is the mean of predicted less actual IoU. Gaps of both signs cancel in it, so the
# *calibration error* sorts the masks into ten bins of score, and averages the size of each bin's gap, less
# what chance alone would leave. The correlations ask only whether better masks get higher scores.
#
# `analysis.summarise` calls a function on each model's rows in each dataset, as `groupby` would. Every
# statistic takes the `group`, an image or a patient, since its interval resamples those.


# %%
def judge_score(rows):
    return {
        "masks": len(rows),
        "overconfidence": statistics.difference(rows.predicted_iou - rows.iou, rows.group),
        "calibration_error": statistics.calibration_error(rows.predicted_iou, rows.iou, rows.group),
        "pearson": statistics.correlation(rows.score, rows.iou, rows.group),
        "spearman": statistics.correlation(rows.score, rows.iou, rows.group, ranked=True),
    }


scores = analysis.summarise(scored, judge_score)
forms = {"overconfidence": "+.3f", "pearson": ".2f", "spearman": ".2f"}
show(scores, "scores", "How well each model knows its IoU.", forms=forms, empty="No model gives a score.")

# %% [markdown]
# A dot under the diagonal is a mask that is worse than its model says. The lower right corner matters most:
# those masks are wrong, and nothing warns of it.


# %%
def draw_scores(rows):
    figure, axes = panel(xlabel="Predicted IoU", ylabel="Actual IoU")
    axes.plot([0, 1], [0, 1], **GUIDE)
    looks = by_model(rows, markers=True)
    sns.scatterplot(rows, x="predicted_iou", y="iou", s=14, alpha=0.7, linewidth=0, ax=axes, **looks)
    return legend_below(figure)


show(per_dataset(draw_scores, predicted), "objects", "Actual against predicted IoU, a dot a mask.", empty="")

# %% [markdown]
# The reliability diagram averages those dots in the ten bins. A calibrated model follows the diagonal. Most
# masks fall in the top bins, so a line's left end rests on few of them.


# %%
def draw_reliability(rows):
    bins = pd.cut(rows.predicted_iou.clip(0, 1), np.linspace(0, 1, 11), include_lowest=True).rename("bin")
    means = rows.groupby(["model", bins], observed=True)[["predicted_iou", "iou"]].mean().reset_index()
    figure, axes = panel(xlabel="Mean predicted IoU in the bin", ylabel="Mean IoU in the bin")
    axes.plot([0, 1], [0, 1], **GUIDE)
    sns.lineplot(means, x="predicted_iou", y="iou", dashes=False, ax=axes, **by_model(rows, markers=True))
    return legend_below(figure)


show(per_dataset(draw_reliability, predicted), "reliability", "The reliability diagram.", empty="")

# %% [markdown]
# ## Keeping the confident masks
#
# Suppose that the least confident masks go to a person for review. *Coverage* is the share that is kept,
# and *risk* is the mean of 1 - IoU among those. Confidence is either the score or *agreement*: the mean IoU
# between the mask and those from four nearby prompts. Agreement needs no true mask, and no second encoding
# of the image.
#
# A useful signal gives a line that falls from right to left. A flat line is no better than reviewing masks
# at random.


# %%
def draw_risk(rows):
    signals = rows[["model", "iou", "score", "agreement"]].melt(["model", "iou"], var_name="signal")
    ranked = signals.dropna().sort_values("value", ascending=False)
    lines = ranked.groupby(["model", "signal"], observed=True).iou
    kept = lines.cumcount() + 1
    ranked = ranked.assign(coverage=kept / lines.transform("size"), risk=1 - lines.cumsum() / kept)
    steps = ranked.drop_duplicates(["model", "signal", "value"], keep="last")  # equals are kept together
    figure, axes = panel(xlabel="Coverage: share of masks kept", ylabel="Risk: mean of 1 - IoU")
    dashes = {"score": "", "agreement": (3, 1.5)}
    looks = {"style": "signal", "dashes": dashes, **by_model(rows)}
    sns.lineplot(steps, x="coverage", y="risk", estimator=None, ax=axes, **looks)
    return legend_below(figure)


show(per_dataset(draw_risk, masks), "risk", "Lower is better. Each line's left end rests on very few masks.")

# %% [markdown]
# ## Detecting failures
#
# AUROC is the chance that a failed mask gets less confidence than a good one: 0.5 is chance, and 1 is
# perfect. The two signals are judged on the same masks, and agreement is called better or worse where the
# interval of their difference leaves out zero.


# %%
def detect(rows):
    failed = rows.iou < rows.threshold
    gain = statistics.auroc(rows.agreement, failed, rows.group, less=rows.score)
    return {
        "failures": failed.sum(),
        "score": statistics.auroc(rows.score, failed, rows.group),
        "agreement": statistics.auroc(rows.agreement, failed, rows.group),
        "agreement_less_score": gain,
        "verdict": analysis.verdict(gain),
    }


thresholds = pd.DataFrame({"threshold": [failure_iou, poor_iou]}).drop_duplicates()
detection = analysis.summarise(masks.merge(thresholds, how="cross"), detect, by=["threshold"])
show(
    detection,
    "detection",
    "AUROC. Its interval needs ten images or patients with a failure, and ten with a success.",
    titles={"threshold": "IoU under", "score": "Score", "agreement": "Agreement", "verdict": "Agreement is"},
    forms={"threshold": "g", "score": ".2f", "agreement": ".2f", "agreement_less_score": "+.2f"},
)

# %% [markdown]
# ## Limits
#
# - A model may score its mask of a part, rightly, as a good mask of that part. Here that counts as
#   overconfidence.
# - Under ten images or patients, the calibration error is the plain gap, which chance inflates.
# - Agreement cannot catch a model that gives the same wrong mask for every nearby prompt.

# %% tags=["hide-input"]
finding.write(conclusions.calibration(objects, scores, detection[detection.threshold == failure_iou]))
