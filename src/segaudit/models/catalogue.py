"""From a name, a Hugging Face id or a path to a model. Torch is imported only when weights are opened."""

import hashlib
import logging
import re
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from segaudit.errors import SegauditError, require_known
from segaudit.models import sources
from segaudit.models.entries import CATALOGUE, FAMILIES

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

    @property
    def preprocessing(self) -> str:
        return self.preprocessings[0]

    @property
    def fingerprint(self) -> str:
        """Changes whenever the answers can: with the weights, the family, preprocessing or precision."""
        parts = (
            self.digest,
            self.base.digest if self.base else "",
            self.family,
            self.preprocessing,
            self.precision,
        )
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:16]

    def with_preprocessing(self, preprocessing: str) -> Self:
        """The same weights, with that question settled."""
        require_known(f"preprocessing for {self.name}:", preprocessing, _preprocessings(self.family))
        return replace(self, preprocessings=(preprocessing,))

    def load(self, device: Any = None) -> "Model":
        """Load the weights, strictly. Without a device: CUDA, else Apple's GPU, else the CPU."""
        if self.family == _SCRIPT:
            import runpy

            model = runpy.run_path(str(self.files[0]))["model"]
            model.name = self.name
            return model
        from segaudit.models.checkpoints import read_state

        family = FAMILIES[self.family]
        settings = {"preprocessing": self.preprocessing} if family.preprocessings else {}
        return import_module(family.module).build(
            read_state(self.files), name=self.name, device=device, precision=self.precision, **settings
        )


def _preprocessings(family: str) -> tuple[str, ...]:
    return (FAMILIES[family].preprocessings if family in FAMILIES else ()) or (family,)


def resolve_model(spec, *, precision="float32", preprocessing=None, base=None, name=None) -> ModelSpec:
    spec = str(spec)
    if spec.endswith(".py"):
        import runpy

        model, files = runpy.run_path(spec)["model"], (Path(spec).resolve(),)
        return ModelSpec(
            name or Path(spec).stem,
            _SCRIPT,
            files,
            sources.digest(files),
            model.prompts,
            model.differentiable,
            (_SCRIPT,),
            Path(spec).name,
        )
    require_known("model", spec, CATALOGUE)
    entry = CATALOGUE[spec]
    family, files = FAMILIES[entry.family], (sources.entry_file(spec, entry),)
    return ModelSpec(
        name or spec,
        entry.family,
        files,
        sources.digest(files),
        family.prompts,
        family.differentiable,
        (preprocessing or entry.preprocessing or _preprocessings(entry.family)[0],),
        entry.source,
        entry.licence,
        precision,
    )


def load_model(spec, *, device=None, **settings) -> "Model":
    return resolve_model(spec, **settings).load(device)


def catalogue_table() -> list[dict[str, str]]:
    """A row for each catalogue name."""
    return [
        {
            "name": name,
            "prompts": ", ".join(FAMILIES[entry.family].prompts),
            "licence": entry.licence,
            "weights": entry.source,
            "verified": entry.verified,
        }
        for name, entry in CATALOGUE.items()
    ]
