"""Puts one file right by physics: its rows, units, signs and time. A log leaves it as samples and steps."""
