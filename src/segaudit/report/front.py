"""The scorecard and its verdict, for the front page and for a terminal."""

import textwrap
from collections.abc import Iterator
from html import escape

import numpy as np
import pandas as pd

from segaudit import analysis, statistics
from segaudit.analysis import Scorecard
from segaudit.metrics import CATASTROPHIC_IOU
from segaudit.plots.style import shortened
from segaudit.report import conclusions
from segaudit.report.render import Shown, note, show
from segaudit.report.sentences import change, count, listing, sentence
from segaudit.report.tabular import MISSING, form_of, signed, title_of
from segaudit.study import Study
from segaudit.tables import table_called

WIDTH = 110
_GAP = "  "
_SHORTEST_NAME, _LONGEST_NAME = 14, 18
_FLAGS = {"better": " *", "worse": " !"}


def _titles(rows: pd.DataFrame) -> str:
    return listing(f'"{title}"' for title in rows.title)


def _what_would_settle(leader: pd.Series) -> str:
    if np.isnan(leader.groups_needed):
        return "no sample would tell them apart"
    if leader.verdict == "no verdict":
        return f"a verdict needs at least {leader.groups_needed:,.0f} images or patients in one dataset"
    return f"about {leader.groups_needed:,.0f} images or patients, not {leader.groups:,}, would settle it"


def _safe_choice(card: Scorecard) -> str:
    """A model that leads where it clearly beats the baseline, and is nowhere clearly worse than it."""
    quality = card.cells[card.cells.title.isin(card.leaders.title)]
    harmed = quality.model[quality.value_verdict == "worse"]
    gains = quality[(quality.value_verdict == "better") & ~quality.model.isin(harmed)]
    gained = set(zip(gains.model, gains.title, strict=True))
    leads = card.leaders[[(row.best, row.title) in gained for row in card.leaders.itertuples()]]
    if leads.empty:
        return ""
    best = leads.best.value_counts(sort=False).idxmax()
    leader, won = leads[leads.best == best].iloc[0], gains[gains.model == best]
    columns = _titles(won) if len(won) == 1 else f"{len(won)} measures"
    return (
        f"{best} beats the baseline for {columns}, with no clear loss; "
        f"against the runner-up, {_what_would_settle(leader)}."
    )


def verdict(card: Scorecard) -> str:
    """One sentence on which model to choose, or the sample that would tell."""
    if card.leaders.empty:
        return ""
    leaders = card.leaders
    losses = card.cells[card.cells.value_verdict == "worse"]
    clauses = []
    for best, won in leaders[leaders.verdict == "better"].groupby("best", sort=False):
        lost = losses[losses.model == best]
        but = f" (but worse than the baseline for {_titles(lost)})" if len(lost) else ""
        columns = "every measure of quality" if len(won) == len(leaders) > 1 else _titles(won)
        clauses.append(f"{best} is clearly best for {columns}{but}")
    undecided = leaders[leaders.verdict != "better"]
    if clauses:
        rest = "; elsewhere no model is clearly best" if len(undecided) else ""
        return f"{'; '.join(clauses)}{rest}."
    if (undecided.verdict == "same").all():
        return "No model is best: the two leading ones score the same on every object."
    if safe := _safe_choice(card):
        return safe
    # The first column that differs, and not the closest to significance, which chance would pick.
    leader = undecided[undecided.verdict != "same"].iloc[0]
    lead = f'for "{leader.title}", {leader.best} leads {leader.runner_up} by {change(leader)}'
    return f"No model is clearly best: {lead}, and {_what_would_settle(leader)}."


def opening(study: Study, card: Scorecard) -> Shown:
    """The study's title, and its verdict."""
    title, conclusion = study.settings.title or "", verdict(card)
    lead = Shown(f'<p class="lead">{escape(title)}</p>', title) if title else Shown()
    return lead + show([conclusion] if conclusion else [], "verdict", empty="")


def remarks(study: Study) -> Iterator[str]:
    """What a reader should know that the scorecard cannot show."""
    failures = study.failures().drop_duplicates(["model", "dataset", "id"])
    if len(failures):
        counts = (f"{model} on {count(n, 'object')}" for model, n in failures.groupby("model").size().items())
        yield f"Errors count against the model that raised them: {listing(counts)}."
    if skipped := len(study.skipped()):
        yield f"Loading skipped {count(skipped, 'file or object', 'files or objects')}."
    if len(gates := study.gates()):
        yield f"{gates.passed.sum()} of {count(len(gates), 'gate')} passed."


