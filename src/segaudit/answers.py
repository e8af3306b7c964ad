"""Tell a student whether the answer to an exercise is right."""

from typing import Any

import numpy as np

RIGHT, WRONG, UNANSWERED = "Right.", "Not yet.", "Not answered yet."


def check(answer: Any, expected: Any, hint: str, tolerance: float = 1e-3) -> None:
    """Print a verdict. It never raises, so that a notebook with open exercises still runs to its end.

    `expected` is a number or an array, or a function that says whether an answer is right.
    """
    if answer is ...:
        print(UNANSWERED)
        return
    try:
        if callable(expected):
            is_right = bool(expected(answer))
        else:
            given, wanted = np.asarray(answer, float), np.asarray(expected, float)
            is_right = given.shape == wanted.shape and np.allclose(given, wanted, rtol=0, atol=tolerance)
    except Exception as error:  # the answer is of another type, or is a function with a fault
        print(f"{WRONG} Checking it raised {error!r}. {hint}")
    else:
        print(RIGHT if is_right else f"{WRONG} {hint}")
