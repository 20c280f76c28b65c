"""One self-contained HTML page about a run, made from the run's files alone."""

from reidbridge.report.page import write_report

__all__ = ["write_report"]
