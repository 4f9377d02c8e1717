"""Turns the fields of a column into numbers, durations, dates or labels."""
