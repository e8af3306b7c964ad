"""Each claim of the two source studies: their figure, ours, and a verdict that follows from a stated rule."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import pandas as pd

from segaudit import statistics
from segaudit.measurements.adaptive import CLIFF
from segaudit.measurements.boxgrid import Heatmap
from segaudit.report import blocks, published, show, stress, words
from segaudit.report.blocks import Block, Record
from segaudit.report.edition.stored import Stored, extent, over_datasets, simulated
from segaudit.report.results import split
from segaudit.report.words import MEASURES, cell, count
from segaudit.statistics import Estimate

HELD, FAILED, MIXED, UNCLEAR, UNTESTED = "held", "failed", "mixed", "unclear", "not tested"
VERDICTS = {
    HELD: "held",
    FAILED: "failed",
    MIXED: "held in part",
    UNCLEAR: "stayed unclear",
    UNTESTED: "could not be tested here",
}
_VIT_B, _SAM2 = "sam-vit-b", "sam2.1-tiny"
_MEDICAL = ("acdc", "buid", "medscribble")
_NO_WEIGHTS = "Not reproduced: STT-B's weights were not to be had. Our two models, on the same measure:"
_NO_PEOPLE = "We have no boxes drawn by people."


@dataclass(frozen=True)
class Claim:
    title: str
    theirs: str
    verdict: str
    rule: str
    """How the verdict was reached, or why there is none."""
    ours: Sequence[Record] = ()


def covers(ours: Estimate, theirs: float) -> str:
    if not ours.has_interval:
        return UNCLEAR
    return HELD if ours.low <= theirs <= ours.high else FAILED


def overall(verdicts: Iterable[object]) -> str:
    """One verdict from several. Those that are unclear do not count against the others."""
    decided = {str(verdict) for verdict in verdicts} - {UNCLEAR}
    return MIXED if len(decided) > 1 else decided.pop() if decided else UNCLEAR


def steepest(maps: pd.DataFrame) -> pd.Series:
    row = maps.loc[maps.steepest_drop.idxmax()]
    return pd.concat([row[["model"]], Heatmap.from_row(row).cliffs.iloc[0]])


def _means(rows: pd.DataFrame, *columns: str) -> list[Record]:
    return [
        {"Model": f"{model}\n{words.size(part)} of {dataset}"}
        | {MEASURES[k].title: cell(statistics.mean(part[k], part.group), MEASURES[k].form) for k in columns}
        for dataset, some in split(rows, "dataset")
        for model, part in split(some, "model")
    ]


def _dataset_means(title: str, parts: Iterable[tuple[str, pd.DataFrame]], *columns: str) -> list[Record]:
    return [
        {title: f"{name}\n{extent(part)}"}
        | {MEASURES[k].title: cell(over_datasets(part, k)) for k in columns}
        for name, part in parts
    ]


def for_another_draw(ours: Estimate, our_size: int, their_size: int) -> Estimate:
    """Where the mean of a separate draw should lie: the two draws' variances add."""
    widening = (1 + our_size / their_size) ** 0.5
    return Estimate(
        ours.value, *(ours.value + widening * (end - ours.value) for end in (ours.low, ours.high))
    )


def _vit_b(rows: pd.DataFrame, sample: dict) -> Claim:
    theirs, rows, ours = sample["models"]["SAM ViT-B"], rows[rows.model == _VIT_B], []
    for name in ("iou", "recall"):
        found = statistics.mean(rows[name], rows.group)
        expected = for_another_draw(found, len(rows), sample["images"])
        ours.append(
            {
                "Measure": f"{MEASURES[name].title}\n{words.size(rows)}",
                "Theirs": cell(theirs[name]),
                "Ours": cell(found),
                "Widened": cell(expected),
                "Verdict": covers(expected, theirs[name]),
            }
        )
    return Claim(
        "SAM ViT-B's accuracy from one click",
        f"An IoU of {theirs['iou']} and a recall of {theirs['recall']}, on {sample['images']} images.",
        overall(one["Verdict"] for one in ours),
        "Their images are another draw from the same test set, so our interval is widened by the error of a "
        "draw of their size. It holds if that contains their figure.",
        ours,
    )


