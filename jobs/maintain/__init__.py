"""Upkeep of the lake: the `maintain` step, and the work behind `fadecast repair` and `fadecast void`."""
