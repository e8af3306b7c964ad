"""From a notebook's parameters to its study.

An executed notebook names its study by an address and not by a path, which would be wrong once the folder
had moved, and would give a private study away. `study:ID` is the folder that holds that id, and
`bundled:PATH` is one that comes with segaudit.
"""

import ast
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from segaudit.bundle import ROOT
from segaudit.errors import SegauditError, require_known
from segaudit.study import Study
from segaudit.study.reading import is_given
from segaudit.writing import write_whole

PARAMETERS = ("study_file", "model", "data", "limit", "out", "device")
"""Every chapter has these, and may add its own."""
_ID_FILE = ".study-id"
_INJECTED = "# Parameters\n"
"""How papermill's cell starts."""


def _id_of(folder: Path) -> str | None:
    try:
        return bytes.fromhex((folder / _ID_FILE).read_text(encoding="ascii")).hex()
    except (OSError, ValueError):
        return None


def _note_of(study_id: str) -> Path:
    """The file in which this user's account remembers where a study was last seen."""
    return Path(os.environ.get("SEGAUDIT_STUDIES") or "~/.cache/segaudit/studies", study_id).expanduser()


def _remember(folder: Path, study_id: str) -> None:
    with suppress(SegauditError):  # the home folder is read-only, and the notebook's own place must do
        write_whole(_note_of(study_id), os.fsencode(folder))


def address_of(folder: Path) -> str:
    """What a notebook's `out` says, to mean the study in `folder` from anywhere."""
    folder = folder.resolve()
    if not (study_id := _id_of(folder)):
        study_id = secrets.token_hex(8)
        write_whole(folder / _ID_FILE, study_id.encode())
    _remember(folder, study_id)
    return f"study:{study_id}"


def _notebook_folders() -> Iterator[Path]:
    """Where the running notebook may be. Jupyter starts a kernel there, but papermill only names it."""
    with suppress(psutil.Error):
        for process in psutil.Process().parents()[:2]:  # on Windows, a launcher stands between
            notebooks = [word for word in process.cmdline() if word.endswith(".ipynb")]
            for start in (process.cwd(), os.environ.get("PWD", ".")):
                yield from (Path(start, notebook).resolve().parent for notebook in notebooks[:1])
    yield Path.cwd()


def _folder_at(address: Any) -> Any:
    """The folder that an address means. Anything else is a path already, or nothing."""
    kind, _, name = str(address).partition(":")
    if kind == "bundled" and name:
        return ROOT / name
    if kind != "study" or not name.isalnum():
        return address
    places = [place for folder in _notebook_folders() for place in (folder, *folder.parents)]
    with suppress(OSError):
        places.append(Path(os.fsdecode(_note_of(name).read_bytes())))
    for place in places:
        if _id_of(place) == name:
            _remember(place, name)
            return place
    raise SegauditError(
        "This notebook's study has moved, or is not on this machine. Set `out` to its folder."
    )


def _names_set_by(cell: str) -> list[str]:
    names = (node for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.Name))
    return [node.id for node in names if isinstance(node.ctx, ast.Store)]


def _check_parameters(namespace: Mapping[str, Any]) -> None:
    """papermill only warns of a misspelt parameter, and runs the defaults. So its cell is read here."""
    if missing := [name for name in PARAMETERS if name not in namespace]:
        raise SegauditError(f"Run the parameters cell first: {missing[0]!r} is not set.")
    cells = namespace.get("In", [])
    if injected := [place for place, cell in enumerate(cells) if cell.startswith(_INJECTED)]:
        known = dict.fromkeys([*PARAMETERS, *_names_set_by(cells[injected[0] - 1])])
        for name in _names_set_by(cells[injected[0]]):
            require_known("parameter", name, known)


def open_study(namespace: Mapping[str, Any]) -> Study:
    """Open the study that a notebook's parameters name. `namespace` is its `globals()`."""
    _check_parameters(namespace)
    study_file, model, data, limit, out, device = (namespace[name] for name in PARAMETERS)
    folder = _folder_at(out)
    if str(out).startswith("bundled:") and any(map(is_given, (study_file, model, data, limit, device))):
        # New rows go to a copy, so that what came with segaudit stays as it was published.
        folder = Study.open(out=folder).copy_to(Path("out", f"{folder.parent.name}-{folder.name}")).out
    return Study.open(study_file, models=model, data=data, limit=limit, out=folder, device=device)


def open_finished(address: Any) -> Study | None:
    """The finished study that a parameter such as `example` names, if it is set."""
    return Study.open(out=_folder_at(address)) if is_given(address) else None
