"""A study: its settings, its jobs, and the tables that they fill."""

from segaudit.study.study import Study

__all__ = ["Study"]
