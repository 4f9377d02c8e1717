"""The morning report, and the verdict on last night with which it opens."""

from jobs.report.page import report_path, write_report

__all__ = ["report_path", "write_report"]
