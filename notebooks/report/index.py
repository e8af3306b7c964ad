# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How far can promptable segmentation be trusted?
#
# Models such as SAM turn a click or a box into a mask. Here that prompt is not ideal. A mask's score is
# *IoU*: its overlap with the true mask, from 0 (none) to 1 (perfect). Brackets hold 95% intervals.

# %% tags=["hide-input"]
import pandas as pd

from segaudit import Study, analysis, statistics
from segaudit.bundle import ROOT
from segaudit.measurements.boxgrid import PLAUSIBLE, Heatmap
from segaudit.plots.pictures import overlays
from segaudit.report.render import Picture, show
from segaudit.report.sentences import change, count, for_each, listing, phrase

main = Study.open(out=ROOT / "data/report/main")
pets, attacks = analysis.objects(main), analysis.headline(main, "attack")
clicks = analysis.overall(analysis.means(pets, ["iou"]))
boxes = analysis.overall(analysis.means(attacks, ["iou_tight", "iou_min"]))


def which_is_better(rows, column):
    """Of the two models, by their paired difference."""
    row = analysis.overall(analysis.differences(rows, [column])).iloc[0]
    if row.verdict in ("better", "worse"):
        return f"{row.model} is {row.verdict} than {row.baseline}: {change(row)}"
    return f"{row.model} cannot be told apart from {row.baseline}: {change(row)}"


paper = analysis.table(main, "attack").query("method == 'paper'")
falls = (f"from {row.iou_tight:.3f} to {row.iou_min:.3f} for {row.model}" for row in boxes.itertuples())
ATTACKS = "attack.html#table-attack-headline"
answers = {
    f"From one click, {which_is_better(pets, 'iou')}.": "primary.html#table-primary-headline",
    f"From a perfect box, {which_is_better(attacks, 'iou_tight')}. "
    f"From a sloppy one, {which_is_better(attacks, 'iou_min')}.": ATTACKS,
    f"A sloppy box takes IoU {listing(falls)}. "
    "It is the worst found among boxes that are as accurate as a median person's.": ATTACKS,
}

repaired = analysis.headline(Study.open(out=ROOT / "data/report/hardening"), "repair")
means = analysis.overall(analysis.means(repaired, ["iou_min"]))
detected = analysis.headline_means(Study.open(out=ROOT / "data/report/repairs/detector"), "users")


def moved(means, column):
    """From each base to its hardened model."""
    values = means.set_index("model")[column]
    return listing(
        f"from {values[base]:.3f} to {values[f'{base}-hardened']:.3f} for {base}" for base in clicks.model
    )


said = "Hardening is a few minutes of training."
said += f" On another set of objects, it takes a sloppy box's IoU {moved(means, 'iou_min')}."
answers[said] = "hardening.html#table-remedies"
said = (
    "Its price is that a box may no longer pick out one object from among others. In crowded scenes, a "
    f"detector's boxes go {moved(detected, 'iou')}."
)
answers[said] = "repairs.html#table-detector"
show(answers, "answers", links=answers)

# %% tags=["hide-input"]
example = Study.open(out=ROOT / "data/report/sample")
examples = analysis.headline(example, "attack")
worst = examples.loc[(examples.iou_tight - examples.iou_min).idxmax()]
sample = example.sample(worst.dataset, worst.id)
ends = {"tight": "A perfect box", "min": "A sloppy box"}
layers = [(analysis.stored_mask(worst, f"prediction_{end}"), worst[f"box_{end}"]) for end in ends]
illustration = [
    Picture(image, f"{title}: IoU {worst[f'iou_{end}']:.2f} ({worst.model})")
    for image, (end, title) in zip(overlays(sample.image, sample.mask, layers), ends.items(), strict=True)
]
caption = "The largest fall in the embedded sample. The mask is blue, and the true outline yellow."
show(illustration, "illustration", caption)

# %% [markdown]
# ## At a glance

# %% tags=["hide-input"]
glance = clicks.drop(columns=["dataset", "objects"]).merge(boxes.drop(columns=["dataset", "objects"]))
prompts = {"iou": "One click", "iou_tight": "A perfect box", "iou_min": "A sloppy box"}
pooled = attacks[statistics.in_pooled_datasets(attacks.dataset, attacks.group)]
extent = (
    f"Clicks are on {count(clicks.objects.iloc[0], 'photograph')} of pets. Boxes are on "
    f"{count(boxes.objects.iloc[0], 'object')} of {count(pooled.dataset.nunique(), 'dataset')}, each of "
    "which counts equally."
)
links = {"iou": "primary.html#table-primary-headline", "iou_tight": ATTACKS, "iou_min": ATTACKS}
show(glance, "glance", f"Mean IoU. {extent}", titles=prompts, links=links)

