"""Ways to degrade a picture that leave every object where it was."""

import io
import zlib

import numpy as np
from PIL import Image, ImageFilter

from segaudit.errors import SegauditError, require_known
from segaudit.seeds import SEED

SEVERITIES = (1, 2, 3)
STRENGTHS: dict[str, tuple[float, float, float]] = {
    "blur": (0.002, 0.004, 0.008),  # a Gaussian's sigma, as a share of the long side
    "bright": (1.3, 1.6, 2.2),  # gain
    "dark": (0.7, 0.45, 0.2),  # gain
    "low_resolution": (2, 4, 8),  # how many times smaller
    "noise": (10, 20, 40),  # a Gaussian's sigma, in levels of 255
    "jpeg": (30, 15, 5),  # quality
}
CORRUPTIONS = ("original", *STRENGTHS)


def corrupt(image: np.ndarray, name: str, severity: int = 2, seed: int = SEED) -> np.ndarray:
    """A degraded copy of an (H, W, 3) uint8 image, of the same size. "original" is the image itself."""
    require_known("corruption", name, CORRUPTIONS)
    if severity not in SEVERITIES:
        raise SegauditError(f"Severity must be 1, 2 or 3, not {severity!r}.")
    if name == "original":
        return image
    strength, picture = STRENGTHS[name][SEVERITIES.index(severity)], Image.fromarray(image)
    if name == "noise":
        rng = np.random.default_rng([seed % 2**64, zlib.crc32(image.tobytes())])
        noisy = rng.standard_normal(image.shape, np.float32) * strength + image
        return noisy.round(out=noisy).clip(0, 255, out=noisy).astype(np.uint8)
    if name == "blur":
        picture = picture.filter(ImageFilter.GaussianBlur(strength * max(picture.size)))
    elif name == "low_resolution":
        width, height = (max(1, round(side / strength)) for side in picture.size)
        small = picture.resize((width, height), Image.Resampling.BOX)
        picture = small.resize(picture.size, Image.Resampling.BILINEAR)
    elif name == "jpeg":
        picture.save(saved := io.BytesIO(), "JPEG", quality=int(strength))
        picture = Image.open(saved)
    else:
        picture = picture.point(lambda level: min(255, round(level * strength)))
    return np.array(picture)
