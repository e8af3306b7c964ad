"""From a name, a Hugging Face id or a path to a model. Torch is imported only when weights are opened."""

import hashlib
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from segaudit.errors import SegauditError, require_known
from segaudit.models import PRECISIONS, hub, sources
from segaudit.models.entries import CATALOGUE, FAMILIES, family_called

if TYPE_CHECKING:
    from segaudit.models.base import Model

log = logging.getLogger(__name__)
_SCRIPT = "script"


@dataclass(frozen=True)
class ModelSpec:
    """All that is known of a model without loading it. Small enough to send to a worker."""

    name: str
    family: str
    files: tuple[Path, ...]
    digest: str
    prompts: tuple[str, ...]
    differentiable: bool
    preprocessings: tuple[str, ...]
    """The candidates, if the file cannot tell and none was given; else one. The first is the one in use."""
    source: str
    licence: str = "not known"
    precision: str = "float32"
    is_checkpoint: bool = False
    base: "ModelSpec | None" = None
    held: str = ""
    """For a Python file, a hash of what it imports and loads."""

    @property
    def preprocessing(self) -> str:
        return self.preprocessings[0]

    @property
    def code_versions(self) -> tuple[str, ...]:
        """The versions past the first of the code that runs. A preprocessing may be another family's."""
        names = dict.fromkeys([self.family, self.preprocessing])
        versions = {name: family_called(name).version for name in names}
        return tuple(f"{name}-v{version}" for name, version in versions.items() if version > 1)

    @property
    def fingerprint(self) -> str:
        """Changes whenever the answers can: with the weights, their code, preprocessing or precision."""
        base = self.base.digest if self.base else ""
        parts = self.digest, self.held, base, self.family, self.preprocessing, self.precision
        return hashlib.sha256(" ".join([*parts, *self.code_versions]).encode()).hexdigest()[:16]

    def with_preprocessing(self, preprocessing: str) -> Self:
        """The same weights, with that question settled."""
        family = family_called(self.family)
        known = (*family.preprocessings, *family.on_request)
        require_known(f"{self.name} preprocessing", preprocessing, known or self.preprocessings)
        return replace(self, preprocessings=(preprocessing,))

    def load(self, device: Any = None) -> "Model":
        """Load the weights, strictly. Without a device: CUDA, else Apple's GPU, else the CPU."""
        if len(self.preprocessings) > 1:
            log.warning(
                f"{self.name}: a checkpoint does not show how its images were prepared. Assuming "
                f"preprocessing={self.preprocessing!r}; if it was trained otherwise, pass "
                f"{' or '.join(map(repr, self.preprocessings[1:]))}. `segaudit run` tries each."
            )
        if self.family == _SCRIPT:
            from segaudit.models import script

            model = script.run(self.files[0], device)["model"]
        else:
            model = self._build(device)
        for spec in filter(None, (self, self.base)):
            # Checked after loading, as a training run may overwrite its file at any moment.
            if (spec.is_checkpoint or spec.family == _SCRIPT) and sources.digest(spec.files) != spec.digest:
                raise SegauditError(f"{spec.files[0]} changed after it was opened. Audit a copy of it.")
        model.name, model.fingerprint = self.name, self.fingerprint
        return model

    def _build(self, device: Any) -> "Model":
        from segaudit.models.base import choose_device

        family, state = family_called(self.family), self._state()
        settings = {"name": self.name, "device": choose_device(device), "precision": self.precision}
        if family.preprocessings:
            settings["preprocessing"] = self.preprocessing
        with _blaming(self.files[0]):
            model = import_module(family.module).build(state, **settings)
            stated = sources.stated_side(self.files[0])
            if stated not in (None, side := model.frame((1, 1)).side):
                raise SegauditError(
                    f"its config.json has an image_size of {stated}, but only {side} is supported."
                )
        return model

    def _state(self) -> dict[str, Any]:
        from segaudit.models.checkpoints import complete, read_state

        if self.base is None:
            with _blaming(self.files[0]):
                return read_state(self.files)
        canonical = getattr(import_module(family_called(self.family).module), "canonical", dict)
        base = self.base._state()
        with _blaming(self.files[0]):
            return complete(canonical(read_state(self.files)), canonical(base))


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    """Name the file in what is found wrong with its tensors."""
    try:
        yield
    except SegauditError as error:
        raise SegauditError(f"Cannot load {file}: {error}") from error
    except KeyError as error:
        raise SegauditError(f"Cannot load {file}: its tensor {error.args[0]} is missing.") from error


def _usable(family: str) -> None:
    """Check that a family's package is installed, and give its notice."""
    needs = family_called(family)
    if not all(find_spec(package) for package in needs.package.split()):
        raise SegauditError(f"{family} needs an optional package. Install it with: {needs.install}")
    if needs.notice:
        log.warning(needs.notice)


def _named(name: str) -> ModelSpec:
    entry = CATALOGUE[name]
    _usable(entry.family)
    family, files = family_called(entry.family), (hub.entry_file(name, entry),)
    return ModelSpec(
        name=name,
        family=entry.family,
        files=files,
        digest=sources.digest(files),
        prompts=family.prompts,
        differentiable=family.differentiable,
        preprocessings=family.preprocessings[:1] or (entry.family,),
        source=entry.source,
        licence=entry.licence,
    )