def _speed(stored: Stored, sample: dict, hardware: str) -> Claim:
    timings = stored.main.table("latency")
    sides = {"STT-B, seeded weights": stored.stt_timings, _VIT_B: timings[timings.model == _VIT_B]}
    quick, slow = (rows.seconds for rows in sides.values())
    ours = [
        {
            "Model": f"{name}\n{count(len(rows), 'run')}",
            "Median and range (s)": cell(Estimate(*rows.seconds.quantile([0.5, 0, 1])), ".2f"),
            "Peak memory (MiB)": cell(rows.peak_memory_mb.max(), ",.0f"),
        }
        for name, rows in sides.items()
    ]
    stt, sam = (figures["milliseconds"] for figures in sample["models"].values())
    return Claim(
        "STT-B is faster than SAM ViT-B",
        f"{stt} ms against {sam} ms on a {hardware}, or {sam / stt:.1f} times as fast.",
        HELD if quick.max() < slow.min() else FAILED if quick.min() > slow.max() else UNCLEAR,
        f"It holds if every run of STT-B is quicker. Ours is {slow.median() / quick.median():.0f} times as "
        f"fast, on a CPU ({words.listing(stored.stt_timings.hardware.unique())}), so only the direction "
        "compares. Time and memory do not depend on the weights' values.",
        ours,
    )


def _extreme_conditions(stored: Stored, clicks: bool) -> list[Record]:
    """Each model's best other click, or its worst corruption."""
    pick, title = (max, "Best other click") if clicks else (min, "Worst corruption")
    found: list[Record] = []
    for model, changes in stress.paired_changes(stored.pet_conditions(), clicks):
        one = pick(changes, key=lambda change: change.difference.value)
        change = {key: value for key, value in show.test(one).items() if key != "Verdict"}
        found.append({"Model": f"{model}\n{count(one.pairs, 'object')}", title: one.name, **change})
    return found


def _stt(stored: Stored) -> Iterator[Claim]:
    source, rows = published.load("stt-b"), stored.pet("background")
    whole, paired = source["samples"]
    stt, images = whole["models"]["STT-B"], whole["images"]
    correlations = [
        {
            "Model": f"{model}\n{words.size(part)}",
            "Pearson, score with IoU": cell(statistics.correlation(part.score, part.iou, part.group)),
        }
        for model, part in split(rows, "model")
    ]
    yield _vit_b(rows, paired)
    yield _speed(stored, paired, source["hardware"])
    dice, (stt_iou, sam_iou) = (
        published.theirs(stt["dice"], images),
        (m["iou"] for m in paired["models"].values()),
    )
    failures = (published.theirs(stt[name], images).value for name in ("catastrophic", "confident_failure"))
    for title, theirs, ours in (
        (
            "STT-B's regions, with precision above recall",
            f"A Dice of {words.phrase(dice)} and a precision of {stt['precision']}, on {images} images.",
            _means(rows, "dice", "precision", "recall"),
        ),
        (
            "STT-B is less accurate than SAM ViT-B",
            f"An IoU of {stt_iou} against {sam_iou}, on {paired['images']} images.",
            _means(rows, "iou"),
        ),
        ("STT-B's contours are poor", f"A boundary F1 of {stt['boundary_f1']}.", _means(rows, "boundary_f1")),
        ("STT-B's score follows its IoU only loosely", f"A correlation of {stt['pearson']}.", correlations),
        (
            "STT-B fails badly, and sometimes with confidence",
            "{:.1%} of its masks are catastrophic, and {:.1%} are confident failures.".format(*failures),
            _means(rows, "catastrophic", "confident_failure"),
        ),
        (
            "The centroid is the best click",
            words.sentence(source["claims"][0]),
            _extreme_conditions(stored, True),
        ),
        (
            "Brightening does most harm",
            words.sentence(source["claims"][1]),
            _extreme_conditions(stored, False),
        ),
    ):
        yield Claim(title, theirs, UNTESTED, _NO_WEIGHTS, ours)


def _attack(attacks: pd.DataFrame, change: pd.Series, source: dict, way: str, title: str) -> Claim:
    attacks = attacks.assign(change=change)
    parts = {f"{name}\n{words.size(rows)}": rows for name, rows in split(attacks, "dataset")}
    ours = [
        {"Dataset": name, f"IoU {way}, all models": cell(over_datasets(rows, "change"))}
        | {model: cell(over_datasets(part, "change")) for model, part in split(rows, "model")}
        for name, rows in ({f"All\n{extent(attacks)}": attacks} | parts).items()
    ]
    return Claim(
        title,
        f"About {source[way]:.0%} of IoU is {way}, over {source['models']} models.",
        covers(over_datasets(attacks, "change"), source[way]),
        f"We read that as {source[way]:.2f} of IoU. It holds if the interval of our mean over datasets and "
        f"models contains it. We have {attacks.model.nunique()} models, so a miss does not show that their "
        "mean is wrong.",
        ours,
    )


