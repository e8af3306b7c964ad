"""The catalogue as data: how each family is built, and where each named model's weights are."""

from dataclasses import dataclass

from segaudit.models import PROMPT_KINDS


@dataclass(frozen=True)
class Family:
    """An architecture, and the module whose `build(state, *, name, device, precision)` makes a `Model`."""

    module: str
    marker: str
    """A pattern found in this family's checkpoints, which are searched as lines such as `a.weight 8x3`."""
    prompts: tuple[str, ...] = PROMPT_KINDS
    differentiable: bool = True
    preprocessings: tuple[str, ...] = ()
    """The candidates, if weights of this shape are trained in several ways. `build` takes `preprocessing`."""
    on_request: tuple[str, ...] = ()
    """Further preprocessings, which are used only when named."""
    notice: str = ""
    """What each user is told."""
    package: str = ""
    """The optional packages that it imports, separated by spaces."""
    install: str = ""
    """The command that installs them."""
    version: int = 1
    """Raise it when a change of code changes this family's answers, so that its rows are measured again."""


@dataclass(frozen=True)
class Entry:
    """A named model. Its `file` comes from a Hugging Face `repository`, a `url`, or by hand from a `page`."""

    family: str
    file: str
    licence: str
    verified: str
    repository: str = ""
    url: str = ""
    page: str = ""
    revision: str = "main"
    """The repository's commit, where it is known."""

    @property
    def source(self) -> str:
        return f"https://huggingface.co/{self.repository}" if self.repository else self.page or self.url


_KIN = "segaudit.models.families."
_SAM_HQ: dict = {"package": "segment_anything_hq timm", "install": "pip install segment-anything-hq timm"}
SAM2_SIDES = {"sam2": 1024, **{f"sam2-{side}": side for side in (256, 384, 512, 768)}}
"""SAM 2's preprocessings, and the size of the input in each. Its tensors fit them all."""

# A checkpoint belongs to the first family whose marker it has, so variants stand before what they extend.
FAMILIES = {
    "stt": Family(
        "segaudit.models.stt",
        r"image_encoder\.reg_tokens ",
        ("point",),
        differentiable=False,
        preprocessings=("stt",),
        on_request=("native",),
        notice="The makers' weights of Segment This Thing are for non-commercial use only (CC BY-NC 4.0).",
        version=2,
    ),
    "mobile-sam": Family(_KIN + "mobile", r"image_encoder\.patch_embed\.seq\.", **_SAM_HQ),
    "sam-hq2": Family(_KIN + "hq2", r"(?s)^(?=.*\.obj_score_token\.).*mask_decoder\.hf_token"),
    "sam-hq": Family(_KIN + "hq", r"mask_decoder\.hf_token", **_SAM_HQ),
    "robust-sam": Family(_KIN + "robust", r"mask_decoder\.custom_robust_token"),
    "sam-med2d": Family(_KIN + "med2d", r"image_encoder\.blocks\.0\.Adapter\."),
    "sam2": Family(
        "segaudit.models.sam2_weights",
        r"(image_encoder\.trunk|vision_encoder\.backbone|mask_decoder\.obj_score_token)\.",
        preprocessings=("sam2", "sam2-512"),
        on_request=("sam2-256", "sam2-384", "sam2-768"),
    ),
    "sam": Family(
        _KIN + "sam",
        r"(image|vision)_encoder\.pos_embed ",
        preprocessings=("sam", "medsam"),
        on_request=("scribbleprompt",),
    ),
    # These have SAM's tensors, so no marker finds them.
    "medsam": Family(_KIN + "medsam", r"(?!)", ("box",)),
    "scribbleprompt": Family(_KIN + "scribbleprompt", r"(?!)"),
    # An export is built from its files, not from tensors.
    "onnx": Family("segaudit.models.onnx_model", r"(?!)", differentiable=False),
}
ON_SAM2 = ("sam2", "sam-hq2")
"""The families whose parts fit SAM 2's, and not SAM's."""

# Those that build a `TwoWayModel` whose `_features` reads no tensor but the image encoder's.
SHARE_ENCODERS = frozenset(
    {"sam", "sam2", "sam-hq", "sam-hq2", "robust-sam", "mobile-sam", "sam-med2d", "medsam", "scribbleprompt"}
)


def family_called(name: str) -> Family:
    """A name with no row above is a module of `families`, for a model that takes points and boxes."""
    return FAMILIES.get(name) or Family(_KIN + name, r"(?!)", ("point", "box"))


_REAL, _SYNTHETIC = "real weights", "parity, synthetic weights"


def _meta(family: str, repository: str, commit: str) -> Entry:
    return Entry(family, "model.safetensors", "Apache-2.0", _REAL, f"facebook/{repository}", revision=commit)


def _stt(file: str) -> Entry:
    return Entry("stt", file, "CC BY-NC 4.0 (non-commercial)", _SYNTHETIC, "facebook/segment_this_thing")


def _by_hand(family: str, file: str, github: str) -> Entry:
    return Entry(family, file, "Apache-2.0", _SYNTHETIC, page=f"https://github.com/{github}")


CATALOGUE = {
    "sam-vit-b": _meta("sam", "sam-vit-base", "70c1a07f894ebb5b307fd9eaaee97b9dfc16068f"),
    "sam-vit-l": _meta("sam", "sam-vit-large", "6851e0441005b0fb96f2cc4dfac472f3d1b14af1"),
    "sam-vit-h": _meta("sam", "sam-vit-huge", "87aecf0df4ce6b30cd7de76e87673c49644bdf67"),
    "sam2.1-tiny": _meta("sam2", "sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5"),
    "sam2.1-small": _meta("sam2", "sam2.1-hiera-small", "ee5bba1d82bb8749febdf90f45e84b687142ba03"),
    "sam2.1-base-plus": _meta("sam2", "sam2.1-hiera-base-plus", "b7320756a13354e7530a63935656d35b2f91a290"),
    "sam2.1-large": _meta("sam2", "sam2.1-hiera-large", "665f8e2ad61cf5f53d65644ff27c8ee525124610"),
    "stt-b": _stt("stt-b-qbkbmb5qsb4q2.pth"),
    "stt-l": _stt("stt-l-hrcdm1dxzwvxhd.pth"),
    "stt-h": _stt("stt-h-kj16019k5mtg3.pth"),
    **{
        f"sam-hq-{size}": Entry("sam-hq", f"sam_hq_vit_{size}.pth", "Apache-2.0", _SYNTHETIC, "lkeab/hq-sam")
        for size in "blh"
    },
    "sam-hq2": Entry("sam-hq2", "sam2.1_hq_hiera_large.pt", "Apache-2.0", _SYNTHETIC, "lkeab/hq-sam"),
    **{
        f"robust-sam-{size}": Entry(
            "robust-sam",
            f"model_checkpoint/robustsam_checkpoint_{size}.pth",
            "MIT",
            _SYNTHETIC,
            "robustsam/robustsam",
        )
        for size in "blh"
    },
    "mobile-sam": _by_hand("mobile-sam", "mobile_sam.pt", "ChaoningZhang/MobileSAM"),
    "medsam": _by_hand("medsam", "medsam_vit_b.pth", "bowang-lab/MedSAM"),
    "sam-med2d": _by_hand("sam-med2d", "sam-med2d_b.pth", "OpenGVLab/SAM-Med2D"),
    "scribbleprompt-sam": _by_hand(
        "scribbleprompt", "ScribblePrompt_sam_v1_vit_b_res128.pt", "halleewong/ScribblePrompt"
    ),
}
