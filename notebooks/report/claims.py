# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The claims, one by one
#
# This page sets other people's claims beside our measurements. Their figures are always quoted, and never
# measured by us. A small sample has a wide interval, which contains many figures. So "held" means that our
# data agree with a claim, and not that they prove it.

# %% tags=["hide-input"]
import pandas as pd

from segaudit import Study, analysis, statistics
from segaudit.analysis import published
from segaudit.analysis.clicks import beside_segnext
from segaudit.analysis.estimates import spread
from segaudit.bundle import ROOT
from segaudit.measurements.boxgrid import PLAUSIBLE, Heatmap
from segaudit.report.claims import NOT_TESTED, claim_box
from segaudit.report.render import Finding, show
from segaudit.report.sentences import count, listing, phrase
from segaudit.statistics import Estimate

main = Study.open(out=ROOT / "data/report/main")
finding = Finding()

# %% [markdown]
# A claim gets one of four verdicts. A published figure has *held* if our 95% interval contains it, and has
# *failed* if not. It is *unclear* where our data cannot decide, and *not tested* where we have none.


# %%
def covers(ours, theirs):
    if not ours.has_interval:
        return "unclear"
    return "held" if ours.low <= theirs <= ours.high else "failed"


# %% tags=["hide-input"]
claims = {}


def claim(name, title, verdict, source, theirs, evidence):
    """Record a verdict, and show it with its source and a link to the evidence."""
    claims[name] = {"claim": title, "source": source["source"], "verdict": verdict}
    return claim_box(name, title, verdict, source, theirs, evidence)


# %% [markdown]
# ## The STT-B Reliability Benchmark
#
# That study gives Segment This Thing {cite:p}`schmidt2025` one click on Oxford-IIIT Pet
# {cite:p}`parkhi2012`. We know it from its results page alone. Pet's labels leave a band around each animal
# undecided. Its figures match that band counting as background, so we count it so too.
#
# ### SAM ViT-B from one click
#
# Their images are another draw from the same test set. The variances of two draws add, so our interval is
# widened by the error of a draw of their size. Both of their figures must lie in it.

# %%
stt = published.load("stt-b")
whole, paired = stt["samples"]
pets = analysis.objects(main, border="background")
vit_b, theirs = pets[pets.model == "sam-vit-b"], paired["models"]["SAM ViT-B"]

widening = (1 + len(vit_b) / paired["images"]) ** 0.5
rows = []
for measure in ("iou", "recall"):
    ours = statistics.mean(vit_b[measure], vit_b.group)
    low, high = (ours.value + widening * (end - ours.value) for end in (ours.low, ours.high))
    widened = Estimate(ours.value, low, high)
    row = {"measure": measure, "theirs": theirs[measure], "ours": ours, "widened": widened}
    rows.append(spread(row) | {"verdict": covers(widened, theirs[measure])})
accuracy = pd.DataFrame(rows)

verdict = next(word for word in ("failed", "unclear", "held") if word in set(accuracy.verdict))
said = f"an IoU of {theirs['iou']} and a recall of {theirs['recall']}, on {paired['images']} images."
box = claim("accuracy", "SAM ViT-B's accuracy from one click", verdict, stt, said, "#table-accuracy")
box + show(accuracy, "accuracy", f"Ours are on {count(len(vit_b), 'image')}.")

# %% [markdown]
# ### Speed
#
# Time and memory do not depend on the weights' values, so STT-B is timed with seeded ones. The claim holds if
# every run of it is quicker. Ours are on a CPU, so only the direction compares.

# %%
quick = pd.read_csv(ROOT / "data/report/stt-latency.csv")
slow = analysis.table(main, "latency").query("model == 'sam-vit-b'")
runs = pd.concat([quick, slow]).groupby("model", sort=False).seconds
speed = runs.agg(runs="size", fastest="min", median="median", slowest="max")

verdict = "unclear"
if quick.seconds.max() < slow.seconds.min():
    verdict = "held"
elif quick.seconds.min() > slow.seconds.max():
    verdict = "failed"
times = [figures["milliseconds"] for figures in paired["models"].values()]
said = f"{times[0]} ms against {times[1]} ms, on a {stt['hardware']}."
box = claim("speed", "STT-B is faster than SAM ViT-B", verdict, stt, said, "#table-speed")
box + show(speed, "speed", f"Seconds from image to mask, on {listing(quick.hardware.unique())}.")

