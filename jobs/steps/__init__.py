"""The steps of a night. Each reads tables, calls plain functions and commits."""
