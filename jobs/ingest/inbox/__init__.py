"""Phase 1: lists an inbox, and decides which of its files must be read. Start at `discover.py`.

`listing.py` says what is there, and `inventory.py` what is already known. `discover` compares the two.
"""