# %% [markdown]
# ### STT-B's own accuracy
#
# STT-B's weights were not to be had, so none of these is tested. Each links to the same measure for our two
# models. A mask is *catastrophic* under an IoU of 0.25, and a *confident failure* if its model also scored it
# 0.70 or more.

# %% tags=["hide-input"]
figures, images = whole["models"]["STT-B"], whole["images"]
ious = [model["iou"] for model in paired["models"].values()]
failed, confident = (figures[name]["count"] for name in ("catastrophic", "confident_failure"))
untested = {
    "regions": (
        "STT-B's precision is above its recall",
        f"a Dice of {phrase(Estimate(**figures['dice']))} and a precision of {figures['precision']}.",
        "#table-pets",
    ),
    "less-accurate": (
        "STT-B is less accurate than SAM ViT-B",
        f"an IoU of {ious[0]} against {ious[1]}.",
        "#table-pets",
    ),
    "contours": ("STT-B's contours are poor", f"a boundary F1 of {figures['boundary_f1']}.", "#table-labels"),
    "score": (
        "STT-B's score follows its IoU only loosely",
        f"a correlation of {figures['pearson']}.",
        "calibration.html#table-scores",
    ),
    "failures": (
        "STT-B fails badly, and sometimes with confidence",
        f"{failed} catastrophic masks and {confident} confident failures in {images}.",
        "#table-pets",
    ),
    "centroid": ("The centroid is the best click", f"{stt['claims'][0]}.", "stress.html#table-prompts"),
    "brightness": ("Brightening does most harm", f"{stt['claims'][1]}.", "stress.html#table-corruptions"),
}
first, *others = (claim(name, title, NOT_TESTED, stt, *rest) for name, (title, *rest) in untested.items())
sum(others, first)

# %%
measures = ["iou", "dice", "precision", "recall", "catastrophic", "confident_failure"]
ours = analysis.means(pets, measures).drop(columns="objects")
show(ours, "pets", "Our two models, with the undecided band as background.")

# %% [markdown]
# ## BREPS
#
# BREPS {cite:p}`moskalenko2026` asks how the mask depends on the box. The attack in this part is the paper's
# own, which moves the box by its gradient, and only encourages it to stay realistic.
#
# ### What a box can lose and gain
#
# We read their percentages as points of IoU, and compare them with our mean over datasets and both models.
# Theirs is over many more models, so a miss does not show that it is wrong.

# %%
breps = published.load("breps")
paper = analysis.table(main, "attack").query("method == 'paper'")
paper = paper.assign(lost=paper.iou_tight - paper.iou_min, gained=paper.iou_max - paper.iou_tight)


def over_datasets(rows, column):
    return statistics.mean_of_means(rows[column], rows.dataset, rows.group)


def attack_claim(way, title):
    verdict = covers(over_datasets(paper, way), breps[way])
    said = f"about {breps[way]:.0%} of IoU is {way}, over {breps['models']} models."
    return claim(way, title, verdict, breps, said, "#table-lost-and-gained")


both = pd.concat([paper.assign(model="both models"), paper])
changes = analysis.means(both, ["lost", "gained"]).drop(columns="objects")
(
    attack_claim("lost", "A realistic box can cost much")
    + attack_claim("gained", "The best box gains little")
    + show(changes, "lost-and-gained", "IoU lost at the worst box, and gained at the best.")
)

# %% [markdown]
# ### Cliffs
#
# A *cliff* is a change of over 0.1 in IoU between two boxes that differ by one pixel. It is *plausible* if
# both boxes are as accurate as a median person's. The claim holds if there is one. That shows that cliffs
# exist, and not how common they are.

# %%
rows = []
for _, row in analysis.table(main, "heatmap").iterrows():
    every = Heatmap.from_row(row).cliffs  # the steepest first
    plausible = every[every.ciou_loss <= PLAUSIBLE]
    steepest = {name: plausible[name].iloc[0] for name in ("iou_high", "iou_low")} if len(plausible) else {}
    counts = {"cliffs": len(every), "plausible": len(plausible)}
    rows.append({"object": row.id, "model": row.model, **counts, **steepest})