def _scope(card: Scorecard) -> str:
    """What the columns measure, and on what."""
    columns = card.cells.drop_duplicates("title")
    places = {
        "over datasets" if dataset == analysis.POOLED else f"on {dataset}": _titles(rows)
        for dataset, rows in columns.groupby("dataset", sort=False)
    }
    if len(places) == 1:
        return f"Means {next(iter(places))}"
    return "Means " + "; ".join(f"{place} for {titles}" for place, titles in places.items())


def _measures(card: Scorecard) -> str:
    """Which columns are not IoU, or are better when lower."""
    columns = card.cells.drop_duplicates("title")
    lower = columns[
        [getattr(analysis.metric_of(name), "better", None) == "lower" for name in columns.measure]
    ]
    others = columns[~columns.measure.str.startswith("iou") & ~columns.title.isin(lower.title)]
    said = [f'"{row.title}" is {title_of(row.measure)}' for row in others.itertuples()]
    said += [f"lower is better for {_titles(lower)}"] if len(lower) else []
    if len(lower) + len(others) < len(columns):
        said.append(f"{'the rest' if said else 'all'} are IoU, the overlap with the true mask, from 0 to 1")
    return sentence("; ".join(said))


def scorecard_table(card: Scorecard) -> Shown:
    """Each heading links to the table in which its chapter gives the same figures, and each dataset's."""
    if card.cells.empty:
        return Shown()
    columns = list(card.cells.drop_duplicates("title").itertuples())
    chapters = {column.title: table_called(column.table).chapter for column in columns}
    links = {
        column.title: f"{chapters[column.title]}.html#table-{column.table.replace('_', '-')}-headline"
        for column in columns
        if chapters[column.title]
    }
    paired = ", then paired differences from the first model" if card.cells.value_change.notna().any() else ""
    caption = f"Means{paired}, with 95% intervals."
    details = (
        f"{_measures(card)} {_scope(card)}. Objects and mask choice can differ, so compare within a column."
    )
    forms = {column.title: form_of(column.measure) or "z.3f" for column in columns}
    titles = {column.title: column.title for column in columns}
    return show(card.wide(), "scorecard", caption, titles=titles, forms=forms, links=links) + note(details)


def leaders_table(card: Scorecard) -> Shown:
    """Of two models, the scorecard says all but the sample that an open question needs."""
    leaders = card.leaders
    if len(leaders) and card.cells.model.nunique() == 2:
        leaders = leaders[leaders.verdict == "unclear"]
    if leaders.empty:
        return Shown()
    return show(
        leaders.drop(columns="table").dropna(axis="columns", how="all"),
        "leaders",
        "Best less runner-up, and where that is unclear about how many images or patients would settle it.",
        titles={
            "title": "Column",
            "runner_up": "Runner-up",
            "groups": "Images or patients",
            "groups_needed": "Needed",
        },
        forms={"groups_needed": ",.0f"},
    )


def beyond_the_means(study: Study) -> dict[str, str]:
    """Sentences on what the scorecard cannot show, each with the address of the table behind it."""
    evidence = {}
    if "primary" in study.settings.tables and len(objects := analysis.objects(study)):
        failures = analysis.means(objects, ["catastrophic"], each=False)
        evidence[conclusions.catastrophes(failures, CATASTROPHIC_IOU)] = "primary.html#table-failures"
        scores = analysis.summarise(objects.dropna(subset="predicted_iou"), _calibration_error)
        for said in conclusions.miscalibration(scores):
            evidence[said] = "calibration.html#table-scores"
    if "stress" in study.settings.tables and len(rows := analysis.stressed(study)):
        changes = analysis.differences(
            rows, ["iou"], ["model"], between="condition", baseline=analysis.BASELINE, each=False
        )
        is_corruption = changes.condition.isin(rows.condition[rows.corruption != "original"])
        for said in conclusions.harm(_of_harmed_models(changes[is_corruption]), "corruption"):
            evidence[said] = "stress.html#table-corruptions"
        for said in conclusions.harm(_of_harmed_models(changes[~is_corruption]), "other prompt"):
            evidence[said] = "stress.html#table-prompts"
    for model in study.models:
        evidence |= {f"{model.name}: {note}": "method.html#table-models" for note in model.notes}
    return evidence


def _of_harmed_models(changes: pd.DataFrame) -> pd.DataFrame:
    return changes[changes.model.isin(changes.model[changes.verdict == "worse"])]


