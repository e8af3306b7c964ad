"""The contract that every layout meets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from segaudit.datasets.entries import Listing
from segaudit.datasets.files import Folder
from segaudit.datasets.options import DataOptions


@dataclass(frozen=True)
class Layout:
    """One way to lay out images and their objects on disk."""

    name: str
    recognise: Callable[[Folder], object]
    """Whether a folder, or a file, is laid out so. It is quick, and leaves complaints to `listing`."""
    listing: Callable[[Folder, DataOptions], Listing]
    """An entry for each image, named by its path with no extension, and what is left out."""
    settings: dict[str, Any] = field(default_factory=dict)
    """What holds unless the user sets otherwise."""
    takes: tuple[str, ...] = ()
    """Which of `LAYOUT_SETTINGS` the listing uses. If not `split`, then a split is a subfolder."""
    group: tuple[str, str] | None = None
    """A pattern that finds the group in a name, and what a group then is. By default, see `groups`."""
    label: str | None = None
    """A pattern that finds the class in a name."""
    full_names: bool = False
    """Whether ids keep their folders even where the stems differ."""
    is_original: Callable[[Folder], object] | None = None
    """For a public dataset: whether these are its files, and not someone's own in the same folders."""


LAYOUT_SETTINGS = ("images", "mask_folder", "field", "crowds")
"""Settings that mean something to some layouts only."""
