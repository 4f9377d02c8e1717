"""Starts PySpark's daemon without the archives that Spark puts first on its path.

Python would compile PySpark from its zip at every start, and read each archive's index again before every task.
"""

import re
import runpy
import sys

SPARKS_ARCHIVES = re.compile(r"/(pyspark\.zip|py4j-.*\.zip|spark-core.*\.jar)$")

if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if not SPARKS_ARCHIVES.search(entry)]
    sys.path_importer_cache.clear()
    runpy.run_module("pyspark.daemon", run_name="__main__")