def _calibration_error(rows: pd.DataFrame) -> dict[str, statistics.Estimate]:
    return {"calibration_error": statistics.calibration_error(rows.predicted_iou, rows.iou, rows.group)}


def _title_lines(title: str) -> list[str]:
    """The title in two lines, as narrow as they can be."""
    wrappings = (textwrap.wrap(title, width, break_long_words=False) for width in range(8, len(title) + 9))
    return ["", *next(lines for lines in wrappings if len(lines) <= 2)][-2:]


def _terminal_column(title: str, cells: pd.DataFrame, models: list[str], paired: list[str]) -> list[str]:
    """Two lines of title, a line for each model and one more for those `paired`, and the count of objects."""
    form, lines = form_of(cells.measure.iloc[0]) or "z.3f", _title_lines(title)
    for cell in cells.set_index("model").reindex(models).itertuples():
        lines.append(MISSING if np.isnan(cell.value) else f"{cell.value:{form}}")
        if cell.Index in paired:
            flag = _FLAGS.get(cell.value_verdict, "")
            lines.append("" if np.isnan(cell.value_change) else f"{cell.value_change:{signed(form)}}{flag}")
    lines.append("-".join(str(size) for size in dict.fromkeys([cells.objects.min(), cells.objects.max()])))
    return [line.ljust(max(map(len, lines))) for line in lines]


def _short_names(models: list[str], room: int) -> dict[str, str]:
    """As long as `room` allows, or longer if two would be the same."""
    for longest in range(max(_SHORTEST_NAME, room), max(map(len, models))):
        names = {model: shortened(model, longest) for model in models}
        if len(set(names.values())) == len(models):
            return names
    return dict(zip(models, models, strict=True))


def _terminal_grid(card: Scorecard) -> tuple[list[str], dict[str, str]]:
    """Its lines, and each model's name in them. Columns that do not fit go on in a second block."""
    models = list(card.cells.model.sort_values().unique())
    paired = list(card.cells.model[card.cells.value_change.notna()].unique())
    by_title = card.cells.groupby("title", sort=False)
    columns = [_terminal_column(title, cells, models, paired) for title, cells in by_title]
    names = _short_names(models, min(_LONGEST_NAME, WIDTH - sum(len(_GAP + lines[0]) for lines in columns)))
    margin = ["", ""]
    for model in models:
        margin += [names[model], "  difference"] if model in paired else [names[model]]
    margin.append("objects")
    margin = [line.ljust(max(map(len, margin))) for line in margin]
    blocks = [margin]
    for lines in columns:
        if len(blocks[-1][0] + _GAP + lines[0]) > WIDTH:
            blocks.append(margin)
        blocks[-1] = [left + _GAP + line for left, line in zip(blocks[-1], lines, strict=True)]
    return [line.rstrip() for block in blocks for line in block if line.strip()], names


def _terminal_leader(leader: pd.Series, names: dict[str, str]) -> str:
    best, runner_up = names[leader.best], names[leader.runner_up]
    if leader.verdict == "same":
        return f"{leader.title}: {best} and {runner_up} are the same on every object"
    ending = "clear" if leader.verdict == "better" else "unclear"
    if not np.isnan(leader.groups_needed):
        ending += f", n={leader.groups_needed:,.0f}"
    return f"{leader.title}: {best} over {runner_up} {change(leader)} {ending}"


def findings(study: Study) -> list[str]:
    """The scorecard as a terminal's closing lines, none wider than `WIDTH`."""

    def wrapped(text: str) -> list[str]:
        return textwrap.wrap(text, WIDTH, break_on_hyphens=False)

    card, lines = analysis.scorecard(study), []
    if len(card.cells):
        flags = " Paired with the first model, * is a significant gain and ! a significant loss."
        paired = card.cells.value_change.notna().any()
        grid, names = _terminal_grid(card)
        lines += wrapped(f"{_scope(card)}. {_measures(card)}{flags if paired else ''}") + grid
    if len(card.leaders) and len(tested := card.leaders[card.leaders.verdict != "no verdict"]):
        sample = " About n images or patients would give a verdict." if tested.groups_needed.any() else ""
        lines.append(f"Best against runner-up, with 95% intervals.{sample}")
        for _, leader in tested.iterrows():
            lines += wrapped(f"  {_terminal_leader(leader, names)}")
    lines += wrapped(" ".join(remarks(study)))
    if conclusion := verdict(card):
        lines += wrapped(f"Verdict: {conclusion}")
    return lines
