"""Small images and masks for the dataset tests to write."""

import numpy as np
from PIL import Image

import segaudit as sa

HEIGHT, WIDTH = 40, 56
ROWS, COLUMNS = np.mgrid[:HEIGHT, :WIDTH]
PHOTO = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
DISC = (ROWS - 16) ** 2 + (COLUMNS - 15) ** 2 <= 100
BAR = (ROWS >= 22) & (ROWS < 34) & (COLUMNS >= 34) & (COLUMNS < 52)
BAND = ((ROWS - 16) ** 2 + (COLUMNS - 15) ** 2 <= 144) & ~DISC


def paint(*layers, ground=0, dtype=np.uint8):
    """An array with each (region, value) painted on it. Values may be colours."""
    array = np.full((HEIGHT, WIDTH, *np.shape(layers[0][1])), ground, dtype)
    for region, value in layers:
        array[region] = value
    return array


WHITE_DISC = paint((DISC, 255))


def indexed(indices, palette):
    picture = Image.fromarray(indices)
    picture.putpalette(np.asarray(palette, np.uint8).tobytes())
    return picture


def write(path, content, **how):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif path.suffix == ".npy":
        np.save(path, content)
    else:
        (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path, **how)
    return path


def folder(root, names, image=PHOTO, mask=WHITE_DISC):
    for name in names:
        write(root / "images" / f"{name}.png", image)
        write(root / "masks" / f"{name}.png", mask)
    return root


def with_mask(root, mask, suffix=".png", how=None, **options):
    write(root / "images/a.png", PHOTO)
    write(root / f"masks/a{suffix}", mask, **how or {})
    return sa.load_dataset(root, **options)


def same_masks(data, *masks):
    return len(data) == len(masks) and all(
        np.array_equal(s.mask, m) for s, m in zip(data, masks, strict=True)
    )
