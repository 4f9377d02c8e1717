"""Stage 3: puts a raw table right by physics, and splits it by cell. Start at `repair.py`.

A log goes through `log.py`, which repairs its time (`timeline`), sign (`direction`) and units (`scales`), and weighs
its counters against its current (`flow`, `counters`, `capacity`). `steps.py` then sums it up as charges and discharges.
A per-cycle table goes through `cycle_table.py` and `cycle_numbers.py`. Both kinds are first held to `rules.py`.
"""
