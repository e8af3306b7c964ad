"""Segment This Thing. Seeded weights show that the computation is the makers', and nothing of accuracy."""

import zlib
from functools import cache

import numpy as np
import pytest
import skimage.data
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from shrunken import scene
from torch.nn import functional as F

import segaudit as sa
from segaudit.models import stt
from segaudit.models.stt_network import SegmentThisThing


def seeded(shapes):
    state = {}
    for name, shape in shapes.items():
        noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
        values = (
            noise / np.sqrt(np.prod(shape[1:])) if noise.ndim > 1 else name.endswith(".weight") + 0.1 * noise
        )
        state[name] = torch.tensor(values, dtype=torch.float32)
    return state


@cache
def small_state():
    tensors = SegmentThisThing(width=48, depth=1).state_dict()
    return seeded({key.replace("in_proj.", "in_proj_"): tuple(value.shape) for key, value in tensors.items()})


@cache
def small(**settings):
    return stt.build(small_state(), device="cpu", **settings)


def logits_of(model, image, points):
    return model.decode(model.embed(image), points).logits


@pytest.fixture(scope="module")
def stt_b(fixtures, tmp_path_factory):
    rows = [line.split("\t") for line in (fixtures / "stt/tensors.tsv").read_text().splitlines()[1:]]
    path = tmp_path_factory.mktemp("stt") / "stt-b.pth"
    torch.save(seeded({name: tuple(map(int, shape.split("x"))) for name, shape in rows}), path)
    model = sa.load_model(path, device="cpu", preprocessing="native")
    path.unlink()
    return model


@pytest.mark.parametrize("case", ["small", "inside", "corner"])
def test_matches_the_makers_outputs(case, stt_b, fixtures):
    theirs = np.load(fixtures / f"stt/{case}.npz")
    image = np.tile(skimage.data.astronaut(), (1, 1, 1) if case == "small" else (3, 4, 1))
    tokens, valid = stt.foveate(torch.tensor(image), image.shape[:2], theirs["point"] - 640)
    assert np.array_equal(tokens, theirs["tokens"]) and np.array_equal(valid, theirs["valid"])

    logits, scores = stt_b.candidates(tokens, valid)
    np.testing.assert_allclose(logits[:, valid], theirs["logits"][:, valid], atol=1e-3, rtol=0)
    np.testing.assert_allclose(scores, theirs["scores"], atol=1e-3, rtol=0)

    # A pixel may differ only where its logit is within rounding of the threshold.
    full = logits_of(stt_b, image, [theirs["point"]])[0].numpy()
    assert (abs(full[(full > 0) != theirs["mask"]]) < 1e-4).all()


@given(st.tuples(st.integers(1, 900), st.integers(1, 900)), st.tuples(*[st.integers(-1300, 910)] * 2))
def test_tokens_are_block_means_of_the_padded_crop(size, corner):
    image = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    canvas = Image.new("RGBA", (1280, 1280), (124, 116, 104, 0))
    canvas.paste(Image.fromarray(image), (-corner[0], -corner[1]))
    crop = np.asarray(canvas)
    tokens, valid = stt.foveate(torch.tensor(image), size, np.array(corner))
    for token, is_valid, (x, y, stride) in zip(tokens, valid, stt.CELLS, strict=True):
        cell = crop[y : y + 16 * stride, x : x + 16 * stride]
        means = cell.reshape(16, stride, 16, stride, 4).sum(1).sum(2) // stride**2
        assert np.array_equal(token, means[..., :3].transpose(2, 0, 1)) and is_valid == cell[..., 3].any()


@given(st.tuples(*[st.integers(1, 60)] * 2), st.floats(1, 9), st.tuples(*[st.floats(0, 0.99)] * 2))
def test_a_part_is_enlarged_as_pillow_enlarges_the_whole(size, scale, place):
    image = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    height, width = (round(length * scale) for length in size)
    left, top = (np.array([width, height]) * place).astype(int)
    expected = np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))[
        top:, left:
    ]
    found = torch.empty(expected.shape)
    stt._enlarge(torch.tensor(image), (height, width), np.array([left, top]), found)
    assert np.array_equal(found, expected)


def test_tokens_are_made_on_the_images_device():
    image = torch.empty(60, 90, 3, dtype=torch.uint8, device="meta")
    assert stt.foveate(image, (1280, 1920), np.array([100, -30]))[0].is_meta


def test_the_cells_tile_the_crop():
    covered = np.zeros((1280, 1280), int)
    for x, y, stride in stt.CELLS:
        covered[y : y + 16 * stride, x : x + 16 * stride] += 1
    assert len(stt.CELLS) == 172 and (covered == 1).all()


@pytest.mark.parametrize(
    ("size", "resized"), [((375, 500), (1280, 1707)), ((60, 20), (3840, 1280)), ((1500, 2000), (1500, 2000))]
)
def test_the_short_side_goes_up_to_1280_and_never_down(size, resized):
    assert small().frame(size).resized == resized
    assert small(preprocessing="native").frame(size).resized == size


@pytest.mark.parametrize(
    ("size", "point", "seen"), [((160, 320), (100, 30), 110 * 159), ((320, 160), (159, 319), 80 * 80)]
)
def test_the_rule_equals_resizing_the_whole_image_and_its_logits(size, point, seen):
    image = scene(*size)
    large = np.asarray(Image.fromarray(image).resize((8 * size[1], 8 * size[0]), Image.Resampling.BILINEAR))
    native = logits_of(small(preprocessing="native"), large, [8 * np.array(point) + 4])
    expected, logits = (
        F.interpolate(native[None], size, mode="bilinear")[0],
        logits_of(small(), image, [point]),
    )
    inside = expected > -100  # beyond this, the plain resize blends in the background outside the crop
    assert inside.sum() == seen
    torch.testing.assert_close(logits[inside], expected[inside], atol=1e-4, rtol=0)
    assert (logits[expected < -9000] < 0).all()


@pytest.mark.parametrize("size", [(1, 1), (20, 60), (2, 20_000)])
def test_odd_images_and_points_far_outside(size):
    masks, scores = small().predict(scene(*size), [[0, 0], [size[1] - 1, size[0] - 1], [-5000, 0]])
    assert masks.shape == (3, *size) and np.isfinite(scores).all() and not masks[2].any()


def test_lower_precision_is_close():
    exact, reduced = (logits_of(m, scene(), [[90, 70]]) for m in (small(), small(precision="bfloat16")))
    assert 0 < (exact - reduced).abs().max() < 0.1 * exact[exact > -100].abs().max()


def test_a_checkpoint_takes_points_only_and_tells_of_its_licence(tmp_path, caplog):
    torch.save(small_state(), tmp_path / "foveated.pth")
    model = sa.load_model(tmp_path / "foveated.pth", device="cpu")
    assert "non-commercial" in caplog.text and "Assuming" not in caplog.text
    assert torch.equal(logits_of(model, scene(), [[90, 70]]), logits_of(small(), scene(), [[90, 70]]))
    with pytest.raises(sa.SegauditError, match="takes no box"):
        model.predict(scene(), [[1, 1, 9, 9]])
