"""A study's report: one self-contained page, with its tables and figures as files beside it."""

from qkzoo.analysis.report.page import render_for_notebook, write_report

__all__ = ["render_for_notebook", "write_report"]