def _scripted(path: Path) -> ModelSpec:
    from segaudit.models import script

    variables = script.run(path, "cpu")
    model, digest = variables["model"], sources.digest([path])
    return ModelSpec(
        path.stem,
        _SCRIPT,
        (path,),
        digest,
        model.prompts,
        model.differentiable,
        (_SCRIPT,),
        path.name,
        precision=model.precision,
        held=script.digest(path, variables),
    )


def _checkpoint(name: str, source: str, files: tuple[Path, ...], base: str | Path | None) -> ModelSpec:
    from segaudit.models.checkpoints import read_state

    digest = sources.digest(files)
    with _blaming(files[0]):
        state = read_state(files)
        lines = "\n".join(f"{key} {'x'.join(map(str, tensor.shape))}" for key, tensor in state.items())
        found = next((key for key, family in FAMILIES.items() if re.search(family.marker, lines)), None)
        parts = sorted({key.split(".")[0].removeprefix("sam_") for key in state})
        partial = "mask_decoder" in parts and not {"image_encoder", "vision_encoder"} & set(parts)
        if partial and base is None:
            raise SegauditError(
                "it holds a decoder but no image encoder. Name the base model that it was tuned from, as in "
                "--base sam-vit-b, or base='sam-vit-b' in Python."
            )
        if found is None and base is None:
            raise SegauditError(f"its tensors, such as {next(iter(state))}, belong to no known family.")
    # A base plays no part in a checkpoint that is whole.
    whole = found and not partial and {"prompt_encoder", "mask_decoder"} <= set(parts)
    under = None if base is None or whole else _resolve(base, None)
    if under and under.family == _SCRIPT:
        raise SegauditError(f"The base of {name} must be weights, not a Python file.")
    key = found or (under.family if under else "")
    _usable(key)
    family = family_called(key)
    # A makers' file name, such as medsam_vit_b.pth, decides which preprocessing is tried first.
    hints = [entry.family for entry in CATALOGUE.values() if entry.file == files[0].name]
    likely = [choice for choice in (*family.preprocessings, *family.on_request) if choice in hints]
    candidates = dict.fromkeys([*likely, *family.preprocessings] or [key])
    return ModelSpec(
        name,
        key,
        files,
        digest,
        family.prompts,
        family.differentiable,
        tuple(candidates),
        source,
        is_checkpoint=True,
        base=under,
    )


def _resolve(spec: str | Path, base: str | Path | None) -> ModelSpec:
    text, path = str(spec).strip(), Path(str(spec).strip()).expanduser().absolute()
    if not isinstance(spec, str | Path) or not text:
        raise SegauditError(f"A model is a catalogue name, a Hugging Face id or a path, not {spec!r}.")
    if isinstance(spec, str) and text.lower() in CATALOGUE:
        return _named(text.lower())
    if path.is_file() and path.suffix == ".py":
        return _scripted(path)
    if path.exists():
        name = path.resolve().name if path.is_dir() else path.stem
        return _checkpoint(name, path.name, tuple(sources.local_files(path)), base)
    if isinstance(spec, str) and "/" not in text and not text.endswith((*sources.SUFFIXES, ".py")):
        require_known("model", text, CATALOGUE)
    place = hub.address(text) if isinstance(spec, str) else None
    if place is None:
        raise SegauditError(f"No such model file or folder: {spec}.")
    known = [name for name, entry in CATALOGUE.items() if place.holds(entry)]
    if len(known) == 1:
        return replace(_named(known[0]), name=place.name)
    return _checkpoint(place.name, str(place), tuple(hub.files_at(place)), base)


def _settled(
    spec: str | Path, precision: str, preprocessing: str | None, base: str | Path | None, name: str | None
) -> ModelSpec:
    require_known("precision", precision, PRECISIONS)
    found = _resolve(spec, base)
    if found.family != _SCRIPT:
        found = replace(found, precision=precision)
    elif precision not in ("float32", found.precision):
        raise SegauditError(f"{found.name} is a Python file, which sets its own precision.")
    found = replace(found, name=name or found.name)
    return found.with_preprocessing(preprocessing) if preprocessing else found


def resolve_model(
    spec: str | Path,
    *,
    precision: str = "float32",
    preprocessing: str | None = None,
    base: str | Path | None = None,
    name: str | None = None,
) -> ModelSpec:
    """Find a model, downloading it if need be, and describe it. The arguments are those of `load_model`.

    A user's checkpoint is loaded once and dropped, so that a fault in it shows before any long work.
    """
    found = _settled(spec, precision, preprocessing, base, name)
    if found.is_checkpoint:
        found._build("cpu")
    return found


def load_model(
    spec: str | Path,
    *,
    device: Any = None,
    precision: str = "float32",
    preprocessing: str | None = None,
    base: str | Path | None = None,
    name: str | None = None,
) -> "Model":
    """Load a catalogue name, a Hugging Face id, a checkpoint's path, or a `.py` file that defines `model`.

    `precision` is the image encoder's. `preprocessing` says how a checkpoint's training images were prepared,
    such as "sam" or "medsam". `base` is a model that supplies the parts that a checkpoint lacks.
    """
    return _settled(spec, precision, preprocessing, base, name).load(device)


def catalogue_table() -> list[dict[str, str]]:
    """A row for each catalogue name."""
    return [
        {
            "name": name,
            "prompts": ", ".join(family_called(entry.family).prompts),
            "licence": entry.licence,
            "weights": entry.source,
            "verified": entry.verified,
        }
        for name, entry in CATALOGUE.items()
    ]
