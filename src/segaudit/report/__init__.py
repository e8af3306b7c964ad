"""The book: one renderer for tables, figures and sentences, the sentences themselves, and the builder."""

from segaudit.report.book import build, check_destination
from segaudit.report.front import findings

__all__ = ["build", "check_destination", "findings"]
