"""Starting Spark with its output in a log file, either from this process or under spark-submit."""

import importlib.util
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from fadecast.infra.java import require_java
from fadecast.infra.machine import usable_cores

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    from fadecast.schemas.settings import Settings

# The environment variables of Spark's Python workers.
WORKER_ENVIRONMENT = {
    # Spark gives each task one core, so a library that starts a thread for every core only slows its neighbours.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # By default glibc hands each file's arrays back to the kernel, and faults them in again for the next file.
    "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    # Arrow then reuses what NumPy has freed, which saves each worker some 50 MB.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "TF_CPP_MIN_LOG_LEVEL": "2",
}

# The JVM only schedules; Python does the work. Its optimising compiler and parallel collector would compete for cores.
LIGHT_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"

GPUS_PER_TASK_PROPERTY = "spark.task.resource.gpu.amount"

# The Spark properties that local runs and runs on YARN have in common.
SHARED_CONF = {
    # Spark makes a secret for each application. Without one, whoever reaches its ports can send it objects to run.
    "spark.authenticate": "true",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.catalogImplementation": "in-memory",
    "spark.dynamicAllocation.enabled": "false",
    "spark.speculation": "false",
    "spark.python.daemon.module": "fadecast.infra.worker_daemon",
    **{f"spark.executorEnv.{name}": value for name, value in WORKER_ENVIRONMENT.items()},
}


def start_context(settings: "Settings", name: str) -> "SparkContext":
    """Return this process's Spark context, starting it if needed under the application name `fadecast NAME`.

    A context is enough to distribute tasks, and starts seconds sooner than a session. What its JVM and Python workers
    print goes to `log_path`, or to spark-submit.
    """
    with warnings.catch_warnings(action="ignore"):  # PySpark warns about pandas 3, in calls that we do not use.
        from pyspark import SparkConf, SparkContext

        if SparkContext._gateway is None and not is_under_spark_submit():
            _launch_jvm(settings)
        return SparkContext.getOrCreate(SparkConf().setAppName(f"fadecast {name}"))


def start_session(settings: "Settings", name: str) -> "SparkSession":
    """Return this process's Spark SQL session, starting it and its context if needed."""
    start_context(settings, name)
    with warnings.catch_warnings(action="ignore"):
        from pyspark.sql import SparkSession

        return SparkSession.builder.getOrCreate()


def is_under_spark_submit() -> bool:
    """Return whether spark-submit has started this process, in which case the JVM is its parent."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def log_path(settings: "Settings") -> Path:
    """Return the file in the home folder that receives Spark's output."""
    return settings.home / "logs" / "spark.log"


def local_slots(settings: "Settings") -> int:
    """Return how many Spark tasks run at once on this machine.

    That is never fewer than the training workers, which must all run together however few the cores are.
    """
    if requested := re.search(r"\d+", settings.spark.master):  # As in `local[4]`.
        cores = int(requested.group())
    elif settings.spark.master == "local":
        cores = 1
    else:
        cores = max(usable_cores(), 2)
    return max(cores, settings.train.workers or 1)


def local_conf(settings: "Settings") -> dict[str, str]:
    """Return the Spark properties for running on this machine, on loopback only."""
    slots = local_slots(settings)
    return {
        **SHARED_CONF,
        "spark.master": f"local[{slots}]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": f"{settings.spark.driver_memory_mb}m",
        "spark.driver.extraJavaOptions": LIGHT_JVM,
        "spark.sql.shuffle.partitions": str(slots),
        **extra_conf(settings),
    }


def extra_conf(settings: "Settings") -> dict[str, str]:
    """Return the user's Spark properties from the setting `spark.conf`, as the strings that Spark expects."""
    conf = {}
    for name, value in settings.spark.conf.items():
        conf[name] = str(value).lower() if isinstance(value, bool) else str(value)
    return conf


def spark_home() -> Path:
    """Return the folder of the installed PySpark package, which holds Spark's scripts and jars."""
    spec = importlib.util.find_spec("pyspark")
    assert spec
    assert spec.origin
    return Path(spec.origin).parent


def launcher_environment(settings: "Settings") -> dict[str, str]:
    """Return the environment variables that make spark-submit use this installation's Spark and Python."""
    environment = {
        "SPARK_HOME": str(spark_home()),
        # A site's own Spark configuration names another Spark's jars.
        "SPARK_CONF_DIR": str(spark_home() / "conf"),
        "SPARK_DIST_CLASSPATH": "",
        "PYSPARK_PYTHON": sys.executable,
        "PYSPARK_DRIVER_PYTHON": sys.executable,
        "SPARK_LAUNCHER_OPTS": LIGHT_JVM,
    }
    if not settings.spark.on_yarn:
        environment["SPARK_LOCAL_IP"] = "127.0.0.1"
    return environment


def open_log(settings: "Settings") -> BinaryIO:
    """Open Spark's log file for unbuffered appending."""
    path = log_path(settings)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("ab", buffering=0)


def _launch_jvm(settings: "Settings") -> None:
    """Start a local-mode JVM for this process, with its output in the log file.

    It is local whatever `spark.master` says, since steps reach YARN through spark-submit.
    """
    from pyspark import SparkConf, SparkContext, java_gateway

    require_java()
    os.environ.update(launcher_environment(settings), SPARK_LOCAL_IP="127.0.0.1")
    conf = SparkConf(loadDefaults=False).setAll(list(local_conf(settings).items()))
    java_gateway.Popen = _start_without_forking  # type: ignore[attr-defined, assignment]
    with open_log(settings) as log:
        gateway = java_gateway.launch_gateway(conf, {"stdout": log, "stderr": log})  # type: ignore[no-untyped-call]
    SparkContext._ensure_initialized(gateway=gateway)


def _start_without_forking(command: list[str], preexec_fn: object, **options: Any) -> "subprocess.Popen[bytes]":
    """Start the JVM as PySpark's `Popen` would, but have a shell shield it from Ctrl-C instead of `preexec_fn`.

    `preexec_fn` runs Python in a fork, which can deadlock once Arrow or Delta has threads. `launch_gateway` sets it
    after taking our options, so no argument removes it, and its `Popen` has to be replaced.
    """
    return subprocess.Popen(["sh", "-c", 'trap "" INT; exec "$@"', "sh", *command], **options)
