"""`harden`: the loop that trains a student on a dataset."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from segaudit.datasets import Dataset
from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError
from segaudit.hardening import VERSION
from segaudit.hardening.boxes import box_loss
from segaudit.hardening.clicks import click_loss
from segaudit.hardening.examples import Example, make_example, shares_by_size
from segaudit.hardening.student import Student, require_plain_decoder
from segaudit.hardening.views import View
from segaudit.models import sharing
from segaudit.models.base import Model
from segaudit.models.record import TrainingRecord, image_digest
from segaudit.models.twoway import TwoWayModel
from segaudit.realism import PUBLISHED, Realism

BOXES, CLICKS = 6, 2
"""Of each step, all on one image."""
RATE, OUTPUT_RATE, CORNER_RATE = 1e-4, 5e-4, 2e-3
WARM_UP = 20
CLICK_WEIGHT = 2.0
SMALL_AREA = 12
"""In image tokens. A step on objects that are all smaller sees every token."""
SHARD = 200
"""The most images in memory at once."""
MOST_STEPS = 10_000_000


def default_steps(images: int) -> int:
    """Ten visits to each image of a small dataset, and two to each of a large one."""
    return max(300, min(10 * images, 2000), 2 * images)


def harden(
    model: Model,
    data: Dataset | Sequence[Sample],
    seed: int = 0,
    *,
    realism: Realism = PUBLISHED,
    steps: int | None = None,
) -> Model:
    """A new model that forgives careless boxes, trained on all of `data`. It has `.save(path)`.

    `model` is left as it was, and the two share one image encoder. Boxes are as wrong as `realism` says.
    Nothing is held out, so judge the result on other images, or use `segaudit harden`, which does.
    """
    base = require_plain_decoder(model)
    _require_whole("seed", seed, 0, 2**63)
    if steps is not None:
        _require_whole("number of steps", steps, 1, MOST_STEPS)
    images = _by_image(data)
    steps = steps or default_steps(len(images))
    rng = np.random.default_rng(seed)
    digests = set(base.record.images) if base.record else set()

    with torch.inference_mode(False), torch.enable_grad(), base.arithmetic():
        trainer = _Trainer(base, realism, steps, rng)
        shards = np.array_split(rng.permutation(len(images)), math.ceil(len(images) / SHARD))
        with _progress(len(images), "Encoding", "image") as encoded, _progress(steps, "Hardening") as trained:
            for shard, turns in zip(shards, np.array_split(np.arange(steps), len(shards)), strict=True):
                examples = []
                for index in np.sort(shard):  # in the dataset's order, so that a volume is unpacked once
                    objects = images[index][:]  # a copy, since a dataset keeps the last image that it read
                    digests.add(image_digest(objects[0].image))
                    examples.append(make_example(base, objects, rng))
                    encoded.update()
                for _, example in zip(turns, _shuffled_for_ever(examples, rng), strict=False):
                    trainer.step(example)
                    trained.update()
        hardened = trainer.finish()

    hardened.name = f"{base.name}-hardened"
    hardened.fingerprint = _digest(
        base.fingerprint, sharing.digest(hardened.network.mask_decoder.state_dict())
    )
    hardened.record = TrainingRecord(
        images=tuple(sorted(digests)),
        base=base.fingerprint,
        preprocessing=base.preprocessing,
        origin=origin(base.fingerprint, data, seed, realism, steps) if isinstance(data, Dataset) else "",
    )
    return hardened


def origin(base: str, data: Dataset, seed: int, realism: Realism, steps: int | None) -> str:
    """A digest of all that decides the weights, given the base's fingerprint."""
    steps = steps or default_steps(len(_by_image(data)))
    return _digest(VERSION, base, data.fingerprints(), int(seed), astuple(realism), int(steps))


class _Trainer:
    """Adam on a student, and a running average of its weights, which is the result."""

    def __init__(self, base: TwoWayModel, realism: Realism, steps: int, rng: np.random.Generator) -> None:
        self.base, self.realism, self.rng = base, realism, rng
        self.student = student = Student(base)
        self.average: list[Tensor] = [tensor.detach().clone() for tensor in student.tensors]
        groups: list[dict[str, Any]] = [
            {"params": [student.corners], "lr": CORNER_RATE},
            {"params": [student.outputs], "lr": OUTPUT_RATE},
            {"params": student.weights, "lr": RATE},
        ]
        self.optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
        self.schedule = torch.optim.lr_scheduler.LambdaLR(
            self.optimiser, lambda done: min((done + 1) / WARM_UP, 1, 0.1 + 2 * (1 - done / steps))
        )

    def step(self, example: Example) -> None:
        rng, student = self.rng, self.student
        shares = shares_by_size([target.area for target in example.targets])
        targets = [example.targets[index] for index in rng.choice(len(shares), BOXES, p=shares)]
        stride = 1 if max(target.area for target in targets) < SMALL_AREA else 2
        view, decoder = View(example, self.base.decoder, stride, rng), student.decoder()
        loss = box_loss(decoder, view, targets, self.realism, rng)
        if "point" in self.base.prompts:
            loss = loss + CLICK_WEIGHT * click_loss(decoder, self.base.decoder, view, targets[:CLICKS], rng)
        loss.backward()
        # At a cliff the gradient is hundreds of times the usual one.
        if not torch.nn.utils.clip_grad_norm_(student.tensors, 1.0).isfinite():
            raise SegauditError(f"Hardening {self.base.name} gave numbers that are not finite.")
        self.optimiser.step()
        self.optimiser.zero_grad()
        share = 1 / (1 + self.schedule.last_epoch / 4)
        for average, tensor in zip(self.average, student.tensors, strict=True):
            average.lerp_(tensor.detach(), share)
        self.schedule.step()

    def finish(self) -> TwoWayModel:
        return self.student.finish(self.average)


def _by_image(data: Dataset | Sequence[Sample]) -> list[Sequence[Sample]]:
    """The objects of each image. A dataset's are read only when they are reached."""
    if isinstance(data, Dataset):
        data.require_objects()
        return list(data.by_image())
    if not isinstance(data, Sequence) or not data or not all(isinstance(item, Sample) for item in data):
        raise SegauditError("Harden on a dataset from load_dataset, or on a list of samples.")
    images: dict[str, list[Sample]] = {}
    for sample in data:
        images.setdefault(image_digest(sample.image), []).append(sample)
    return list(images.values())


def _shuffled_for_ever(examples: list[Example], rng: np.random.Generator) -> Iterator[Example]:
    while True:
        yield from (examples[index] for index in rng.permutation(len(examples)))


def _require_whole(what: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise SegauditError(f"The {what} must be a whole number from {least} to {most:,}, not {value!r}.")


def _progress(total: int, description: str, unit: str = "step") -> tqdm:
    return tqdm(total=total, desc=description, unit=unit, delay=1, leave=False, disable=None)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