cliffs = pd.DataFrame(rows)

verdict = "held" if cliffs.plausible.any() else "unclear"
said = "a step of one pixel can take IoU from {} to {}.".format(*breps["cliff"])
box = claim("cliffs", "One pixel can change the mask", verdict, breps, said, "heatmaps.html")
ends = {"iou_high": "IoU before", "iou_low": "IoU after"}
caption = "Each map's cliffs, and the two sides of its steepest plausible one."
box + show(cliffs, "cliffs", caption, titles=ends, forms=dict.fromkeys(ends, ".2f"))

# %% [markdown]
# ### Medical data
#
# IoU-Delta is the best box's IoU less the worst's. The claim holds if its interval on medical data lies above
# that on photographs, and fails if below. This tests one size of SAM 2.1, on our own slices and not the
# authors' exports. The attack's step grows with an image's size, which differs by dataset.

# %%
tiny = paper[paper.model == "sam2.1-tiny"]
is_medical = tiny.dataset.isin(["acdc", "buid", "medscribble"])
deltas = {
    "medical": over_datasets(tiny[is_medical], "iou_delta"),
    "photographs": over_datasets(tiny[~is_medical], "iou_delta"),
}
verdict = "unclear"
if deltas["medical"].low > deltas["photographs"].high:
    verdict = "held"
elif deltas["medical"].high < deltas["photographs"].low:
    verdict = "failed"
box = claim(
    "medical", "SAM 2.1 varies most on medical data", verdict, breps, breps["medical"], "#table-medical"
)
medical = pd.DataFrame(spread({"data": kind, "iou_delta": delta}) for kind, delta in deltas.items())
box + show(medical, "medical", "Means over datasets, for sam2.1-tiny.")

# %% [markdown]
# ### Other models, and real people
#
# SAM-HQ's weights were not to be had, and we have no boxes that people drew. Our simulated boxes assume the
# last of these claims. Each links to the nearest thing that we did measure.

# %% tags=["hide-input"]
people = f"IoU varies by up to {breps['between_people']:.2f} between people."
untested = {
    "steadiest": ("SAM-HQ is the steadiest", breps["steadiest"], "models.html#table-ranking"),
    "people": ("The mask depends on who draws the box", people, "users.html#table-spread"),
    "phones": ("Phones give worse boxes", breps["phones"], "users.html#table-gammas"),
    "gamma": ("People's errors follow a Gamma", breps["gamma"], "users.html#figure-losses"),
}
first, *others = (claim(name, title, NOT_TESTED, breps, *rest) for name, (title, *rest) in untested.items())
sum(others, first)

# %% [markdown]
# ## SegNext
#
# SegNext {cite:p}`liu2024` corrects SAM ViT-B's masks on DAVIS, click by click. *NoC* is the mean number of
# clicks until IoU reaches a target, and *NoF* the share of objects that never reach it. We click the same
# frames by the same rule, so no sampling lies between their figures and ours, and an interval would be too
# kind. The claim holds if each figure agrees within a tolerance that was set before we measured.

# %%
segnext = published.load("segnext")
TOLERANCES = {"noc_90": 0.03, "noc_95": 0.05, "iou_at_5": 0.002}
beside = beside_segnext(analysis.headline(Study.open(out=ROOT / "data/report/clicks"), "clicks"))
theirs, ours = beside.iloc[0], beside.iloc[1]
agrees = all(abs(ours[name] - theirs[name]) <= most for name, most in TOLERANCES.items())

said = f"{theirs.noc_90} clicks to a good mask, and an IoU of {theirs.iou_at_5} after five."
verdict = "held" if agrees else "failed"
box = claim("segnext", "SAM ViT-B's corrective clicks", verdict, segnext, said, "clicks.html#table-segnext")
box + show(beside, "segnext", "SegNext's figures, and ours.", forms={"iou_at_5": ".4f"})

# %% [markdown]
# ## Questions that the sources leave open
#
# ### Does the choice of attack change which model is better?
#
# Our bounded search allows every model the same boxes: those as accurate as a median person's. The paper's
# attack sets no such limit, so two models' worst boxes may differ in quality. *CIoU loss* is a box's error,
# and is 0 for the perfect box.

