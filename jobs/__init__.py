"""The commands, the steps of a night, and the plain functions that do their work."""
