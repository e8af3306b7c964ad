"""The front page, and the same findings as plain text."""

from collections.abc import Iterator

from segaudit import statistics
from segaudit.report import attack, blocks, calibration, heatmaps, paired, primary, show, stress, users, words
from segaudit.report.blocks import Block, Record
from segaudit.report.results import Results, split
from segaudit.study import Study

_CHAPTERS = {
    "Primary results": primary,
    "Paired comparison": paired,
    "Stress tests": stress,
    "Calibration": calibration,
    "Heatmaps": heatmaps,
    "Attacks": attack,
    "Users' boxes": users,
}


def _remarks(results: Results) -> Iterator[str]:
    """What a reader should know before any figure."""
    study = results.study
    tables = [results.table(name) for name in ("primary", "stress", "attack", "users")]
    if any(words.cautions(rows) for table in tables for _, rows in split(table, "dataset")):
        yield (
            f"Where a figure rests on fewer than {statistics.MIN_GROUPS} images or patients, or every "
            "value is equal, no interval or correlation can be given. It then describes these objects alone."
        )
    if failed := len(study.failures()[["dataset", "id"]].drop_duplicates()):
        yield f"Measuring failed on {words.count(failed, 'object')}, left out for every model."
    if skipped := len(study.skipped()):
        yield f"Loading skipped {words.count(skipped, 'file or object', 'files or objects')}."
    if len(gates := study.gates()):
        yield f"{gates.passed.sum()} of {words.count(len(gates), 'gate')} passed."


def scope(results: Results) -> Block:
    study = results.study
    models, datasets = (words.listing(one.name for one in some) for some in (study.models, study.datasets))
    opening = f"This study measures {models} on {datasets}. Ranges in brackets are 95% intervals."
    said = blocks.join(map(blocks.text, [opening, *_remarks(results)]))
    return blocks.text(study.settings.title or "", "p", 'class="lead"') + said


def glance(results: Results) -> Block:
    """One mean from each kind of prompt, for each dataset and model."""
    simulated_or_real = users.boxes(results)
    sources = {"Primary prompt": (results.objects(), "iou")}
    worst = attack.headline(attack.searches(results))
    sources |= {"Tight box": (worst, "iou_tight"), "Worst box found": (worst, "iou_min")}
    for source, rows in split(simulated_or_real, "source"):
        sources[f"{source.title()} users"] = (
            users.objects(rows.assign(dataset=rows.of_dataset), "mask_choice"),
            "iou",
        )

    def records(dataset: str) -> Iterator[Record]:
        for model in results.study.models:
            record: dict[str, object] = {"Model": model.name}
            for title, (rows, column) in sources.items():
                if len(part := rows[(rows.dataset == dataset) & (rows.model == model.name)]):
                    value = words.cell(statistics.mean(part[column], part.group))
                    record[title] = blocks.Number(f"{value}\nn = {len(part):,}, {part.mask_choice.iloc[0]}")
            yield record

    sections = {one.name: list(records(one.name)) for one in results.study.datasets}
    caption = "Mean IoU. Columns can differ in their objects (n) and mask choice, so compare within one."
    return blocks.table(sections, caption)


def findings(study: Study) -> list[str]:
    """The front page's sentences, for a terminal."""
    results, lines = Results(study), []
    for title, chapter in _CHAPTERS.items():
        found: show.Finding = chapter.finding(results).leads()
        lines += [f"{title} ({where}). {' '.join(said)}" for where, said in found.sentences.items()]
        lines += [f"{title}. {note}" for note in found.notes if note != show.NOT_MEASURED]
    return [*lines, *_remarks(results)]
