"""Measurements of speed, accuracy and resilience. None is part of the installed product."""
