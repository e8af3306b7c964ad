"""The book: a module for each chapter turns a study's tables into sentences, tables and figures."""

from segaudit.report.book import build, check_destination
from segaudit.report.results import open_study
from segaudit.report.summary import findings

__all__ = ["build", "check_destination", "findings", "open_study"]
