"""Imports Great Expectations in the background, since that takes as long as starting Spark."""

import gc
import importlib
import sys
import threading
import warnings

LIBRARY = "great_expectations"


def start() -> None:
    if LIBRARY in sys.modules:
        return
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    # The main thread needs these too, and two threads that import one package at once can each see it half made.
    for shared in ("pandas", "pyspark.sql"):
        importlib.import_module(shared)
    threading.Thread(target=_import).start()


def _import() -> None:
    gc.disable()  # The import leaves little garbage, and looking for it would take a quarter of the time.
    try:
        importlib.import_module(LIBRARY)
    finally:
        gc.enable()
