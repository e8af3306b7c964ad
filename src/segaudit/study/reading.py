"""From a study file, and what a command or a notebook adds to it, to checked settings."""

import os
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from segaudit.bundle import ROOT
from segaudit.datasets.options import DataOptions
from segaudit.errors import SegauditError, require_known
from segaudit.models.entries import CATALOGUE
from segaudit.study.settings import MODEL_SETTINGS, Settings, checked_settings

STUDIES = ROOT / "data" / "studies"
DEFAULT_MODELS = ("sam2.1-tiny", "sam-vit-b")
MAX_FILE_BYTES = 2**20
MAX_VALUES = 200_000
"""With every alias written out."""
MAX_DEPTH = 20
_NOTHING = ("", "~", "null", "none")
_SAMPLE = [{"source": "sample"}]
_PATHS = ("source", "base", "boxes")


class _Loader(yaml.BaseLoader):
    """Leaves values as text for pydantic to read, so that the id 007 is not 7, nor the name `no` false."""

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = self._values = 0
        self._sizes: dict[int, int] = {}
        """How many values each finished node stands for."""

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """Refuse deep nesting and multiplying aliases as they are read, before they cost anything."""
        event, before = self.peek_event(), self._values
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem="it is nested too deeply", problem_mark=event.start_mark)
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            self._values += self._sizes.get(id(node), MAX_VALUES)  # one that holds itself has no end
        else:
            self._values += 1
            self._sizes[id(node)] = self._values - before
        if self._values > MAX_VALUES:
            problem = f"it stands for over {MAX_VALUES:,} values"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(problem=f"{name!r} is given twice", problem_mark=key.start_mark)
            seen.add(name)
        mapping = super().construct_mapping(node, deep)
        shared = mapping.pop("<<", {})
        return {**shared, **mapping} if isinstance(shared, dict) else {"<<": shared}


def is_given(value: Any) -> bool:
    """Whether a value is more than a way to write nothing. Papermill passes None as text."""
    return value.strip().lower() not in _NOTHING if isinstance(value, str) else value not in (None, [], ())


def located(path: str) -> str:
    """A stored path as it is on this machine. One that starts with a $VARIABLE is stored unexpanded."""
    found = os.path.expandvars(path) if path.startswith("$") else path
    if found.startswith("$"):
        raise SegauditError(f"Set the environment variable that {path} starts with.")
    return found


def _anchor(path: Any, folder: Path) -> Any:
    """An absolute path for what lies in `folder`, or else in the working folder. Other names stay."""
    if not isinstance(path, str) or path == "sample" or path.lower() in CATALOGUE:
        return path
    for spelling in (path, path.replace("\\", "/")):
        for candidate in (folder / Path(spelling).expanduser(), Path(spelling)):
            if candidate.exists() or ("*" in candidate.name and any(candidate.parent.glob(candidate.name))):
                return os.path.abspath(candidate)  # noqa: PTH100 (resolving a link would change its name)
    return path


