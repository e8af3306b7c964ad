"""Only what segaudit wrote is replaced or deleted."""

import hashlib
import os

import pytest

from segaudit import ledger
from segaudit.ledger import Ledger, withdraw_book


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".segaudit")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def test_withdrawing_leaves_the_users_files(tmp_path):
    theirs = {".git/HEAD": b"ref", "CNAME": b"example.org", "images/logo.png": b"logo"}
    put(tmp_path, theirs)
    for name in ("index.html", "images/a.svg", "deep/er/b.csv"):
        Ledger(tmp_path).write(name, b"ours")
    Ledger(tmp_path).write("index.html", b"ours again")
    assert Ledger(tmp_path).foreign(["index.html", "CNAME", "absent"]) == ["CNAME"]
    Ledger(tmp_path).withdraw()
    assert contents(tmp_path) == theirs and not (tmp_path / "deep").exists()


def test_edited_files_and_files_in_the_way_are_set_aside_each_time(tmp_path):
    folder = tmp_path / "executed"
    for edit in (b"first", b"second"):
        Ledger(folder).write("index.ipynb", b"ours")
        put(folder, {"index.ipynb": edit, ".ipynb_checkpoints/index-checkpoint.ipynb": b"copy"})
        withdraw_book(tmp_path)
    put(folder, {"new.ipynb": b"theirs"})
    Ledger(folder).write("new.ipynb", b"ours")
    assert contents(folder) == {"new.ipynb": b"ours"}
    kept = contents(tmp_path / "executed-set-aside")
    assert [kept[name] for name in ("1/index.ipynb", "2/index.ipynb", "1/new.ipynb")] == [
        b"first",
        b"second",
        b"theirs",
    ]


def test_a_write_that_was_killed_is_withdrawn(tmp_path, monkeypatch):
    def killed(path, content):
        put(path.parent, {f".{'a' * 32}.partial": content})
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ledger, "write_whole", killed)
        Ledger(tmp_path).write("images/scan.jpeg", b"scan")
    Ledger(tmp_path).withdraw()
    assert not contents(tmp_path)


def test_a_record_reaches_nothing_outside_its_folder(tmp_path):
    put(tmp_path, {"thesis.tex": b"mine"})
    names = ("../thesis.tex", tmp_path / "thesis.tex", "up/thesis.tex", "..", ".")
    record = "".join(f"{hashlib.sha256(b'mine').hexdigest()}  {name}\n" for name in names)
    put(tmp_path, {"html/.segaudit": record.encode()})
    (tmp_path / "html/up").symlink_to(tmp_path)
    withdraw_book(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["html", "thesis.tex"]


def test_a_book_with_an_empty_mark_is_withdrawn_and_the_users_files_stay(tmp_path):
    page, notebook = b'<script src="sphinx-book-theme.js">', b'{"papermill": {}, "source": "import segaudit"}'
    theirs = {
        "html/.git/HEAD": b"ref",
        "html/CNAME": b"example.org",
        "html/claims.html": b"my own claims",
        "html/manual/notes.html": page,
        "html/_static/logo.png": b"logo",
        "executed/index.ipynb": b"{}",
        "executed/mine.ipynb": notebook,
        ".book/draft.md": b"draft",
    }
    released = {"html/.segaudit": b"", "html/index.html": page, "html/manual/api.html": page}
    put(tmp_path, theirs | released | {"html/searchindex.js": b"names", "executed/primary.ipynb": notebook})
    for _ in range(2):
        withdraw_book(tmp_path)
        assert contents(tmp_path) == theirs | {"executed-set-aside/1/primary.ipynb": notebook}


@pytest.mark.parametrize(("saved", "marked", "is_kept"), [(1, 30, False), (10, 5, True), (900, 901, True)])
def test_an_unrecorded_notebook_is_deleted_only_if_it_was_never_saved_again(tmp_path, saved, marked, is_kept):
    """The times are seconds after its last cell ran. The last case is a copy of the folder."""
    notebook = b'{"papermill": {"end_time": "2001-09-09T01:46:40+00:00"}, "source": "import segaudit"}'
    put(tmp_path, {"html/.segaudit": b"", "executed/index.ipynb": notebook})
    for name, seconds in (("executed/index.ipynb", saved), ("html/.segaudit", marked)):
        os.utime(tmp_path / name, (1e9 + seconds, 1e9 + seconds))
    withdraw_book(tmp_path)
    assert list(contents(tmp_path)) == (["executed-set-aside/1/index.ipynb"] if is_kept else [])


def test_a_folder_with_no_book_is_left_untouched(tmp_path):
    withdraw_book(tmp_path / "absent")
    put(tmp_path, {"html/index.html": b"mine"})
    withdraw_book(tmp_path)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["html", "index.html"]
