import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segaudit import store as module
from segaudit.errors import SegauditError
from segaudit.store import Store


def rows(*keys):
    return [{"key": key, "row": n, "iou": n / 4, "box": [1.5, 2, 3, n]} for key in keys for n in range(2)]


def filled(root, *parts):
    store = Store(root)
    store.create()
    for keys in parts:
        store.write("attack", rows(*keys))
    return store


def files(root):
    return sorted((root / "attack").iterdir())


@given(st.lists(st.sets(st.sampled_from("abcdef"), min_size=1) | st.none(), min_size=1, max_size=6))
def test_any_writes_and_merges_leave_each_key_once(tmp_path_factory, steps):
    root, written = tmp_path_factory.mktemp("store"), set()
    stores = filled(root), Store(root)
    for n, keys in enumerate(steps):
        if keys is None:
            stores[n % 2].merge("attack")
        else:
            stores[n % 2].write("attack", rows(*sorted(keys)))
            written |= keys
        assert stores[0].missing("attack", "abcdef") == set("abcdef") - written
    assert sorted(stores[1].read("attack", "abcdef").key) == sorted(2 * list(written))


def test_pandas_opens_a_table_before_and_after_it_is_merged(tmp_path):
    store = filled(tmp_path, "ab", "c", "d")
    assert len(pd.read_parquet(tmp_path / "attack")) == 8
    store.merge("attack")
    (merged,) = files(tmp_path)
    table = pd.read_parquet(tmp_path / "attack").sort_values(["key", "row"])
    assert list(table.key) == list("aabbccdd") and list(table.box.iloc[1]) == [1.5, 2, 3, 1]
    store.merge("attack")
    assert files(tmp_path) == [merged]


def test_files_are_merged_as_they_come_but_large_ones_are_never_rewritten(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "MERGE_AT_FILES", 4)
    store = filled(tmp_path, [f"big-{n * 7919}" for n in range(2000)])
    (large,) = files(tmp_path)
    monkeypatch.setattr(module, "MERGE_UNDER_BYTES", large.stat().st_size)
    for key in "abcdefghij":
        store.write("attack", rows(key))
        assert large in files(tmp_path) and len(files(tmp_path)) <= 5
    assert len(store.read("attack", "abcdefghij")) == 20


@pytest.mark.parametrize("deleted", range(3))
def test_a_merge_cut_short_loses_and_repeats_nothing(tmp_path, monkeypatch, deleted):
    store, unlink, left = filled(tmp_path, "a", "b", "c"), Path.unlink, iter(range(deleted))

    def dying(path, **options):
        if path.suffix == ".parquet" and next(left, None) is None:
            raise KeyboardInterrupt
        unlink(path, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "unlink", dying)
        store.merge("attack")
    (tmp_path / "attack" / ".0123.partial").write_bytes(b"PAR1 half a file")
    assert sorted(Store(tmp_path).read("attack", "abc").key) == list("aabbcc")
    Store(tmp_path).merge("attack")
    assert len(files(tmp_path)) == 1 and len(pd.read_parquet(tmp_path / "attack")) == 6


@pytest.mark.parametrize(
    "harm", [lambda b: b"", lambda b: b[:-9], lambda b: b[:40] + bytes([b[40] ^ 1]) + b[41:]]
)
def test_a_damaged_file_is_named_and_set_aside(tmp_path, caplog, harm):
    filled(tmp_path, "a")
    (victim,) = files(tmp_path)
    filled(tmp_path, "b")
    victim.write_bytes(harm(victim.read_bytes()))
    assert Store(tmp_path).missing("attack", "ab") == {"a"}
    assert str(victim) in caplog.text
    assert not victim.exists() and (tmp_path / "damaged" / f"attack-{victim.name}").exists()


def test_other_peoples_files_are_left_alone(tmp_path):
    store = filled(tmp_path, "a", "b")
    (own := tmp_path / "attack" / "notes.parquet").write_text("mine")
    store.merge("attack")
    assert own.read_text() == "mine" and not store.missing("attack", "ab")


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "format.json").write_text(json.dumps({"format": module.FORMAT + 1}))
    with pytest.raises(SegauditError, match=r"format 2, and this segaudit reads format 1.*upgrade"):
        Store(tmp_path)


def test_reading_a_committed_store_writes_nothing(tmp_path):
    shutil.rmtree(filled(tmp_path, "a").scratch)
    before = set(tmp_path.rglob("*"))
    assert len(Store(tmp_path).read("attack", "a")) == 2
    assert set(tmp_path.rglob("*")) == before
