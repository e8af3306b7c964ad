"""A study's folder: its manifest, summary and book always tell of one study, and no earlier one is lost."""

import json
import logging
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from segaudit.errors import SegauditError
from segaudit.ledger import withdraw_book
from segaudit.store import Store
from segaudit.study.manifest import NAME, Manifest
from segaudit.study.tasks import digest
from segaudit.writing import write_whole, writing

SUMMARY = "summary.json"
EARLIER = "earlier"

log = logging.getLogger(__name__)


def stored_manifest(out: Path) -> Manifest | None:
    """None if the folder has none, or a damaged one, which a run replaces."""
    try:
        return Manifest.read(out)
    except SegauditError:
        return None


def store_of(out: Path) -> Store:
    """The store of a study's folder, finished or not, or the store that `out` itself is."""
    if stored := stored_manifest(out):
        return stored.store
    for root in (out / "results", out):
        if (root / "format.json").is_file():
            return Store(root)
    raise SegauditError(f"{out} holds no study and no store of results.")


def require_ours(out: Path, store: Store) -> None:
    """Refuse a folder in which a run would replace someone else's files."""
    taken = [name for name in (NAME, SUMMARY) if (out / name).exists()]
    beside_our_store = NAME in taken and (store.root / "format.json").exists()
    if taken and not beside_our_store and stored_manifest(out) is None:
        raise SegauditError(f"{out / taken[0]} would be replaced. Choose another --out.")


def _write_summary(out: Path, summary: dict[str, Any]) -> None:
    text = json.dumps(summary, indent=1, ensure_ascii=False, allow_nan=False)
    write_whole(out / SUMMARY, f"{text}\n".encode())


def begin_run(out: Path, private: bool) -> None:
    """However the run ends, it leaves no earlier pass, and if it is private no earlier public book."""
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
    if private and not ((stored := stored_manifest(out)) and stored.settings.private):
        withdraw_book(out)
    if (out / SUMMARY).exists():
        earlier: dict[str, Any] = {}
        if not private:
            with suppress(ValueError, TypeError):
                earlier = dict(json.loads((out / SUMMARY).read_bytes()))
        _write_summary(out, earlier | {"passed": False, "finished": False})


def record(out: Path, manifest: Manifest, summary: dict[str, Any]) -> None:
    """Make this the folder's study."""
    content = manifest.as_bytes(out)
    if not (out / NAME).exists() or (out / NAME).read_bytes() != content:
        if earlier := stored_manifest(out):
            _keep_earlier(out, earlier, manifest)
        withdraw_book(out)
        write_whole(out / NAME, content)
    _write_summary(out, summary)


def _keep_earlier(out: Path, earlier: Manifest, later: Manifest) -> None:
    """Its rows stay in the store, so its manifest is all that it needs."""
    if earlier.tasks.key.isin(later.tasks.key).all():
        return
    name = digest(sorted(earlier.tasks.key))[:8]
    kept = next((out / EARLIER).glob(f"*-{name}"), None)
    if kept is None:
        kept = out / EARLIER / f"{date.fromtimestamp((out / NAME).stat().st_mtime)}-{name}"
    write_whole(kept / NAME, earlier.as_bytes(kept))
    log.warning("This folder's earlier study is kept in %s. `segaudit book` builds it from there.", kept)
