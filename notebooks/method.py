# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Method and provenance
#
# ## Method
#
# The protocol joins two studies of models such as SAM {cite:p}`kirillov2023` and SAM 2 {cite:p}`ravi2024`,
# and adds to both.
#
# - **From the STT-B Reliability Benchmark**: the deepest click and the centroid, the measures of the
#   primary results, the paired comparison, the kinds of corruption, and predicted against actual IoU.
# - **From BREPS** {cite:p}`moskalenko2026`: CIoU loss as a box's error and its Gamma distribution, the
#   heatmap, the gradient attack, and the analysis of people's boxes.
# - **Our choices**, where neither says: the seeded draw, how the deepest point is found, the other clicks,
#   the corruptions' strengths, F1 at 0.8% of the diagonal, and ignoring undecided pixels.
# - **Our additions**: risk and coverage, agreement, cliffs and the adaptive map, the bounded search with
#   its curve, and simulated users.
#
# Masks are scored at the image's own size. A *group* is an image, or all the images of one patient, volume
# or video. Objects of one group are alike, so intervals and tests treat the group as the unit.
#
# Means
# : A 95% Bayesian bootstrap: 2,000 seeded draws of a weight for each group. Half an imagined group stands at
#   each end of the measure's range, since a small sample may have missed the rare failures.
#
# Paired differences
# : A two-sided sign-flip test on the groups' summed differences: exact up to 14 groups, and from 16,384
#   seeded flips beyond. The interval holds every difference that the test would not reject. Holm's
#   correction, within one dataset and measure, widens it as it raises p, so a verdict and its interval agree.
#
# Other statistics
# : Correlations and AUROC have a 95% percentile bootstrap of groups, widened where those are few.
#
# Small samples
# : Under ten groups there is no interval, correlation, test or verdict. A mean of equal values has no
#   interval.
#
# Datasets
# : In a *mean over datasets* each counts equally, and those under ten groups are left out unless all are. In
#   *all datasets together* each object counts equally. Tables then give each dataset alone.
#
# ## Sample sizes
#
# Chapters differ a hundredfold in cost, so each has its own sample size. Unless they are named by id, objects
# are drawn with the study's seed.

# %%
import pandas as pd

from segaudit.analysis import provenance
from segaudit.report.parameters import open_study
from segaudit.report.render import show

# %% tags=["parameters"]
study_file = None
model = None
data = None
limit = None
out = None
device = None

# %%
study = open_study(globals())
measured = pd.concat(
    study.table(name)[["dataset", "id", "group"]].assign(table=name) for name in study.settings.tables
)
counts = measured.groupby(["dataset", "table"], sort=False).nunique()
sizes = counts.id.astype(str) + " in " + counts.group.astype(str)
show(sizes.unstack(sort=False), "sizes", "Each table's objects, and the groups that they are in.")

# %% [markdown]
# ## Models

# %%
models, weights = provenance.models(study), ["weights", "licence", "fingerprint"]
as_run = models.drop(columns=weights if models.notes.any() else [*weights, "notes"])
show(as_run, "models", "How each model was run.", titles={"number_type": "Precision"})

# %%
caption = "The fingerprint covers the weights' content, preprocessing and precision."
show(models[["model", *weights]], "weights", caption)

# %% [markdown]
# ## Data

# %%
titles = {
    "name": "Dataset",
    "grouping": "A group is",
    "intensities": "Intensities",
    "border": "Undecided pixels",
    "credit": "Credit",
}
datasets = pd.DataFrame(study.datasets)[list(titles)].replace("", "none recorded")
caption = "Datasets belong to their authors, and several are for research use only."
show(datasets, "datasets", caption, titles=titles)

# %% [markdown]
# ## Left out
#
# Files that could not be used are skipped when a dataset is loaded.

# %%
show(study.skipped(), "skipped", "Skipped while loading.", empty="No file was skipped.")

# %% [markdown]
# An object on which a model raises an error counts against that model alone, with an IoU of 0. That model
# then has no mean of a measure with no worst value, such as HD95. The next run tries the object again.

# %%
show(study.failures(), "failures", "Errors.", empty="No measurement failed.")

# %% [markdown]
# ## Gates, settings, software and hardware
#
# A gate is a condition, set in the study file, that decides the run's exit status.

# %%
gates = study.gates().rename(columns={"low": "value_low", "high": "value_high"})
show(
    gates.drop(columns=["passed", "more_needed"]).dropna(axis="columns", how="all"),
    "gates",
    "Each gate, for each model and dataset.",
    empty="",
)

# %%
show(provenance.settings(study), "settings", "The protocol's settings, and what ran it.")

# %% [markdown]
# {doc}`credits` gives the authors and the terms of each dataset and model.
