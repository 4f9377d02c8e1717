"""The earlier name of `schemas.workers`."""

from schemas.workers import WorkerGroup as Team

__all__ = ["Team"]
