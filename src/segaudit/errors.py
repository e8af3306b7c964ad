"""The error for mistakes that a user can put right."""

from collections.abc import Collection
from difflib import get_close_matches


class SegauditError(ValueError):
    """An expected mistake. Its message is one line that names the cause, and the fix where there is one."""


def require_known(what: str, value: object, known: Collection[str]) -> None:
    """Refuse a `value` that is not among `known`, naming the nearest one that is."""
    if not isinstance(value, str) or value not in known:
        nearest = get_close_matches(str(value), list(known), n=1, cutoff=0.5)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise SegauditError(f"Unknown {what} {value!r}.{hint} Known: {', '.join(known)}.")
