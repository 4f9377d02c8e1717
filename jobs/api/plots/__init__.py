"""Draws an answer's cells and charts with Matplotlib, which is imported only when a plot is asked for."""
