"""Phase 4: builds one cell from all its sources. Start at `build_cell.py`.

Logs are compared where they overlap (`overlap`), put in order (`join_logs`) and cut into cycles (`half_cycles`,
`from_steps`). Per-cycle tables are merged in (`merge_tables`). Each cycle then gets its kind (`kinds`), and the cell
the basis of its state of health (`soh_basis`).
"""
