"""Find a model's files: in a folder, on Hugging Face, or at the makers' address."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from segaudit.errors import SegauditError
from segaudit.models.entries import Entry

SUFFIXES = (".safetensors", ".pth", ".pt", ".ckpt", ".bin")
_TIMEOUT_S = 30
_STANDARD = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


def digest(files: Iterable[Path]) -> str:
    """A hash of the files' content. Names and dates play no part."""
    total = hashlib.sha256()
    for file in files:
        try:
            with file.open("rb") as stream:
                total.update(hashlib.file_digest(stream, "sha256").digest())
        except OSError as error:
            raise SegauditError(f"Cannot read {file}: {error.strerror}.") from error
    return total.hexdigest()


def _choose(names: list[str], where: object) -> str:
    """The file that holds the weights, or lists their shards, among those of a folder or a repository."""
    found = [name for name in _STANDARD if name in names][:1] or [n for n in names if n.endswith(SUFFIXES)]
    if not found:
        raise SegauditError(f"{where} holds no weights: no file in it ends in {', '.join(SUFFIXES)}.")
    if len(found) > 1:
        raise SegauditError(f"{where} holds {len(found)} checkpoints. Name one, such as {where}/{found[0]}.")
    return found[0]


def _shards(index: Path) -> list[str]:
    try:
        return sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    except (ValueError, KeyError) as error:
        raise SegauditError(f"{index} is not an index of a checkpoint's shards.") from error


def local_files(path: Path) -> list[Path]:
    """The weights at a path, which may be a folder as `save_pretrained` leaves it."""
    if path.is_dir():
        path /= _choose(sorted(file.name for file in path.glob("[!.]*")), path)
    return [path.parent / name for name in _shards(path)] if path.name.endswith(".index.json") else [path]


def stated_side(weights: Path) -> int | None:
    """The input size in a transformers config beside the weights. SAM 2's shapes do not show it."""
    try:
        return json.loads(weights.with_name("config.json").read_bytes())["prompt_encoder_config"][
            "image_size"
        ]
    except (OSError, ValueError, KeyError, TypeError):
        return None


@contextmanager
def _hub_errors(repository: str, advice: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the disk's
        answer = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
        status = answer.response.status_code if isinstance(answer, errors.HfHubHTTPError) else None
        if status in (401, 403):
            cause = f"access is refused (HTTP {status}); if it exists, it may need `hf auth login`"
        elif status:
            cause = "it was not found" if status == 404 else f"the server answered HTTP {status}"
        elif isinstance(error, OSError) and error.strerror:
            cause = error.strerror
        else:
            cause = "it is not in the cache, and the hub cannot be reached"
        raise SegauditError(f"Cannot get {repository} from Hugging Face: {cause}. {advice}") from error


def _download(repository: str, file: str, *, update: bool = True) -> Path:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, file)
    if not isinstance(cached, str):
        # With no network this fails at once, where the download would retry for half a minute.
        get_hf_file_metadata(hf_hub_url(repository, file), timeout=_TIMEOUT_S)
    elif not update:
        return Path(cached)
    return Path(hf_hub_download(repository, file))


def hub_files(spec: str) -> list[Path]:
    """Download `owner/repository` or `owner/repository/file`. Offline, use the copy in the cache."""
    owner, name, *inside = spec.split("/")
    repository, advice = f"{owner}/{name}", f"Nor is there a file or folder {spec}."
    with _hub_errors(repository, advice):
        listed = [] if inside else _listing(repository)
    file = "/".join(inside) or _choose(listed, repository)
    with _hub_errors(repository, advice):
        path = _download(repository, file)
        if "config.json" in listed:
            _download(repository, "config.json")
        if file.endswith(".index.json"):
            for shard in _shards(path):
                _download(repository, file.removesuffix(path.name) + shard)
    return local_files(path)


def _listing(repository: str) -> list[str]:
    from huggingface_hub import constants, model_info, scan_cache_dir

    try:
        return [file.rfilename for file in model_info(repository, timeout=_TIMEOUT_S).siblings or []]
    except Exception:
        repositories = scan_cache_dir().repos if Path(constants.HF_HUB_CACHE).is_dir() else frozenset()
        cached = [r for r in repositories if r.repo_id == repository and "main" in r.refs]
        if not cached:
            raise
        main = cached[0].refs["main"]
        return [file.file_path.relative_to(main.snapshot_path).as_posix() for file in main.files]


def entry_file(name: str, entry: Entry) -> Path:
    """A catalogue model's weights: the user's own copy, else the cache's, else a download."""
    folder = Path(os.environ.get("SEGAUDIT_WEIGHTS") or "~/.cache/segaudit/weights").expanduser()
    path = folder / name / entry.file
    advice = f"Get {entry.file} from {entry.source} and save it as {path}."
    if path.is_file():
        return path
    if entry.repository:
        with _hub_errors(entry.repository, advice):
            return _download(entry.repository, entry.file, update=False)
    if not entry.url:
        raise SegauditError(f"The weights of {name} must be downloaded by hand. {advice}")
    from torch.hub import download_url_to_file

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        download_url_to_file(entry.url, str(path))
    except OSError as error:
        raise SegauditError(f"Cannot download {name}: {error}. {advice}") from error
    return path
