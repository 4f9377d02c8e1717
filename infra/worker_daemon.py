"""Start PySpark's worker daemon from the installed package, not from the archives that Spark puts first on its path.

From the archives, Python compiles PySpark at every start, which takes 0.77 s instead of 0.15 s. It also reads their
indexes again before every task, which takes 0.16 s. Spark runs this module as its `spark.python.daemon.module`.
"""

import re
import runpy
import sys

SPARKS_ARCHIVES = re.compile(r"/(pyspark\.zip|py4j-.*\.zip|spark-core.*\.jar)$")

if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if not SPARKS_ARCHIVES.search(entry)]
    sys.path_importer_cache.clear()
    runpy.run_module("pyspark.daemon", run_name="__main__")
