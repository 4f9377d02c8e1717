"""Phase 3: corrects a raw table using physical consistency, and splits it by cell. Start at `repair.py`.

A log goes through `log.py`, which repairs its time (`timeline`), sign (`direction`) and units (`scales`), and checks
its counters against its current (`flow`, `counters`, `capacity`). `steps.py` then summarises its charges and
discharges. A per-cycle table goes through `cycle_table.py` and `cycle_numbers.py`. `rules.py` first checks both kinds.
"""
