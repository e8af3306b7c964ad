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
# Models such as SAM turn a click or a box into a mask. Its score is *IoU*: its overlap with the true mask,
# from 0 (none) to 1 (perfect). Brackets hold 95% intervals.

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
clicks, boxes = (analysis.overall(analysis.headline_means(main, name)) for name in ("primary", "attack"))


def difference(rows, column):
    """The second model less the first, object by object."""
    return analysis.overall(analysis.differences(rows, [column])).iloc[0]


def better(*differences):
    """The model that is clearly better in some of these, and clearly worse in none."""
    winners = {{"better": row.model, "worse": row.baseline}.get(row.verdict) for row in differences} - {None}
    return f"{winners.pop()} is better" if len(winners) == 1 else "neither model is clearly better"


answers, titles = {}, {}


def answer(title, said, evidence):
    titles[said], answers[said] = title, evidence


ATTACKS = "attack.html#table-attack-headline"
click, tight, sloppy = (
    difference(pets, "iou"),
    difference(attacks, "iou_tight"),
    difference(attacks, "iou_min"),
)
said = f"From one click, the IoU of {click.model} less that of {click.baseline} is {change(click)}."
answer(f"For clicks, {better(click)}.", said, "primary.html#table-primary-headline")

said = f"That difference is {change(tight)} from a perfect box, and {change(sloppy)} from a sloppy one."
answer(f"For perfect and sloppy boxes, {better(tight, sloppy)}.", said, ATTACKS)

USERS = "users.html#table-users-headline"
drawn = analysis.headline(main, "users")
each_object = drawn.groupby(["model", "dataset", "id", "group"], observed=True, as_index=False).iou.mean()
simulated = difference(each_object, "iou")
said = f"The difference is {change(simulated)}. The lines above take each model's best-scored mask."
answer(f"For simulated boxes and the single-mask output, {better(simulated)}.", said, USERS)

falls = (f"from {row.iou_tight:.3f} to {row.iou_min:.3f} for {row.model}" for row in boxes.itertuples())
said = f"The worst box found, of those as accurate as a median person's, takes IoU {listing(falls)}."
answer("What a sloppy box costs.", said, ATTACKS)

repaired = analysis.headline(Study.open(out=ROOT / "data/report/hardening"), "repair")
means = analysis.overall(analysis.means(repaired, ["iou_min"]))
detected = analysis.headline_means(Study.open(out=ROOT / "data/report/repairs/detector"), "users")


def moved(means, column):
    """From each base to its hardened model."""
    values = means.set_index("model")[column]
    return listing(
        f"from {values[base]:.3f} to {values[f'{base}-hardened']:.3f} for {base}" for base in clicks.model
    )


said = "On another set of objects, a few minutes of training take a sloppy box's IoU "
answer("What hardening buys.", f"{said}{moved(means, 'iou_min')}.", "hardening.html#table-remedies")

said = (
    "A box may no longer pick out one object from among others. On "
    f"{count(detected.objects.iloc[0], 'object')} in crowded scenes, IoU from a detector's boxes goes "
    f"{moved(detected, 'iou')}."
)
answer("What hardening costs.", said, "repairs.html#table-detector")
show(answers, "answers", titles=titles, links=answers)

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
show(glance, "glance", f"Mean IoU, and the paired difference. {extent}", titles=prompts, links=links)

# %% [markdown]
# ## More on boxes

# %% tags=["hide-input"]
findings = {}

by_paper = difference(analysis.table(main, "attack").query("method == 'paper'"), "iou_min")
order = "reverses" if by_paper.difference * sloppy.difference < 0 else "keeps"
said = (
    f"The BREPS paper's own attack, whose boxes have no limit on their error, {order} the two models' order. "
    f"Under it {better(by_paper)}: {by_paper.model} less {by_paper.baseline} is {change(by_paper)}."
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
said += " They are read from each model's single mask, and the table above from the best-scored of its three"
said += " others, so the two cannot be subtracted."
findings[said] = USERS

sizes = analysis.means(analysis.headline(Study.open(out=ROOT / "data/report/models"), "attack"), ["iou_min"])
last, *_, first = sizes.sort_values("iou_min").itertuples()
said = (
    f"Of {len(sizes)} models of all sizes, on one dataset, a sloppy box leaves the most IoU to {first.model} "
    f"({first.iou_min:.3f}), and the least to {last.model} ({last.iou_min:.3f})."
)
findings[said] = "models.html#table-ranking"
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
