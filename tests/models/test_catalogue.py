"""Names, Hugging Face ids and Python files. The hub here is a small server on loopback."""

import hashlib
import json
import os
import re
import sys
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from subprocess import PIPE, Popen
from urllib.parse import unquote

import numpy as np
import pytest
import shrunken
import torch
from manual import examples, page
from safetensors.torch import save
from stand_in import ellipse

import segaudit as sa
from segaudit.models import families, hub
from segaudit.models.catalogue import ModelSpec, catalogue_table, resolve_model
from segaudit.models.entries import CATALOGUE, FAMILIES, Entry


@pytest.fixture(autouse=True)
def weights(tmp_path, monkeypatch):
    monkeypatch.setenv("SEGAUDIT_WEIGHTS", str(tmp_path / "weights"))
    return tmp_path / "weights"


@contextmanager
def serving(files):
    """Serve `files`, by "revision/name", as lab/tuned and SAM ViT-H's repository, and know no lab/absent.

    Everything else is refused, and every first request is answered with "too many requests".
    """
    asked = set()

    def answer(path):
        listing = re.fullmatch("/api/models/lab/tuned/revision/(.+)", path)
        if listing:
            names = [name.split("/", 1)[1] for name in files if name.startswith(f"{listing[1]}/")]
            return 200, json.dumps(
                {"id": "lab/tuned", "siblings": [{"rfilename": n} for n in names]}
            ).encode()
        file = re.fullmatch("/(?:lab/tuned|facebook/sam-vit-huge)/resolve/(.+)", path)
        if file and file[1] in files:
            return 200, files[file[1]]
        return 404 if "lab/" in path else 403, b""

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            path = unquote(self.path.split("?")[0])
            status, body = answer(path) if path in asked else (429, b"")
            asked.add(path)
            revision = path.partition("/resolve/")[2].split("/")[0]
            self.send_response(status)
            self.send_header("Retry-After", "0")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("X-Repo-Commit", revision.encode().hex().ljust(40, "0")[:40])
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *arguments): ...

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def start_resolver(endpoint, home):
    """A process that answers each spec with a line. The hub's client reads its settings only on import."""
    code = (
        "import sys; from segaudit.models.catalogue import *\n"
        "for spec in sys.stdin:\n"
        "    try: found = resolve_model(spec); print(found.name, found.fingerprint, 'torch' in sys.modules)\n"
        "    except SegauditError as error: print(error)"
    )
    env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    env |= {"HF_ENDPOINT": endpoint, "HF_HOME": str(home), "no_proxy": "127.0.0.1"}
    return Popen([sys.executable, "-uc", code], env=env, stdin=PIPE, stdout=PIPE, text=True)


