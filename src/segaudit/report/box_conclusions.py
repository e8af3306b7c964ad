"""The findings of the heatmap, attack and users chapters, in sentences made from their tables."""

import pandas as pd

from segaudit import analysis
from segaudit.analysis.attacks import ENDS
from segaudit.analysis.users import SOURCES, detections, each_once
from segaudit.measurements.drawn import UNKNOWN, UNKNOWN_ID
from segaudit.report.conclusions import MOST_MODELS, contrasts
from segaudit.report.sentences import cautions, change, count, for_each, listing, sentence, where
from segaudit.study import Study

_MASKS = {"single": "the model's single mask", "best_score": "the mask that the model scores highest"}


def _notes(study: Study, rows: pd.DataFrame) -> list[str]:
    """Which mask a chapter reads, since chapters differ in that, and which models it leaves out."""
    said = []
    if len(rows):
        models = {choice: names.unique() for choice, names in rows.groupby("mask_choice", sort=False).model}
        masks = [_MASKS[str(choice)] for choice in models]
        if len(models) > 1:
            masks = [
                f"{mask} for {listing(names)}" for mask, names in zip(masks, models.values(), strict=True)
            ]
        said.append(f"What is scored is {listing(masks)}.")
    without = [model.name for model in study.models if "box" not in model.prompts]
    return said + [f"{name} takes no boxes, so it has no results here." for name in without]


def _fall(cliff: pd.Series) -> str:
    return f"from {cliff.iou_high:.2f} to {cliff.iou_low:.2f}"


def _steepest(model: str, cliffs: pd.DataFrame, boxes: int) -> str:
    if cliffs.empty:
        return f"For {model}, no cliff was found among the {count(boxes, 'box', 'boxes')} evaluated."
    steepest, plausible = cliffs.iloc[0], cliffs[cliffs.plausible]
    step = "one pixel" if steepest.step == 1 else f"{steepest.step} pixels"
    opening = f"For {model}, a change of {step} in"
    if plausible.empty:
        said = f"{opening} a box can take IoU {_fall(steepest)}, but no cliff lies between plausible boxes."
    else:
        said = f"{opening} a plausible box can take IoU {_fall(plausible.iloc[0])}"
        said += "." if steepest.plausible else f", and in any box {_fall(steepest)}."
    return f"{said} The {count(boxes, 'box', 'boxes')} evaluated hold {count(len(cliffs), 'cliff')}."


def heatmaps(study: Study, maps: pd.DataFrame, cliffs: pd.DataFrame) -> list[str]:
    """`maps` are those of `with_cliffs`, and `cliffs` are steepest first."""
    boxes = maps.groupby("model", observed=True).evaluations.sum()
    models, said = list(boxes.index), []
    if len(models) > MOST_MODELS and cliffs.empty:
        models, said = [], [f"No cliff was found among the {count(boxes.sum(), 'box', 'boxes')} evaluated."]
    elif len(models) > MOST_MODELS:
        steepest = maps.groupby("model", observed=True)[["plausible_drop", "steepest_drop"]].max().fillna(0)
        models = list(steepest.sort_values(list(steepest), ascending=False).index[[0, -1]])
        said.append(
            "Those are the models with the steepest and the mildest cliffs. The tables have the others."
        )
    each = [_steepest(model, cliffs[cliffs.model == model], int(boxes[model])) for model in models]
    failures = study.failures()
    failed = failures[failures.table == "heatmap"].groupby("model").size()
    said += [f"{model} raised an error on {count(lost, 'map')}." for model, lost in failed.items()]
    return each + said + _notes(study, maps)


def search_scope(study: Study, rows: pd.DataFrame) -> str:
    """The one search of these rows, as a phrase that follows "the worst box found"."""
    search = rows.iloc[0]
    if search.method == "paper":
        return "by the paper's attack"
    kind = "boxes that contain the tight box and are" if search.enclosing else "boxes"
    loss = study.realism.quantile(search.budget)
    return (
        f"among {kind} as accurate as the best {search.budget:.0%} of people's (CIoU loss up to {loss:.3f})"
    )


def _reversals(by_search: pd.DataFrame, quoted: str) -> list[str]:
    """Where the paper's attack puts a model on the other side of the baseline than the quoted search does."""
    usual = by_search[by_search.search == quoted].set_index("model").difference
    paper = by_search[(by_search.search == "paper") & by_search.model.isin(usual.index)]
    turned = paper[paper.difference.to_numpy() * usual[paper.model].to_numpy() < 0]
    return [
        f"The paper's attack puts the means in the other order: {clause}." for clause in contrasts(turned)
    ]