def _plain(value: Any) -> Any:
    """Paths as text, tuples as lists, and no keys that were left empty."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item not in (None, "")}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value if item not in (None, "")]
    return str(value) if isinstance(value, Path) else value


def _anchored(given: dict[str, Any], folder: Path) -> dict[str, Any]:
    given = {key: value for key, value in _plain(given).items() if is_given(value)}
    given |= {key: _anchor(given[key], folder) for key in _PATHS if key in given}
    for key in given.keys() & {"models", "data"}:
        entries = given[key] if isinstance(given[key], list) else [given[key]]
        given[key] = [_anchored(one if isinstance(one, dict) else {"source": one}, folder) for one in entries]
    for key in given.keys() & {"out", "store"}:
        given[key] = str((folder / Path(str(given[key])).expanduser()).resolve())
    return given


def _read_file(study: Path) -> dict[str, Any]:
    if not study.is_file():
        if study.suffix or len(study.parts) > 1:
            raise SegauditError(f"No study file at {study}. Data goes after --data, a model after --model.")
        require_known("study", str(study), sorted(file.stem for file in STUDIES.glob("*.yml")))
        study = STUDIES / f"{study}.yml"
    if study.stat().st_size > MAX_FILE_BYTES:
        raise SegauditError(f"{study} is over 1 MB, so it is no study file. Data goes after --data.")
    try:
        given = yaml.load(study.read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        hint = " Put a path with backslashes in single quotes." if "escape" in str(error.problem) else hint
        raise SegauditError(f"{study}{place}: {error.problem}.{hint}") from error
    except yaml.YAMLError as error:
        raise SegauditError(f"{study} is not text in UTF-8. Save it again in that encoding.") from error
    if not isinstance(given, dict):
        raise SegauditError(f"{study} must hold `key: value` lines, such as `models: [sam-vit-b]`.")
    return _anchored(given, study.parent)


def _explain(error: ValidationError) -> str:
    """The first complaint, with the keys that lead to it. Places in a list count from 1."""
    first = error.errors()[0]
    steps = [
        str(step + 1) if isinstance(step, int) else step
        for step in first["loc"]
        if isinstance(step, int) or (step.isidentifier() and step not in ("int", "float", "str"))
    ]
    message = first["msg"].removeprefix("Value error, ")
    if first["type"] == "model_type":
        message = f"Needs `key: value` lines under it, not {first['input']!r}."
    elif first["type"] == "missing":
        message = "Must be given."
    elif first["type"] != "value_error":
        message = f"{message}, not {first['input']!r}."
    return f"{' > '.join(steps)}: {message}" if steps else message


def read_settings(study: str | Path | None, changes: dict[str, Any]) -> Settings:
    """The study file's settings, overruled by `changes`, whose data options apply to every dataset.

    With no file, no sample sizes and no data but the embedded sample, the file is that sample's.
    """
    changes = _anchored(changes, Path.cwd())
    if not is_given(study) and "objects" not in changes and changes.get("data", _SAMPLE) == _SAMPLE:
        study = STUDIES / "sample.yml"
    file = Path(str(study)).expanduser() if is_given(study) else None
    given: dict[str, Any] = _read_file(file) if file else {"models": list(DEFAULT_MODELS), "data": _SAMPLE}
    given.setdefault("out", str(Path("out", file.stem if file else "study").resolve()))
    return _overruled(given, changes, file)


def changed_settings(stored: Settings, changes: dict[str, Any]) -> Settings:
    """A finished study's settings, overruled by `changes`. With other models, gates that name one go."""
    changes, given = _anchored(changes, Path.cwd()), stored.model_dump(mode="json")
    if "models" in changes:
        given["gates"] = [gate for gate in given["gates"] if not (gate["model"] or gate["no_worse_than"])]
    return _overruled(given, changes, None)


def _overruled(given: dict[str, Any], changes: dict[str, Any], file: Path | None) -> Settings:
    if "data" in changes or "models" in changes:  # a title describes its own models and data
        given.pop("title", None)
    data_options = {key: changes.pop(key) for key in changes.keys() & {*DataOptions.model_fields, "boxes"}}
    if "models" not in changes:
        for key in changes.keys() & MODEL_SETTINGS:
            for entry in given.get("models", ()):
                entry.pop(key, None)
    for key, value in changes.items():
        both_sections = isinstance(value, dict) and isinstance(given.get(key), dict)
        given[key] = given[key] | value if both_sections else value
    if "data" in given:
        given["data"] = [entry | data_options for entry in given["data"]]
    try:
        return checked_settings(given)
    except ValidationError as error:
        in_file = file and not {*error.errors()[0]["loc"]} & {*changes, *data_options}
        raise SegauditError(f"{file}: {_explain(error)}" if in_file else _explain(error)) from None
