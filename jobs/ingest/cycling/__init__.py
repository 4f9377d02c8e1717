"""From samples to a cell's cycles, with physics as the referee. NumPy only."""
