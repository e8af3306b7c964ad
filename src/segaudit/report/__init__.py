"""The book: a module for each chapter turns a study's tables into sentences, tables and figures."""

from segaudit.report.book import build, check_destination
from segaudit.report.front import findings
from segaudit.report.results import open_study

__all__ = ["build", "check_destination", "findings", "open_study"]
