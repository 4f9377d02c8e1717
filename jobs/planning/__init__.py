"""Sizes each Spark step from what is free and what past attempts took. Plain functions, with no Spark."""
