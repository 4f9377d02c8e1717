"""Killing fadecast's YARN applications, through the REST API or else Hadoop's command-line client."""

import os
import re
import subprocess

from fadecast.infra.hadoop_access import java_kerberos_environment
from fadecast.infra.spark import launcher_environment, spark_home
from fadecast.infra.yarn.resourcemanager import ResourceManager
from fadecast.schemas.errors import ResourceManagerUnavailableError
from fadecast.schemas.settings import Settings

YARN_CLIENT = "org.apache.hadoop.yarn.client.cli.ApplicationCLI"
CLIENT_TIMEOUT_S = 60  # It would wait a quarter of an hour for a ResourceManager that is down.


def kill_tagged(settings: Settings, tag: str) -> list[str]:
    """Kill the live YARN applications with this tag and return their ids, or none if the cluster cannot be reached."""
    try:
        return ResourceManager.from_settings(settings).kill_tagged(tag)
    except ResourceManagerUnavailableError:
        # The REST API may be closed to us while the RPC port, which spark-submit and Hadoop's client use, is open.
        listing = _run_yarn_client(settings, "-list", "-appTags", tag)
        application_ids = re.findall(r"^\s*(application_\d+_\d+)", listing, re.MULTILINE)
        if application_ids:
            _run_yarn_client(settings, "-kill", *application_ids)
        return application_ids


def _run_yarn_client(settings: Settings, *arguments: str) -> str:
    """Run `yarn application` from Spark's jars with these arguments. Return its output, which is empty on a timeout."""
    command = [str(spark_home() / "bin" / "spark-class"), YARN_CLIENT, "application", *arguments]
    environment = os.environ | launcher_environment(settings) | java_kerberos_environment(os.getenv("KRB5_CONFIG"))
    try:
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=CLIENT_TIMEOUT_S).stdout
    except subprocess.TimeoutExpired:
        return ""
