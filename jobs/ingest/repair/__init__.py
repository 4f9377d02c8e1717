"""Phase 3: corrects a raw table using physical consistency, and splits it by cell. Start at `repair.py`.

`row_checks.py` first rejects impossible rows. A log then goes through `raw_log.py`, which repairs its time
(`timeline`), sign (`direction`) and units (`scales`), and checks its counters against its current (`flow`, `counters`,
`net_capacity`). `steps.py` summarises its charges and discharges. A per-cycle table goes through `cycle_table.py` and
`cycle_numbers.py`.
"""