def test_hub_ids_online_then_offline(tmp_path, weights):
    (weights / "sam-vit-l").mkdir(parents=True)
    (weights / "sam-vit-l/model.safetensors").write_bytes(b"never opened")
    state = shrunken.state("sam", 64)
    files = {"main/README.md": b"", "main/best.safetensors": save(state)}
    files["v2/run 1/best.safetensors"] = save({key: tensor + 1 for key, tensor in state.items()})
    files[f"{CATALOGUE['sam-vit-h'].revision}/model.safetensors"] = b"never opened either"

    def ask(spec):
        print(spec, file=resolver.stdin, flush=True)
        return resolver.stdout.readline()

    with ExitStack() as online, start_resolver(online.enter_context(serving(files)), tmp_path) as resolver:
        name, fingerprint, imported_torch = ask("SAM-ViT-L").split()
        assert (name, imported_torch) == ("sam-vit-l", "False")
        assert fingerprint in ask("facebook/sam-vit-large")
        assert ask("sam-vit-h").startswith("sam-vit-h ")
        refused = ask("stt-b")
        assert "refused (HTTP 403)" in refused and str(weights / "stt-b") in refused
        assert "lab/absent from Hugging Face: it was not found" in ask("lab/absent")
        tuned = ask("lab/tuned")
        assert tuned.startswith("tuned ")
        assert ask("lab/tuned/best.safetensors") == tuned.replace("tuned", "best")
        link = "https://huggingface.co/lab/tuned"
        assert ask(f"{link}/resolve/main/best.safetensors?download=true") == tuned.replace("tuned", "best")
        other = ask(f"{link}/tree/v2/run%201")
        assert other.startswith("run 1 ") and other.split()[2] != tuned.split()[1]

        online.close()
        assert ask(f"{link}/tree/v2/run%201") == other
        assert ask("lab/tuned") == tuned
        assert "cannot be reached" in ask("sam-vit-b") and "cannot be reached" in ask("lab/absent")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lab/net", ("lab/net", "", "main", "model")),
        ("https://huggingface.co/lab/net/", ("lab/net", "", "main", "model")),
        ("https://huggingface.co/lab/net/tree/main", ("lab/net", "", "main", "model")),
        ("huggingface.co/lab/net/blob/v1.0/a/b.pth", ("lab/net", "a/b.pth", "v1.0", "model")),
        ("https://hf.co/lab/net/resolve/refs%2Fpr%2F3/b.pth", ("lab/net", "b.pth", "refs/pr/3", "model")),
        ("lab/net/resolve/main/b.pth?download=true", ("lab/net", "b.pth", "main", "model")),
        ("lab/net@v2/b.pth", ("lab/net", "b.pth", "v2", "model")),
        ("https://huggingface.co/spaces/lab/demo/resolve/main/b.pt", ("lab/demo", "b.pt", "main", "space")),
    ],
)
def test_a_pasted_link(text, expected):
    assert hub.address(text) == expected
    assert hub.address(str(hub.address(text))) == expected


def test_a_link_to_another_revision_is_not_the_catalogues_model():
    entry, link = (
        CATALOGUE["sam-vit-b"],
        "https://huggingface.co/facebook/sam-vit-base/blob/{}/model.safetensors",
    )
    held = [hub.address(link.format(revision)).holds(entry) for revision in ("main", entry.revision, "old")]
    assert held == [True, True, False]


def test_weights_that_have_been_run_are_pinned():
    run = [entry for entry in CATALOGUE.values() if entry.verified == "real weights"]
    assert len(run) >= 7 and all(re.fullmatch("[0-9a-f]{40}", entry.revision) for entry in run)


def test_a_familys_version_renews_that_family_alone(monkeypatch):
    def fingerprints():
        kinds = [("sam", "sam"), ("sam", "medsam"), ("medsam", "medsam"), ("sam2", "sam2")]
        specs = [ModelSpec("net", family, (), "digest", (), True, (way,), "") for family, way in kinds]
        return [spec.fingerprint for spec in specs]

    for name in ("sam", "sam2", "medsam"):
        monkeypatch.setitem(FAMILIES, name, replace(FAMILIES[name], version=1))
    before = fingerprints()
    assert before[0] == hashlib.sha256(b"digest   sam sam float32").hexdigest()[:16], (
        "as stored results have it"
    )
    monkeypatch.setitem(FAMILIES, "medsam", replace(FAMILIES["medsam"], version=2))
    assert [old == new for old, new in zip(before, fingerprints(), strict=True)] == [True, False, False, True]


def test_weights_from_an_address(weights, monkeypatch):
    with serving({"main/net.pth": b"tensors"}) as endpoint:
        for name in ("net", "gone"):
            entry = Entry("sam", "net.pth", "MIT", "", url=f"{endpoint}/lab/tuned/resolve/main/{name}.pth")
            monkeypatch.setitem(CATALOGUE, name, entry)
        assert resolve_model("net").files[0].read_bytes() == b"tensors"
        with pytest.raises(sa.SegauditError, match=r"Cannot download gone.*404"):
            resolve_model("gone")
    assert not list((weights / "gone").iterdir())


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        ("sam-vitb", {}, "Did you mean 'sam-vit-b'"),
        ("tuned.pth", {}, "No such model file or folder: tuned.pth"),
        ("runs/tuned.pth", {}, "No such model file"),
        ("./runs/tuned", {}, "No such model file"),
        ("models/mine/model.py", {}, "No such model file"),
        ("https://example.org/tuned.pth", {}, "Download it, and give its path"),
        ("", {}, "A model is a catalogue name"),
        (None, {}, "A model is a catalogue name"),
        ("sam-vit-b", {"precision": "fp16"}, "Unknown precision"),
        ("medsam", {}, "by hand. Get medsam_vit_b.pth from https://github.com/bowang-lab/MedSAM and save it"),
    ],
)
def test_expected_mistakes(spec, settings, message):
    with pytest.raises(sa.SegauditError, match=message):
        resolve_model(spec, **settings)


