"""The catalogue as data: how each family is built, and where each named model's weights are."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    """An architecture, and the module whose `build(state, *, name, device, precision)` makes a `Model`."""

    module: str
    marker: str
    """A pattern found in this family's checkpoints, which are searched as lines such as `a.weight 8x3`."""
    prompts: tuple[str, ...] = ("point", "box")
    differentiable: bool = True
    preprocessings: tuple[str, ...] = ()
    """The choices, if weights of this shape are used in several ways. `build` then takes `preprocessing`."""
    package: str = ""
    """An optional package that it imports."""
    install: str = ""
    """The command that installs that package."""


@dataclass(frozen=True)
class Entry:
    """A named model. Its `file` comes from the Hugging Face `repository`, from `url`, or by hand from `page`."""

    family: str
    file: str
    licence: str
    verified: str
    repository: str = ""
    url: str = ""
    page: str = ""
    preprocessing: str | None = None

    @property
    def source(self) -> str:
        return f"https://huggingface.co/{self.repository}" if self.repository else self.page or self.url


# A checkpoint belongs to the first family whose marker it has, so variants stand before what they extend.
FAMILIES = {
    "stt": Family("segaudit.models.stt", r"image_encoder\.reg_tokens ", ("point",), differentiable=False),
    "sam2": Family("segaudit.models.sam2_weights", r"(image_encoder\.trunk|vision_encoder\.backbone)\."),
    "sam": Family(
        "segaudit.models.sam_weights", r"(image|vision)_encoder\.pos_embed ", preprocessings=("sam", "medsam")
    ),
}

_REAL, _LOADS, _SYNTHETIC = "real weights", "real weights load; not run", "parity, synthetic weights"


def _meta(family: str, repository: str, verified: str) -> Entry:
    return Entry(family, "model.safetensors", "Apache-2.0", verified, f"facebook/{repository}")


def _stt(file: str, verified: str) -> Entry:
    return Entry("stt", file, "CC BY-NC 4.0 (non-commercial)", verified, "facebook/segment_this_thing")


CATALOGUE = {
    "sam-vit-b": _meta("sam", "sam-vit-base", _REAL),
    "sam-vit-l": _meta("sam", "sam-vit-large", _LOADS),
    "sam-vit-h": _meta("sam", "sam-vit-huge", _LOADS),
    "sam2.1-tiny": _meta("sam2", "sam2.1-hiera-tiny", _REAL),
    "sam2.1-small": _meta("sam2", "sam2.1-hiera-small", _LOADS),
    "sam2.1-base-plus": _meta("sam2", "sam2.1-hiera-base-plus", _LOADS),
    "sam2.1-large": _meta("sam2", "sam2.1-hiera-large", _LOADS),
    "stt-b": _stt("stt-b-qbkbmb5qsb4q2.pth", _SYNTHETIC),
    "stt-l": _stt("stt-l-hrcdm1dxzwvxhd.pth", _SYNTHETIC),
    "stt-h": _stt("stt-h-kj16019k5mtg3.pth", _SYNTHETIC),
}
