"""A model as it is known before it is loaded: its files, its fingerprint, and how to load it."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from segaudit.errors import SegauditError, require_known
from segaudit.models import sources
from segaudit.models.entries import SHARE_ENCODERS, family_called
from segaudit.models.record import TrainingRecord

if TYPE_CHECKING:
    from segaudit.models.base import Model

log = logging.getLogger(__name__)
SCRIPT, ONNX = "script", "onnx"
_encoder_digests: dict[str, str] = {}
"""By fingerprint, since hashing an encoder reads all of it."""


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
    record: TrainingRecord | None = None
    """What trained it, if it or its base was hardened."""

    @property
    def preprocessing(self) -> str:
        return self.preprocessings[0]

    @property
    def lineage(self) -> "tuple[ModelSpec, ...]":
        """This model, its base, and that one's."""
        return (self, *self.base.lineage) if self.base else (self,)

    @property
    def code_versions(self) -> tuple[str, ...]:
        """The versions past the first of the code that runs. A preprocessing may be another family's."""
        names = dict.fromkeys([*(spec.family for spec in self.lineage), self.preprocessing])
        versions = {name: family_called(name).version for name in names}
        return tuple(f"{name}-v{version}" for name, version in versions.items() if version > 1)

    @property
    def is_script(self) -> bool:
        return self.family == SCRIPT

    @property
    def fingerprint(self) -> str:
        """Changes whenever the answers can: with the weights, their code, preprocessing or precision."""
        base = " ".join(spec.digest for spec in self.lineage[1:])
        parts = self.digest, self.held, base, self.family, self.preprocessing, self.precision
        return hashlib.sha256(" ".join([*parts, *self.code_versions]).encode()).hexdigest()[:16]

    @property
    def encoder_weights(self) -> str:
        """A hash of the image encoder's tensors, in any key layout. Empty if it cannot be shared."""
        if self.family not in SHARE_ENCODERS:
            return ""
        if self.fingerprint not in _encoder_digests:
            from segaudit.models import sharing

            _encoder_digests[self.fingerprint] = sharing.digest(sharing.encoder_part(self._canonical_state()))
        return _encoder_digests[self.fingerprint]

    @property
    def encoder_identity(self) -> str:
        """Equal for models that make the same encoding of every image. Empty where that is not known."""
        if self._encoder_model:
            return self._encoder_model.encoder_identity
        if not self.encoder_weights:
            return ""
        parts = self.encoder_weights, self.preprocessing, self.precision, *self.code_versions
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:32]

    @property
    def _encoder_model(self) -> "ModelSpec | None":
        """For an exported decoder, its base as it is used."""
        if self.family != ONNX or self.base is None:
            return None
        return replace(self.base, preprocessings=(self.preprocessing,), precision=self.precision)

    def with_preprocessing(self, preprocessing: str) -> Self:
        """The same weights, with that question settled."""
        family = family_called(self.family)
        known = (*family.preprocessings, *family.on_request)
        require_known(f"{self.name} preprocessing", preprocessing, known or self.preprocessings)
        return replace(self, preprocessings=(preprocessing,))

    def load(self, device: Any = None, *, share: bool = True) -> "Model":
        """Load the weights, strictly. Without a device: CUDA, else Apple's GPU, else the CPU.

        With `share`, loaded models that have equal encoders hold one copy of it and of its latest encodings.
        """
        if len(self.preprocessings) > 1:
            log.warning(
                f"{self.name}: a checkpoint does not show how its images were prepared. Assuming "
                f"preprocessing={self.preprocessing!r}; if it was trained otherwise, pass "
                f"{' or '.join(map(repr, self.preprocessings[1:]))}. `segaudit run` tries each."
            )
        if self.family == SCRIPT:
            from segaudit.models import script

            model = script.run(self.files[0], device)["model"]
        else:
            model = self._build_identified(device, share)
        for spec in self.lineage:
            # Checked after loading, as a training run may overwrite its file at any moment.
            if (spec.is_checkpoint or spec.family == SCRIPT) and sources.digest(spec.files) != spec.digest:
                raise SegauditError(f"{spec.files[0]} changed after it was opened. Audit a copy of it.")
        model.name, model.fingerprint = self.name, self.fingerprint
        model.preprocessing, model.record = self.preprocessing, self.record
        return model

    def check(self) -> None:
        """Build a user's checkpoint once, uncopied, so that a fault in it shows before any long work."""
        if self.family == ONNX:
            self._build_identified("cpu", share=False)
        elif self.is_checkpoint:
            from segaudit.models.checkpoints import lent

            self._build("cpu", lent(self._state()))

    def _build_identified(self, device: Any, share: bool) -> "Model":
        from segaudit.models import sharing
        from segaudit.models.base import choose_device

        if self.family == ONNX:
            from segaudit.models import onnx_model

            base = self._encoder_model._build_identified(device, share) if self._encoder_model else None
            settings = {"name": self.name, "device": device, "precision": self.precision}
            return onnx_model.build(self.files, base, preprocessing=self.preprocessing, **settings)
        if self.family not in SHARE_ENCODERS:
            return self._build(device, self._state())
        state = self._canonical_state()
        shared = sharing.shared_encoder(state, self.encoder_weights, choose_device(device)) if share else None
        model: Any = self._build(device, state | shared.tensors if shared else state)
        model.identify_encoder(self.encoder_identity, shared)
        return model

    def _canonical_state(self) -> dict[str, Any]:
        canonical = getattr(import_module(family_called(self.family).module), "canonical", dict)
        state = self._state()
        with blaming(self.files[0]):
            return canonical(state)

    def _build(self, device: Any, state: dict[str, Any]) -> "Model":
        from segaudit.models.base import choose_device

        family = family_called(self.family)
        settings = {"name": self.name, "device": choose_device(device), "precision": self.precision}
        if family.preprocessings:
            settings["preprocessing"] = self.preprocessing
        with blaming(self.files[0]):
            return import_module(family.module).build(state, **settings)

    def _state(self) -> dict[str, Any]:
        from segaudit.models import adapters
        from segaudit.models.checkpoints import complete, read_state

        if self.base is None:
            with blaming(self.files[0]):
                return read_state(self.files)
        module = import_module(family_called(self.family).module)
        canonical, base = getattr(module, "canonical", dict), self.base._state()
        with blaming(self.files[0]):
            if not sources.is_adapter(self.files):
                return complete(canonical(read_state(self.files)), canonical(base))
            weights, config = self.files
            layouts = getattr(module, "LAYOUTS", {"makers": dict})
            return adapters.merge(weights, adapters.read_config(config), canonical(base), layouts)


@contextmanager
def blaming(file: Path) -> Iterator[None]:
    """Name the file in what is found wrong with its tensors."""
    try:
        yield
    except SegauditError as error:
        raise SegauditError(f"Cannot load {file}: {error}") from error
    except KeyError as error:
        raise SegauditError(f"Cannot load {file}: its tensor {error.args[0]} is missing.") from error
