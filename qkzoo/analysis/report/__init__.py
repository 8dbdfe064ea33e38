"""A study's report: one self-contained page, with its tables and figures as files beside it."""

from qkzoo.analysis.report.page import write_report

__all__ = ["write_report"]