def _cliffs(maps: pd.DataFrame, source: dict) -> Claim:
    ours = []
    for at, row in maps.iterrows():
        record = {
            "Object": f"{row.id}\n{row.dataset}",
            "Model": row.model,
            "Cliffs": cell(row.cliffs, ",.0f"),
        }
        if row.cliffs:
            cliff = steepest(maps.loc[[at]])
            record["Steepest"] = blocks.Number(f"{cliff.iou_high:.2f} to {cliff.iou_low:.2f}")
        ours.append(record)
    return Claim(
        "One pixel can change the mask",
        "A step of one pixel can take IoU from {} to {}.".format(*source["cliff"]),
        HELD if maps.cliffs.any() else UNCLEAR,
        f"It holds if one pixel changes IoU by over {CLIFF}. That shows that cliffs exist, not how common "
        "they are.",
        ours,
    )


def _medical(attacks: pd.DataFrame, source: dict) -> Claim:
    rows = attacks[attacks.model == _SAM2]
    medical = rows.dataset.isin(_MEDICAL)
    kinds = {"Medical": rows[medical], "Photographs": rows[~medical]}
    scans, photos = (over_datasets(part, "iou_delta") for part in kinds.values())
    return Claim(
        "SAM 2.1 varies most on medical data",
        source["medical"],
        HELD if scans.low > photos.high else FAILED if scans.high < photos.low else UNCLEAR,
        f"It holds if the interval of {_SAM2}'s IoU-Delta on medical data lies above that on photographs, "
        "and fails if below, under the paper's attack. This tests one size of SAM 2.1, on our own slices and "
        "not the authors' exports. The attack's step grows with an image's size, which differs by dataset.",
        _dataset_means("Data", kinds.items(), "iou_tight", "iou_delta"),
    )


def _breps(stored: Stored) -> Iterator[Claim]:
    source, rows = published.load("breps"), stored.main.table("attack").query("method == 'paper'")
    yield _attack(rows, rows.iou_tight - rows.iou_min, source, "lost", "A realistic box can cost much")
    yield _attack(rows, rows.iou_max - rows.iou_tight, source, "gained", "The best box gains little")
    yield _cliffs(stored.main.table("heatmap"), source)
    yield _medical(rows, source)
    yield Claim("SAM-HQ is the steadiest", source["steadiest"], UNTESTED, "Those weights were not to be had.")
    yield Claim(
        "The mask depends on who draws the box",
        f"IoU varies by up to {source['between_people']:.2f} between people.",
        UNTESTED,
        f"{_NO_PEOPLE} Among simulated boxes on one object, IoU varies as follows.",
        _dataset_means("Model", split(simulated(stored.main), "model"), "iou_sd"),
    )
    yield Claim("Phones give worse boxes", source["phones"], UNTESTED, _NO_PEOPLE)
    yield Claim("People's errors follow a Gamma", source["gamma"], UNTESTED, f"{_NO_PEOPLE} We assume it.")


SOURCES: dict[str, Callable[[Stored], list[Claim]]] = {
    "stt-b": cache(lambda stored: list(_stt(stored))),
    "breps": cache(lambda stored: list(_breps(stored))),
}


def scorecard(stored: Stored) -> Block:
    sections = {
        published.load(name)["source"]: [{"Claim": one.title, "Verdict": one.verdict} for one in make(stored)]
        for name, make in SOURCES.items()
    }
    return blocks.table(sections, "Each verdict's figures and rule follow.")


def details(stored: Stored, source: str) -> Block:
    return blocks.join(
        (
            blocks.text(claim.title, "h3")
            + blocks.text(claim.verdict, "span", f'class="verdict {claim.verdict.replace(" ", "-")}"')
            + blocks.sentence(f"Theirs: {claim.theirs}").inside("p")
            + blocks.text(claim.rule)
            + blocks.table({"": claim.ours}, "")
        ).inside("div", 'class="claim"')
        for claim in SOURCES[source](stored)
    )


def limits(stored: Stored) -> Block:
    """How far the samples reach."""
    attacks, pet = stored.main.table("attack"), stored.pet()
    sizes = words.listing(f"{words.size(rows)} of {name}" for name, rows in split(attacks, "dataset"))
    corrupted = stored.main.table("stress").query("corruption != 'original'")
    said = [
        f"The clicks are on {count(pet.id.nunique(), 'Pet image')}, and the corruptions on "
        f"{corrupted.id.nunique()}. The source study has {published.load('stt-b')['samples'][0]['images']}.",
        f"The attacks are on {sizes}. BREPS has {published.load('breps')['datasets']} datasets. "
        f"Each bounded search tries {stored.main.study.settings.attack.evaluations} boxes a budget.",
        f"The heatmaps are of {count(stored.main.table('heatmap').id.nunique(), 'object')}, chosen because "
        "their images are small.",
        f"The ranking is of {count(len(stored.models.study.models), 'model')}, on "
        f"{words.size(stored.models.objects())}.",
    ]
    return blocks.join(map(blocks.bullet, said)).inside("ul")
