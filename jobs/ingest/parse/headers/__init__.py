"""Finds the header of a sheet, and the quantity and unit that each of its names stands for."""
