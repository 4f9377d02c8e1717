"""Checks on rows and on whole batches."""
