"""The manual's text, so that its examples can be run."""

import re
from pathlib import Path


def page(name):
    return (Path(__file__).parents[2] / f"book/manual/{name}.md").read_text(encoding="utf-8")


def examples(name, heading):
    """The Python blocks in one section of a page."""
    section = page(name).split(f"## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```python\n(.*?)```", section, re.DOTALL)
