"""Joins a cell's files into one life: in order, and each row once."""