# %% [markdown]
# ## More on boxes

# %% tags=["hide-input"]
findings = {}

leads = {analysis.differences(rows, ["iou_min"]).difference.iloc[0] > 0 for rows in (attacks, paper)}
order = "reverses the two models' order" if len(leads) == 2 else "keeps the two models' order"
said = (
    f"The BREPS paper's own attack, whose boxes have no limit on their error, {order}. "
    f"Under it, {which_is_better(paper, 'iou_min')}."
)
findings[said] = "claims.html#table-order"

maps = analysis.table(main, "heatmap")
cliffs = pd.concat(Heatmap.from_row(row).cliffs.assign(model=row.model) for _, row in maps.iterrows())
cliff = cliffs[cliffs.ciou_loss <= PLAUSIBLE].nlargest(1, "drop").iloc[0]
said = (
    f"One pixel can matter. Moving an edge by one took {cliff.model} from an IoU of {cliff.iou_high:.2f} "
    f"to {cliff.iou_low:.2f}, between two boxes that are both as accurate as a median person's."
)
findings[said] = "claims.html#table-cliffs"

said = "Simulated boxes, with errors of all the sizes that people make, give an IoU of "
said += f"{for_each(analysis.overall(analysis.headline_means(main, 'users')), 'iou')}."
if set(analysis.table(main, "users").mask_choice) != set(attacks.mask_choice):
    said += " These read another of each model's output masks, so they do not compare with the figures above."
findings[said] = "users.html#table-users-headline"
show(findings, "boxes", links=findings)

# %% [markdown]
# {doc}`models` asks whether a larger model is more robust. {doc}`Another page <repairs>` tries the
# hardened models under a stronger attack, and on medical images.
#
# ## More on clicks

# %% tags=["hide-input"]
findings = {}

corrected = analysis.headline_means(Study.open(out=ROOT / "data/report/clicks"), "clicks")
said = f"On video frames, the mean number of clicks until a mask is good is {for_each(corrected, 'noc_90')}."
findings[said] = "clicks.html#table-clicks-headline"

stressed = analysis.stressed(main)
changes = analysis.differences(stressed, ["iou"], by=["model"], between="condition", baseline="baseline")
is_corruption = changes.condition.isin(stressed.condition[stressed.corruption != "original"])
kinds = {
    "prompts": ("other clicks inside the object", changes[~is_corruption]),
    "corruptions": ("ways of degrading the picture", changes[is_corruption]),
}
for anchor, (kind, rows) in kinds.items():
    if len(losses := rows[rows.verdict == "worse"]):
        loss = losses.loc[losses.difference.idxmin()]
        said = f"Of the {kind} that we tried, {loss.condition} costs most: {change(loss)} for {loss.model}."
    else:
        said = f"Of the {kind} that we tried, none gives a loss that can be told from chance."
    findings[said] = f"stress.html#table-{anchor}"

warned = pets.groupby("model", observed=True)[["catastrophic", "confident_failure"]].sum()
shares = (f"{confident:.0f} of {failed:.0f} for {name}" for name, failed, confident in warned.itertuples())
said = f"A model need not warn of a bad failure. Those that it was confident of are {listing(shares)}."
findings[said] = "claims.html#table-confidence"

outlines = {
    border: analysis.means(analysis.objects(main, border), ["boundary_f1"]).iloc[0]
    for border in ("background", "ignored")
}
strict, lenient = (phrase(analysis.estimate(row, "boundary_f1")) for row in outlines.values())
said = (
    f"Poor outlines may be the labels' doing. Scored from 0 to 1, those of {outlines['ignored'].model} get "
    f"{strict}, but {lenient} once the band that the labels leave undecided around each pet is ignored."
)
findings[said] = "claims.html#table-labels"
show(findings, "clicks", links=findings)

# %% [markdown]
# ## What others have claimed
#
# The report repeats the STT-B Reliability Benchmark and BREPS {cite:p}`moskalenko2026`, and goes past them.
# {doc}`claims` sets each of their claims beside our measurement, and says what our samples cannot show.
#
# ## Use it
#
# - **Measure your own checkpoint or masks**, and get these chapters for them: {doc}`install`.
# - **Take it away.** Every table is offered as CSV and LaTeX, every chart as PDF, and every page as a
#   notebook.
# - **Teach from it**: {doc}`manual/lessons`.
# - **Check it.** Every figure is computed from stored results, which one command measures again:
#   {doc}`manual/report`.