def test_a_missing_package_gives_its_install_line(monkeypatch):
    monkeypatch.setitem(
        FAMILIES, "sam", replace(FAMILIES["sam"], package="torch absent_", install="pip install it")
    )
    with pytest.raises(sa.SegauditError, match="pip install it"):
        resolve_model("sam-vit-b")


def test_the_manual_lists_the_catalogue():
    for row in catalogue_table():
        (line,) = (
            line for line in page("models").splitlines() if line[:1] == "|" and f"`{row['name']}`" in line
        )
        assert all(f"| {row[column]} |" in line for column in ("prompts", "licence", "verified")), row


def test_the_manuals_python_file(tmp_path):
    (tmp_path / "bright.py").write_text(*examples("models", "A model in a Python file"))
    spec, sample = resolve_model(tmp_path / "bright.py"), ellipse()
    assert (spec.name, spec.prompts, spec.differentiable) == ("bright", ("box",), False)
    assert sa.score_boxes(spec.load("cpu"), sample, [sample.tight_box]) == [1]


def test_a_python_files_fingerprint_covers_what_it_loads(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    path = tmp_path / "mine.py"
    text = f"""
import torch, segaudit, my_neighbour
network = torch.nn.Linear(1, 1, bias=False).to(device)
network.load_state_dict(torch.load({str(tmp_path / "net.pth")!r}))
depends_on = ["table.txt"]
model = segaudit.wrap(print)
"""
    changes = [
        lambda n: path.write_text(f"{text}# {n}"),
        lambda n: (tmp_path / "my_neighbour.py").write_text(f"LEVEL = {n}"),
        lambda n: (tmp_path / "table.txt").write_text(str(n)),
        lambda n: torch.save({"weight": torch.full((1, 1), float(n))}, tmp_path / "net.pth"),
    ]
    for change in changes:
        change(0)
    seen = [resolve_model(path).fingerprint]
    assert resolve_model(path).fingerprint == seen[0]
    for change in changes:
        change(1)
        seen.append(resolve_model(path).fingerprint)
    assert len(set(seen)) == 5


@pytest.mark.parametrize(
    ("text", "message"), [("model = 1", "must define `model`"), ("\n1 / 0", "line 2: Zero")]
)
def test_a_faulty_python_file(text, message, tmp_path):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(sa.SegauditError, match=message):
        resolve_model(tmp_path / "mine.py")


def test_one_file_and_one_entry_add_a_model(tmp_path, weights, monkeypatch):
    module, entry = examples("models", "Add a model to the catalogue")
    (tmp_path / "grey.py").write_text(module)
    monkeypatch.setattr(families, "__path__", [*families.__path__, str(tmp_path)])
    monkeypatch.setitem(CATALOGUE, *eval(entry).popitem())
    (weights / "grey-sam").mkdir(parents=True)
    torch.save(shrunken.state("sam", 64), weights / "grey-sam/grey_sam.pth")

    model, plain, image = (
        sa.load_model("grey-sam", device="cpu"),
        shrunken.model("sam", 64),
        shrunken.scene(48, 60),
    )
    grey, box = np.dstack([image.sum(axis=2) // 3] * 3).astype(np.uint8), [[10, 8, 50, 40]]
    assert np.array_equal(model.predict(image, box)[0], plain.predict(grey, box)[0])
    assert not np.array_equal(model.predict(image, box)[0], plain.predict(image, box)[0])
    assert catalogue_table()[-1]["weights"] == "https://huggingface.co/your-lab/grey-sam"
