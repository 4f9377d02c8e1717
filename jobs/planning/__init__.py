"""Sizes each Spark step from what is free and what past attempts took. It needs no Spark. Start at `choice.py`."""
