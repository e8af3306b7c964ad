"""Someone else's claim on a page: our verdict, their words and source, and a link to the evidence."""

from collections.abc import Mapping
from html import escape
from typing import Any

from segaudit.report.render import Shown

NOT_TESTED = "not tested"
_TONES = {"held": "better", "failed": "worse"}


def claim_box(
    name: str, title: str, verdict: str, source: Mapping[str, Any], theirs: str, link: str
) -> Shown:
    """Shown at `#text-name`. `source` is a file of data/published, and `theirs` is what it reports."""
    credit = escape(source["source"])
    if "address" in source:
        credit = f'<a href="{escape(source["address"])}">{credit}</a>'
    evidence = "What we did measure" if verdict == NOT_TESTED else "Evidence"
    tone = _TONES.get(verdict, "neutral")
    html = (
        f'<div class="finding claim" id="text-{escape(name)}">'
        f'<p><b>{escape(title)}</b> <span class="{tone}">{escape(verdict)}</span></p>'
        f'<p>{credit} reports: {escape(theirs)} <a href="{escape(link)}">{evidence}</a></p></div>'
    )
    return Shown(html, f"{title}: {verdict}. {source['source']} reports: {theirs}")
