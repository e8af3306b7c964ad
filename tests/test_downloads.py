"""A busy server is waited for."""

from urllib.error import HTTPError, URLError

import numpy as np
import pytest
from PIL import Image

import segaudit as sa
from segaudit import downloads


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(downloads.time, "sleep", slept.append)
    return slept


def answer(status, retry_after=None):
    return HTTPError("address", status, "", {"Retry-After": retry_after} if retry_after else {}, None)


def failing(*errors):
    pending = list(errors)

    def download():
        if pending:
            raise pending.pop(0)
        return "file"

    return download


def test_the_server_chooses_the_wait_if_it_names_one(waits):
    assert downloads.patiently(failing(answer(429, "7"), answer(503), answer(429, "soon"))) == "file"
    assert waits == [7, 4, 15]


@pytest.mark.parametrize("error", [answer(404), answer(403), answer(429, "86400"), URLError("no route")])
def test_what_waiting_cannot_mend_fails_at_once(error, waits):
    with pytest.raises(type(error)):
        downloads.patiently(failing(error))
    assert not waits


def test_patience_ends(waits):
    with pytest.raises(HTTPError):
        downloads.patiently(failing(*[answer(429)] * 6))
    assert sum(waits) == 120


def test_a_dataset_arrives_after_a_refusal(tmp_path, monkeypatch, waits):
    from torchvision.datasets import oxford_iiit_pet

    refuse_once, root = failing(answer(429)), tmp_path / "oxford-iiit-pet.partial/oxford-iiit-pet"

    def fetch(url, download_root, md5):
        refuse_once()
        for folder in ("images", "annotations/trimaps"):
            (root / folder).mkdir(parents=True, exist_ok=True)
        for split in ("test", "trainval"):
            (root / f"annotations/{split}.txt").write_text("pug_1 1 2 1\n")
        Image.new("RGB", (8, 8)).save(root / "images/pug_1.jpg")
        Image.fromarray(2 - np.eye(8, dtype=np.uint8)).save(root / "annotations/trimaps/pug_1.png")

    monkeypatch.setenv("SEGAUDIT_DATA", str(tmp_path))
    monkeypatch.setattr(oxford_iiit_pet, "download_and_extract_archive", fetch)
    assert (sa.load_dataset("oxford-iiit-pet").ids, waits) == (["pug_1"], [1])
