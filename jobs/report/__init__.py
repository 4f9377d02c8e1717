"""The morning report: what needs action today, then groups, cells, data and models."""

from jobs.report.page import report_path, write_report

__all__ = ["report_path", "write_report"]
