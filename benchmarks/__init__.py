"""Measurements of speed, accuracy and resilience. None is part of the installed product.

A module such as `accuracy.py` is a benchmark to run, and those such as `accuracy_*.py` are its parts or companions.
A "contender" is any method that is measured, and a "peer" is a contender that is not fadecast. A "night" is one run
of fadecast's nightly pipeline. docs/glossary.md has the other terms.
"""
