"""A folder of epochs is that many models."""

import json

import pytest
import shrunken
import torch
from studies import write_study

import segaudit as sa
from segaudit.models.sources import local_files, models_in

TRAINER = ["model.safetensors", "config.json", "optimizer.pt", "scheduler.pt", "training_args.bin"]
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]


def touch(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def trainer(*steps):
    return [f"checkpoint-{step}/{name}" for step in steps for name in TRAINER]


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (
            ["epoch10.pth", "epoch2.pth", "Epoch1.pth", "._epoch3.pth", "log.txt"],
            ["Epoch1", "epoch2", "epoch10"],
        ),
        (["e=9-iou=0.81.ckpt", "e=10-iou=0.79.ckpt"], ["e=9-iou=0.81", "e=10-iou=0.79"]),
        (["1.pt", "2.pt", "optimizer_1.pt", "optimizer_epoch2.pt", "rng_state_0.pth"], ["1", "2"]),
        (["best.pth", "best.safetensors", "last.pth"], ["best.pth", "best.safetensors", "last"]),
        (
            [*trainer(1000, 500), "runs/events.out", "training_args.bin"],
            ["checkpoint-500", "checkpoint-1000"],
        ),
        (trainer(500), ["checkpoint-500"]),
        (["epoch_2/adapter_model.safetensors", "epoch_10/adapter_model.bin"], ["epoch_2", "epoch_10"]),
        ([f"checkpoint-1/{name}" for name in SHARDS] + ["best.pth"], ["best", "checkpoint-1"]),
    ],
)
def test_epochs_in_natural_order(files, names, tmp_path):
    found = models_in(touch(tmp_path, files))
    assert list(found) == names
    assert all(path.exists() and path.name.startswith(name) for name, path in found.items())


@pytest.mark.parametrize(
    "files", [TRAINER, SHARDS, ["best.pth", "optimizer.pt", "old/best.pth"], TRAINER + trainer(1, 2), []]
)
def test_what_is_one_model_stays_one(files, tmp_path):
    assert models_in(touch(tmp_path, files)) == {}


def test_a_pattern_takes_some_epochs(tmp_path):
    touch(tmp_path, [*TRAINER, *trainer(20, 3), "e5.pth", "e10.pth", "e15.pth"])
    assert list(models_in(tmp_path / "checkpoint-*")) == ["checkpoint-3", "checkpoint-20"]
    assert list(models_in(tmp_path / "e*5.pth")) == ["e5", "e15"]


def test_shards_need_their_index(tmp_path):
    with pytest.raises(sa.SegauditError, match="lists the shards"):
        local_files(touch(tmp_path, SHARDS))
    (tmp_path / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": dict(enumerate(SHARDS))})
    )
    assert [file.name for file in local_files(tmp_path)] == SHARDS


def test_load_model_takes_one_epoch(tmp_path):
    with pytest.raises(sa.SegauditError, match=r"Name one, such as .*checkpoint-10\."):
        sa.load_model(touch(tmp_path, trainer(2, 10)))


def test_a_study_of_epochs(tmp_path):
    state = shrunken.state("sam", 64)
    (tmp_path / "run").mkdir()
    for epoch in (10, 2):
        tuned = state | {"mask_decoder.iou_token.weight": state["mask_decoder.iou_token.weight"] * epoch}
        torch.save(tuned, tmp_path / f"run/epoch{epoch}.pth")
    settings = {"tables": "primary", "limit": 1, "preprocessing": "sam", "mask_choice": "single"}
    again = {"source": "run/*0.pth", "name": "late", "precision": "bfloat16"}
    study = sa.Study.open(write_study(tmp_path, models=["run", again], **settings))
    assert [(model.name, model.precision) for model in study.models] == [
        ("epoch2", "float32"),
        ("epoch10", "float32"),
        ("late/epoch10", "bfloat16"),
    ]
    assert len({model.fingerprint for model in study.models}) == 3