# %%
attacks = pd.concat([analysis.headline(main, "attack"), paper])
order = analysis.overall(analysis.differences(attacks, ["iou_min"], by=["method"]))
errors = analysis.overall(analysis.means(attacks, ["iou_min", "ciou_min"], by=["method"]))
(
    show(
        order.drop(columns=["dataset", "measure", "ties"]), "order", "The difference in IoU at the worst box."
    )
    + show(errors, "worst-boxes", "The worst boxes' IoU and error.", titles={"ciou_min": "CIoU loss"})
)

# %% [markdown]
# ### How much of the poor boundary score is the labels?
#
# Boundary F1 asks how much of each outline lies within two pixels of the other. The true contour lies
# somewhere in Pet's undecided band, so we score the same masks with the band as background, and with it
# ignored.


# %%
def labels_share(rows):
    strict, lenient = rows.boundary_f1, rows.boundary_f1_ignored
    return {
        "band_as_background": statistics.mean(strict, rows.group),
        "band_ignored": statistics.mean(lenient, rows.group),
        "shortfall_that_goes": statistics.ratio(lenient - strict, 1 - strict, rows.group),
    }


ignoring = analysis.objects(main, border="ignored")
both_rules = pets.merge(ignoring, on=["model", "dataset", "id", "group"], suffixes=("", "_ignored"))
labels = analysis.summarise(both_rules, labels_share)
caption = "Boundary F1. The last column is the gain over the gap from 1."
show(labels, "labels", caption, forms={"shortfall_that_goes": ".0%"})

# %% [markdown]
# The last column is an upper bound on what the labels account for. Ignoring the band forgives any contour
# inside it, a wrong one too.
#
# ### Does a model warn of its own failures?
#
# These are the catastrophic masks, with the band ignored, and how many of them were confident failures. The
# two models are not alike in this, so they are not pooled. {doc}`calibration` asks whether agreement among
# nearby clicks is a better warning.


# %%
def count_failures(rows):
    return {
        "masks": len(rows),
        "failures": int(rows.catastrophic.sum()),
        "confident": int(rows.confident_failure.sum()),
    }


show(analysis.summarise(ignoring, count_failures), "confidence", "Numbers of masks.")

# %% [markdown]
# ## What the samples cannot show

# %% tags=["hide-input"]
stressed = analysis.stressed(main)
by_dataset = paper.groupby("dataset", sort=False).id.nunique()
sizes = [
    f"The clicks are on {count(pets.id.nunique(), 'Pet image')}, and the corruptions on "
    f"{stressed.id[stressed.corruption != 'original'].nunique()}. The source study has {whole['images']}.",
    f"The attacked objects are of {listing(f'{name} ({objects})' for name, objects in by_dataset.items())}. "
    f"BREPS has {breps['datasets']} datasets. A mean over datasets leaves out those with fewer than "
    f"{statistics.MIN_GROUPS} images or patients.",
    f"Each bounded search tries {main.settings.attack.evaluations} boxes a budget.",
    f"The heatmaps are of {count(cliffs.object.nunique(), 'object')}, chosen because their images are small.",
]
show(sizes, "sizes")

# %% [markdown]
# - Nothing here measures STT-B's accuracy, or a GPU's speed.
# - No person drew a box. Simulated boxes copy the size of people's errors, and not their habits.
# - The Pet images are drawn from a breed-balanced part of the test set, and are not the source study's own.
#   Many were saved again as JPEG. Every dataset came from a public copy, and not from its official archive:
#   see {doc}`manual/report`.
# - The models may have been trained on some of these photographs.
# - Intervals are not corrected for the many figures on this page.

# %% [markdown]
# ## Every verdict

# %% tags=["hide-input"]
verdicts = pd.DataFrame(claims.values(), index=list(claims))
tested = verdicts[verdicts.verdict != NOT_TESTED]
summary = {f"{row.verdict.capitalize()}: {row.claim}.": f"#text-{row.Index}" for row in tested.itertuples()}
others = (
    f"Not tested: {count(len(verdicts) - len(tested), 'claim')}, for want of weights or of people's boxes."
)
finding.write(summary | {others: "#table-verdicts"})
show(verdicts, "verdicts", "Every claim's verdict.")
