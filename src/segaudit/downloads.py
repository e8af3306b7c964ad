"""Wait for a busy server, so that one refusal does not end a download."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar
from urllib.error import HTTPError

log = logging.getLogger(__name__)
T = TypeVar("T")

WAITS_S = (1, 4, 15, 40, 60)
"""The pause before each further attempt, unless the server names one."""
LONGEST_WAIT_S = 300
_BUSY = (408, 429, 500, 502, 503, 504)


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]


def answer_behind(error: BaseException | None) -> Answer | None:
    """The HTTP answer that caused an error of urllib's or of Hugging Face's client, if there was one."""
    if isinstance(error, HTTPError):
        return Answer(error.code, {name.lower(): value for name, value in error.headers.items()})
    if (response := getattr(error, "response", None)) is not None:
        return Answer(response.status_code, response.headers)
    return answer_behind(error.__cause__) if error else None


def patiently(download: Callable[[], T]) -> T:
    """Call `download`, and again after a pause while its server is busy. Other errors are raised at once."""
    for usual_wait in WAITS_S:
        try:
            return download()
        except Exception as error:
            answer = answer_behind(error)
            if answer is None or answer.status not in _BUSY:
                raise
            asked = answer.headers.get("retry-after", "")
            wait = int(asked) if asked.isdecimal() else usual_wait
            if wait > LONGEST_WAIT_S:
                raise
            log.warning(f"The server is busy (HTTP {answer.status}). Trying again in {wait} s.")
        time.sleep(wait)
    return download()
