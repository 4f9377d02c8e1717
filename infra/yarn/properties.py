"""The Spark properties that make a step run on YARN from the packed environment."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from fadecast.infra.spark import GPUS_PER_TASK_PROPERTY, LIGHT_JVM, SHARED_CONF, WORKER_ENVIRONMENT
from fadecast.infra.yarn.hadoop_conf import hadoop_user, read_hadoop_conf, uses_kerberos
from fadecast.infra.yarn.pack import Pack
from fadecast.schemas.settings import Settings

CONTAINER_PYTHON = "./environment/bin/python"
CONTAINER_ENVIRONMENT = {
    "PYTHONPATH": "{{PWD}}/code",
    # Spark ships the submitter's Hadoop configuration here; the node's own may be missing or partial.
    # The path is relative, because Spark hands these to its Python workers without filling in {{PWD}}.
    "HADOOP_CONF_DIR": "__spark_conf__/__hadoop_conf__",
    # YARN points HOME at a folder that does not exist, and Keras wants to write there.
    "HOME": "{{PWD}}",
    "PYTHONUTF8": "1",
    **WORKER_ENVIRONMENT,
}


def yarn_conf(settings: Settings, pack: Pack, tag: str, shipped: Sequence[Path], inbox: str) -> dict[str, str]:
    """Return the Spark properties that run a step on YARN, except for the number and size of its containers.

    Args:
        settings: The run's settings.
        pack: The uploaded archives that the containers run from.
        tag: The YARN tag by which the application can be found and killed.
        shipped: The files that a driver in a container needs in its working folder.
        inbox: The inbox's URI. If it is on HDFS, the containers get a delegation token for it.
    """
    spark = settings.spark
    environment = CONTAINER_ENVIRONMENT | ({"JAVA_HOME": spark.java_home} if spark.java_home else {})
    if not uses_kerberos(read_hadoop_conf(settings)):  # Otherwise HDFS sees the user `yarn` or `nobody`.
        environment["HADOOP_USER_NAME"] = hadoop_user()
    conf = {
        **SHARED_CONF,
        **{f"spark.executorEnv.{name}": value for name, value in environment.items()},
        **{f"spark.yarn.appMasterEnv.{name}": value for name, value in environment.items()},
        **{f"spark.{jvm}.extraJavaOptions": LIGHT_JVM for jvm in ("driver", "executor", "yarn.am")},
        # The tasks carry the training workers' secret, so Spark encrypts what it sends between nodes.
        "spark.network.crypto.enabled": "true",
        "spark.network.crypto.authEngineVersion": "2",
        "spark.network.crypto.cipher": "AES/GCM/NoPadding",
        "spark.network.crypto.saslFallback": "false",
        "spark.yarn.queue": spark.queue,
        "spark.yarn.tags": tag,
        "spark.yarn.stagingDir": settings.storage_uri("staging"),  # A service account may have no home folder on HDFS.
        "spark.kerberos.access.hadoopFileSystems": ",".join(_hdfs_file_systems(settings.storage_uri("lake"), inbox)),
        "spark.yarn.archive": pack.spark_jars.uri,
        "spark.yarn.dist.archives": f"{pack.environment}#environment,{pack.code}#code",
        "spark.yarn.populateHadoopClasspath": "false",
        "spark.yarn.maxAppAttempts": "1",  # Airflow retries, with a new plan.
        "spark.yarn.report.interval": "500ms",
        "spark.pyspark.python": CONTAINER_PYTHON,
        "spark.pyspark.driver.python": CONTAINER_PYTHON if spark.driver_on_yarn else sys.executable,
        "spark.executor.processTreeMetrics.enabled": "true",
        "spark.executor.metrics.pollingInterval": "1s",
    }
    if spark.driver_on_yarn:
        conf["spark.yarn.dist.files"] = ",".join(file.as_uri() for file in shipped)
    if spark.keytab and spark.principal:
        conf["spark.kerberos.keytab"] = settings.resolve(str(spark.keytab))
        conf["spark.kerberos.principal"] = spark.principal
    return conf


def gpu_conf(gpus: int) -> dict[str, str]:
    """Return the Spark properties that give each executor this many GPUs, all for one task. Zero gives none."""
    if not gpus:
        return {}
    return {
        "spark.executor.resource.gpu.amount": str(gpus),
        GPUS_PER_TASK_PROPERTY: str(gpus),
        "spark.executor.resource.gpu.discoveryScript": "./code/fadecast/infra/yarn/find_gpus.sh",
        # CUDA would number them fastest first, and nvidia-smi does so by bus.
        "spark.executorEnv.CUDA_DEVICE_ORDER": "PCI_BUS_ID",
    }


def _hdfs_file_systems(*uris: str) -> list[str]:
    """Return the distinct HDFS roots among these URIs, for which containers need a delegation token."""
    return sorted({match[0] for uri in uris if (match := re.match(r"(hdfs|viewfs)://[^/]*/?", uri))})