def attack(
    study: Study, quoted: pd.DataFrame, means: pd.DataFrame, ranking: pd.DataFrame, by_search: pd.DataFrame
) -> list[str]:
    """`means` and `by_search` cover every search, and `ranking` the `quoted` one."""
    rigid = [model.name for model in study.models if "box" in model.prompts and not model.differentiable]
    notes = [f"{name} gives no gradients, so the paper's attack cannot be run on it." for name in rigid]
    if quoted.empty:
        return _notes(study, quoted)
    search, overall = quoted.iloc[0], analysis.overall(means)
    main = overall[overall.search == search.search]
    said = [
        sentence(f"{where(means)}, the tight box gives a mean IoU of {for_each(main, 'iou_tight')}"),
        f"The worst box found {search_scope(study, quoted)} gives {for_each(main, 'iou_min')}.",
        f"The best box found gives {for_each(main, 'iou_max')}.",
    ]
    ranked = analysis.overall(ranking)
    for end in ("tight", "min"):
        changes = ranked[ranked.measure == f"iou_{end}"].assign(measure="iou")
        said += [f"At the {ENDS[end]}, {clause}." for clause in contrasts(changes)]
    others = overall[overall.search != search.search]
    if len(enclosing := others[others.enclosing & (others.budget == search.budget)]):
        said.append(f"The worst box that contains the tight box gives {for_each(enclosing, 'iou_min')}.")
    if len(paper := others[others.method == "paper"]):
        said.append(f"Under the paper's attack, the worst box gives {for_each(paper, 'iou_min')}.")
        said += _reversals(analysis.overall(by_search), search.search)
    return said + cautions(quoted) + _notes(study, quoted) + notes


def _whose(drawn: pd.DataFrame, source: str) -> str:
    """Such as "48 boxes drawn by 4 people". Boxes that name no one are not one person's."""
    boxes = count(len(drawn), "box", "boxes")
    if source != "real":
        return f"{boxes} from a detector" if source == "detector" else boxes.replace(" ", " simulated ")
    named = drawn.user[drawn.user != UNKNOWN]
    if named.empty:
        return f"{boxes} drawn by people who are not named"
    people = count(named.nunique(), "person", "people")
    if len(named) < len(drawn):
        return f"{boxes} ({len(named):,} drawn by {people}, the rest by people who are not named)"
    return f"{boxes} drawn by {people}"


def _of_source(result: pd.DataFrame, source: str) -> pd.DataFrame:
    """The pooled rows of a result by source. A source that only one dataset has keeps that one's name."""
    rows = result[result.source == source]
    return rows[rows.dataset != analysis.POOLED] if rows.dataset.nunique() == 2 else analysis.overall(rows)


def _device_contrast(row: pd.Series) -> str:
    relation = {
        "better": "is lower than",
        "worse": "is higher than",
        "unclear": "cannot be told apart from",
        "same": "equals",
        "no verdict": "has too few images or patients for a verdict against",
    }[row.verdict]
    return f"The CIoU loss of boxes drawn on {row.device} {relation} that on {row.baseline}: {change(row)}."


def users(
    study: Study,
    boxes: pd.DataFrame,
    means: pd.DataFrame,
    spread: pd.DataFrame,
    ranking: pd.DataFrame,
    device_losses: pd.DataFrame,
    failure_iou: float,
) -> list[str]:
    """`means`, `spread` and `ranking` are by source."""
    said = []
    drawn = each_once(boxes)
    sources = [source for source in SOURCES if (means.source == source).any()]
    for source in sources:
        overall, whose = _of_source(means, source), _whose(drawn[drawn.source == source], source)
        iou = sentence(f"{where(overall)}, mean IoU is {for_each(overall, 'iou')}")
        said.append(f"The study has {whose}. {iou}")
        said.append(
            f"The share of masks with IoU under {failure_iou:g} is {for_each(overall, 'catastrophic')}."
        )
        if len(varied := _of_source(spread, source)):
            said.append(
                f"From box to box on one object, IoU has a deviation of {for_each(varied, 'iou_sd')}."
            )
        said += map(sentence, contrasts(_of_source(ranking, source)))
        if source == "real":
            said += [
                _device_contrast(row) for _, row in analysis.overall(device_losses)[:MOST_MODELS].iterrows()
            ]
        if source == "detector":
            counts = detections(study).iloc[0]
            said.append(
                f"The detector found {counts.found:,} of {count(counts.found + counts.missed, 'object')}, "
                f"and {count(counts.unmatched, 'detection')} matched none. Only found objects are scored."
            )
    if sources and "real" not in sources:
        said.append("No person drew any of these boxes.")
    if strangers := (study.skipped().reason == UNKNOWN_ID).sum():
        said.append(f"Left out, on ids that are not in the data: {count(strangers, 'box', 'boxes')}.")
    return said + cautions(boxes) + _notes(study, boxes)
