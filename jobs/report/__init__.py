"""The morning report: what needs action today, then groups, cells, data and models."""

from fadecast.jobs.report.page import report_path, write_report

__all__ = ["report_path", "write_report"]
