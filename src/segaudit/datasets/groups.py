"""Which images are alike, as their names and folders show: one patient's, one video's, or copies of one.

Intervals resample groups. To join too many only widens an interval, and to join too few makes it false.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection

from segaudit.datasets.files import stem
from segaudit.datasets.splits import split_of

Rule = Callable[[Collection[str]], dict[str, str]]
"""From names to their groups, for those of which it can tell."""

_COPY = re.compile(r"(?:.*/)?(.+?)(?:_(?:jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-z]+", re.I)
_PERSON = re.compile(
    r"(?<![a-z])(?:patient|pat|pt|pid|subject|subj|sub|participant|volunteer|donor|animal|mouse|rat|case)"
    r"[-_ ]?(?:id[-_ ]?)?\d+"
    r"|(?<![a-z])(?:patient|subject)[-_ ]?[a-z]\d*(?=[-_ /])"
    r"|(?<![^/])(?:sub-[a-z0-9]+(?=[_/])|[ps]\d{2,4}(?=[-_/]))"  # the first is BIDS
    r"|TCGA[-_]\w\w[-_]\w{4}",
    re.I,
)
_RECORDING = re.compile(
    r".*?(?<![a-z])(?:video|vid|clip|seq|sequence|scene|volume|vol|scan|series|study|exam|slide|wsi)[-_ ]?\d+"
    r"|.+[_.](?:mp4|mov|avi|mkv)(?=[-_]\d)",
    re.I,
)
_PART = re.compile(
    r"(.*?)(?:(?:^|[-_ /.]|(?<=\d))(?:slice|slc|frame)|(?<=.)[-_ .](?:z|tile|patch|crop|aug))[-_ ]?\d+"
    r"|((?:.*/)?(?:CT|MR|PET)_.+)-\d{3}$",  # as MedSAM names slices
    re.I,
)
_NUMBERED = re.compile(r"(.*\d[^/]*)[-_](\d{1,5})")
_NO_GROUP = re.compile(
    r"(?:batch|part|fold|set|class|label|category|split|shard|chunk|site|cent(?:er|re)|cam|camera)[-_ ]?\d+"
    r"|20\d\d|\d+p|default|images?|benign|malignant|(?:ab)?normal|good|bad|positive|negative",
    re.I,
)
"""Names that part a dataset, and do not say that images are alike."""


def find_groups(names: Collection[str], are_volumes: bool) -> tuple[dict[str, str], list[str]]:
    """The group of each name that shares one, and in words what those groups are."""
    plain = _without_endings(names)
    found: dict[str, tuple[str, str]] = {}
    for what, rule in _RULES[:-1] if are_volumes else _RULES:
        pending = sorted(set(plain.values()) - found.keys())
        found |= {name: (group, what) for name, group in rule(pending).items()}
    copies = "the copies that Roboflow made of one image"
    groups = {name: found.get(source, (source, copies)) for name, source in plain.items()}
    sizes = Counter(group for group, _ in groups.values())
    shared = {name: item for name, item in groups.items() if sizes[item[0]] > 1}
    return {name: group for name, (group, _) in shared.items()}, sorted({what for _, what in shared.values()})


def _without_endings(names: Collection[str]) -> dict[str, str]:
    """Roboflow ends each copy's name in a hash, and nnU-Net each image's in its channel."""
    ending = next((end for end in ("_0000", "_img", "_image") if all(n.endswith(end) for n in names)), "")
    return {name: copy[1] if (copy := _COPY.fullmatch(name)) else name.removesuffix(ending) for name in names}


def _people(names: Collection[str]) -> dict[str, str]:
    return {name: match[0] for name in names if (match := _PERSON.search(name))}


def _folders(names: Collection[str]) -> dict[str, str]:
    """Folders that are numbered, or that hold a video's frames, or the same names as each other."""
    homes = {}
    for name in names:
        parts = [part for part in name.split("/")[:-1] if not (split_of(part) or _NO_GROUP.fullmatch(part))]
        numbered = next((place for place, part in enumerate(parts, 1) if re.search(r"\d", part)), None)
        if parts:
            homes[name] = "/".join(parts[:numbered])
    start_again = len({stem(name) for name in homes}) < len({(homes[name], stem(name)) for name in homes})
    are_numbered = all(re.search(r"\d", home) for home in set(homes.values()))
    are_frames = all(re.fullmatch(r"0\d{4,}", stem(name)) for name in homes)
    return homes if len(set(homes.values())) > 1 and (start_again or are_numbered or are_frames) else {}


def _recordings(names: Collection[str]) -> dict[str, str]:
    return {name: match[0] for name in names if (match := _RECORDING.match(name))}


def _parts(names: Collection[str]) -> dict[str, str]:
    """All that comes before a word such as `slice` and its number."""
    return {name: match[1] or match[2] or "all" for name in names if (match := _PART.match(name))}


def _numbered(names: Collection[str]) -> dict[str, str]:
    """An id that has a digit, and then a count."""
    matches = filter(None, map(_NUMBERED.fullmatch, names))
    ids = {match[0]: match[1] for match in matches if not _NO_GROUP.fullmatch(stem(match[1]))}
    return ids if len(set(map(stem, ids.values()))) > 1 and len(ids) > len(names) / 2 else {}


_RULES: list[tuple[str, Rule]] = [
    ("a patient or subject named in the path", _people),
    ("a subfolder", _folders),
    ("a video or scan named in the path", _recordings),
    ("the slices, frames or tiles of one source", _parts),
    ("the images whose names differ only in their last number", _numbered),
]
