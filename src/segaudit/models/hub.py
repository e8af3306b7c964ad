"""Fetch weights from Hugging Face, or from the makers' address."""

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeVar

from segaudit.downloads import answer_behind, patiently
from segaudit.errors import SegauditError
from segaudit.models import sources
from segaudit.models.entries import Entry

T = TypeVar("T")
_TIMEOUT_S = 30
_LINK = re.compile(r"\w+://|(huggingface|hf)\.co/")
_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[^/]+)?(?P<inside>/.+)?")
_ROUTES = ("/resolve/", "/blob/", "/tree/")


class Address(NamedTuple):
    """A repository on Hugging Face, or a file or folder in one."""

    repository: str
    path: str = ""
    revision: str = "main"
    kind: str = "model"

    def __str__(self) -> str:
        prefix = "" if self.kind == "model" else f"hf://{self.kind}s/"
        revision = "" if self.revision == "main" else f"@{self.revision}"
        return f"{prefix}{self.repository}{revision}/{self.path}".rstrip("/")

    @property
    def is_file(self) -> bool:
        return self.path.endswith((*sources.SUFFIXES, ".index.json"))

    @property
    def name(self) -> str:
        whole = PurePosixPath(self.repository, self.path)
        if whole.name in sources.STANDARD:
            return whole.parent.name
        return whole.stem if self.is_file else whole.name

    def holds(self, entry: Entry) -> bool:
        return (
            (self.kind, self.repository) == ("model", entry.repository)
            and self.path in ("", entry.file)
            and self.revision in ("main", entry.revision)
        )


def address(text: str) -> Address | None:
    """Read a link, or `owner/repository[@revision][/file]`. None for what is more likely a mistyped path."""
    from huggingface_hub import constants, errors, parse_hf_uri

    if not _LINK.match(text):
        parts = _ID.fullmatch(text.rstrip("/"))
        if parts is None or text.endswith((".py", ".onnx")):
            return None
        if (parts["inside"] or "").startswith(_ROUTES):
            text = f"https://huggingface.co/{text}"
        elif text.endswith(sources.SUFFIXES) == bool(parts["inside"]):
            text = f"hf://{parts[0]}"
        else:
            return None
    try:
        uri = parse_hf_uri(text, constants.ENDPOINT)
    except errors.HfUriError as error:
        raise SegauditError(
            f"{text} is not a repository, folder or file on Hugging Face. Download it, and give its path."
        ) from error
    if uri.path_in_repo.endswith((".py", ".onnx")):
        raise SegauditError(f"{text} is not a checkpoint. Download its folder, and give that path.")
    return Address(uri.id, uri.path_in_repo.strip("/"), uri.revision or "main", uri.type)


def files_at(place: Address) -> list[Path]:
    """Download a checkpoint, with its shards and configuration. Offline, use the copy in the cache."""
    folder = PurePosixPath(place.path).parent if place.is_file else PurePosixPath(place.path)
    advice = f"Nor is there a file or folder {place}."

    def fetch(name: str) -> Path:
        return _explained(place, advice, lambda: _download(place._replace(path=str(folder / name))))

    if place.is_file:
        name = PurePosixPath(place.path).name
    else:
        listed = map(PurePosixPath, _explained(place, advice, lambda: _listing(place)))
        names = [file.name for file in listed if file.parent == folder]
        name = sources.choose(names, place)
        if sources.CONFIG in names:
            fetch(sources.CONFIG)
    path = fetch(name)
    for companion in sources.companions(path):
        fetch(companion)
    return sources.local_files(path)


def entry_file(name: str, entry: Entry) -> Path:
    """A catalogue model's weights: the user's own copy, else the cache's, else a download."""
    folder = Path(os.environ.get("SEGAUDIT_WEIGHTS") or "~/.cache/segaudit/weights").expanduser()
    path = folder / name / entry.file
    advice = f"Get {entry.file} from {entry.source} and save it as {path}."
    if path.is_file():
        return path
    if entry.repository:
        place = Address(entry.repository, entry.file, entry.revision)
        return _explained(place, advice, lambda: _download(place, update=False))
    if not entry.url:
        raise SegauditError(f"The weights of {name} must be downloaded by hand. {advice}")
    from torch.hub import download_url_to_file

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        patiently(lambda: download_url_to_file(entry.url, str(path)))
    except OSError as error:
        raise SegauditError(f"Cannot download {name}: {error}. {advice}") from error
    return path


def _explained(place: Address, advice: str, request: Callable[[], T]) -> T:
    """Make a request of the hub, and say in one line why it failed."""
    try:
        return patiently(request)
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the disk's
        status = answer.status if (answer := answer_behind(error)) else None
        if status in (401, 403):
            cause = f"access is refused (HTTP {status}); if it exists, it may need `hf auth login`"
        elif status:
            cause = "it was not found" if status == 404 else f"the server answered HTTP {status}"
        elif isinstance(error, OSError) and error.strerror:
            cause = error.strerror
        else:
            cause = "it is not in the cache, and the hub cannot be reached"
        raise SegauditError(f"Cannot get {place} from Hugging Face: {cause}. {advice}") from error


def _download(place: Address, *, update: bool = True) -> Path:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    repository, file, revision, kind = place
    cached = try_to_load_from_cache(repository, file, revision=revision, repo_type=kind)
    if not isinstance(cached, str):
        # With no network this fails at once, where the download would retry for half a minute.
        url = hf_hub_url(repository, file, revision=revision, repo_type=kind)
        get_hf_file_metadata(url, timeout=_TIMEOUT_S)
    elif not update:
        return Path(cached)
    return Path(hf_hub_download(repository, file, revision=revision, repo_type=kind))


def _listing(place: Address) -> list[str]:
    """The files of a repository's revision, or those of them in the cache if the hub does not answer."""
    from huggingface_hub import constants, repo_info, scan_cache_dir

    repository, _, revision, kind = place
    try:
        found: Any = repo_info(repository, revision=revision, repo_type=kind, timeout=_TIMEOUT_S)
        return [file.rfilename for file in found.siblings or []]
    except Exception:
        repositories = scan_cache_dir().repos if Path(constants.HF_HUB_CACHE).is_dir() else frozenset()
        for cached in repositories:
            for copy in cached.revisions:
                if cached.repo_id == repository and revision in (*copy.refs, copy.commit_hash):
                    return [file.file_path.relative_to(copy.snapshot_path).as_posix() for file in copy.files]
        raise
