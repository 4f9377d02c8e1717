"""Cuts a cell's life into cycles, and says which of them give its state of health."""
