"""Equal encoders are held once and run once, and no changed input ever meets an old encoding."""

import gc
import os
import subprocess
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import shrunken
import torch
from test_checkpoints import as_makers

import segaudit as sa
from segaudit.models import sharing
from segaudit.models.catalogue import resolve_model
from segaudit.models.encodings import Encodings
from segaudit.models.sam import SamModel

IMAGE, BOX = shrunken.scene(60, 90), [[20, 10, 60, 48]]
NECK = "image_encoder.neck.0.weight"


@pytest.fixture
def spec_of(tmp_path):
    def spec_of(state, preprocessing="sam", **settings):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.pth"
        torch.save(state, path)
        return resolve_model(path, preprocessing=preprocessing, **settings)

    return spec_of


def tuned(state):
    """Every tensor changed but the image encoder's, and the matrix that SAM 2 holds twice."""
    kept = sharing.encoder_part(state) | {key: t for key, t in state.items() if "positional_emb" in key}
    return {key: tensor * 1.01 for key, tensor in state.items()} | kept


def logits(model, image=IMAGE, **options):
    return model.decode(model.embed(image, **options), BOX).logits


def attached(spec, folder, share=False):
    model = spec.load("cpu", share=share)
    model.encodings = Encodings(folder / "encodings")
    return model


@pytest.mark.parametrize("family", ["sam", "sam2", "sam-hq"])
def test_shared_and_stored_encodings_give_the_same_bits(family, spec_of, runs, tmp_path):
    state = shrunken.state(family, 128)
    specs = (
        spec_of(state, family),
        spec_of(as_makers(tuned(state)) if family == "sam2" else tuned(state), family),
    )
    assert specs[0].encoder_identity == specs[1].encoder_identity != ""
    base, other = (attached(spec, tmp_path, share=True) for spec in specs)
    first, second = (sharing.encoder_part(model.network.state_dict()) for model in (base, other))
    assert all(first[key].data_ptr() == second[key].data_ptr() for key in first)
    of_base = logits(base)
    other.encodings = None
    from_memory, from_disk = logits(other), logits(attached(specs[1], tmp_path))
    assert len(runs) == 1
    alone = logits(other, fresh=True)
    assert len(runs) == 2
    assert torch.equal(from_memory, alone) and torch.equal(from_disk, alone)
    assert not torch.equal(of_base, alone)


def test_a_decoder_alone_has_its_bases_encoder_which_goes_with_the_last_model(spec_of):
    state = shrunken.state("sam", 128)
    base = spec_of(state)
    decoder = spec_of(
        {key: t for key, t in tuned(state).items() if "mask_decoder" in key}, base=base.files[0]
    )
    models = [base.load("cpu"), decoder.load("cpu")]
    assert models[0]._shared is models[1]._shared
    encoder = weakref.ref(models[0]._shared)
    del models
    gc.collect()
    assert encoder() is None


def test_models_that_a_user_loads_can_be_edited_apart(spec_of):
    path = spec_of(shrunken.state("sam", 128)).files[0]
    edited, other = (sa.load_model(path, device="cpu", preprocessing="sam") for _ in range(2))
    edited.network.state_dict()[NECK].zero_()
    assert other.network.state_dict()[NECK].any()


@pytest.mark.parametrize(
    "change", ["tensor", "edit", "edit of data", "pixel", "preprocessing", "resizing", "precision"]
)
def test_a_change_never_meets_an_old_encoding(change, spec_of, runs, tmp_path, monkeypatch):
    state, image = dict(shrunken.state("sam", 128)), IMAGE.copy()
    first = attached(spec_of(state), tmp_path, share=change != "resizing")
    logits(first)
    if change == "tensor":
        state[NECK] = state[NECK].clone()
        state[NECK][0, 0] = state[NECK][0, 0].nextafter(torch.ones(1))
    settings = {"preprocessing": {"preprocessing": "medsam"}, "precision": {"precision": "bfloat16"}}
    model = attached(spec_of(state, **settings.get(change, {})), tmp_path, share=True)
    weight = model.network.image_encoder.neck[0].weight
    if change == "edit":
        weight.copy_(weight.flip(0))
    elif change == "edit of data":
        weight.data[0, 0] += 1
    elif change == "pixel":
        image[30, 40] += 9
    elif change == "resizing":
        pixels = SamModel._pixels
        monkeypatch.setattr(SamModel, "_pixels", lambda *given: pixels(*given) + 1e-3)
    found = logits(model, image)
    assert len(runs) == 2
    assert torch.equal(found, logits(model, image, fresh=True))


@pytest.mark.parametrize("damage", ["empty", "cut", "bit", "swapped"])
def test_a_damaged_encoding_is_made_again(damage, spec_of, runs, tmp_path):
    spec = spec_of(shrunken.state("sam", 128))
    expected = logits(attached(spec, tmp_path))
    (path,) = (tmp_path / "encodings").glob("*.encoding")
    logits(attached(spec, tmp_path), IMAGE[::-1])
    (another,) = set(path.parent.glob("*.encoding")) - {path}
    whole = path.read_bytes()
    flipped = whole[:-1] + bytes([whole[-1] ^ 1])
    path.write_bytes(
        {"empty": b"", "cut": whole[:999], "bit": flipped, "swapped": another.read_bytes()}[damage]
    )
    assert torch.equal(logits(attached(spec, tmp_path)), expected)
    assert (len(runs), path.read_bytes()) == (3, whole)


def test_the_least_recently_used_go_first_and_nothing_else_is_deleted(tmp_path):
    store = Encodings(tmp_path / "encodings", cap=13_000)
    for age, key in enumerate("abc"):
        store.write(key, [torch.full((1000,), float(age))])
        os.utime(store.folder / f"{key}.encoding", (age, age))
    assert store.read("a")[0].sum() == 0
    store.write("d", [torch.ones(1000)])
    store.write("too large", [torch.ones(4000)])
    assert [key for key in ("a", "b", "c", "d", "too large") if store.read(key)] == ["a", "c", "d"]
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    assert not subprocess.check_output(["git", "-C", tmp_path, "status", "--porcelain"])
    (store.folder / "notes.txt").write_text("mine")
    assert 12_000 < store.delete() <= store.cap
    assert sorted(path.name for path in store.folder.iterdir()) == [".gitignore", "notes.txt"]
    (store.folder / "notes.txt").unlink()
    assert store.delete() == 0 and not store.folder.exists()


def test_writers_that_evict_each_other_read_whole_encodings_or_none(tmp_path):
    def work(turn):
        store, key = Encodings(tmp_path, cap=9_000), turn % 5
        store.write(str(key), [torch.full((1000,), float(key))])
        found = store.read(str(key))
        return found is None or bool((found[0] == key).all())

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(60)))
    assert 0 < Encodings(tmp_path).size() <= 9_000


def test_a_folder_that_cannot_be_written_costs_only_time(spec_of, tmp_path):
    (tmp_path / "encodings").write_text("a file in the way")
    model = attached(spec_of(shrunken.state("sam", 128)), tmp_path)
    assert torch.equal(logits(model), logits(model, fresh=True))
