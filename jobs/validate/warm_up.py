"""Imports Great Expectations in the background, since that takes as long as starting Spark."""

import importlib
import threading
import warnings


def start() -> None:
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    # This thread needs them too, and two threads that import one package at once can each see it half made.
    for shared in ("pandas", "pyspark.sql"):
        importlib.import_module(shared)
    threading.Thread(target=importlib.import_module, args=("great_expectations",)).start()
