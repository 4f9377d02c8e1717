"""A lab with a cluster of its own, driven through the `fadecast` executable."""

import io
import json
import os
import shutil
import subprocess
import time

import pandas as pd
import requests

from infra.airflow.dag_files import installed_program
from infra.local_cluster.daemons import LocalCluster
from tests.postgres_server import PASSWORD, PostgresServer
from tests.small_fleet import FIRST_DAY, SETTINGS, write_inbox

# Each holds the driver and a training worker, but not two workers.
NODES = ("2:4480", "2:4352")
CLUSTER_SETTINGS = """
[spark]
master = "yarn"
deploy_mode = "cluster"
driver_memory_mb = 512
[storage]
root = "{hdfs}/fadecast"
[publish]
postgres_url = "{postgres}"
"""


class Lab:
    def __init__(self, home):
        self.home, self.inbox = home, home / "inbox"
        self.cluster, self.postgres = LocalCluster.of_home(home), PostgresServer()

    def start(self):
        self.succeed("cluster", "up", *(f"--node={size}" for size in NODES))
        self.postgres.start()
        self.configure(SETTINGS)
        write_inbox(self.inbox, FIRST_DAY)

    def stop(self):
        self.postgres.remove()
        self.cluster.down()
        shutil.rmtree(self.cluster.folder / "datanode", ignore_errors=True)  # pytest would keep its gigabyte.

    def configure(self, training):
        cluster = CLUSTER_SETTINGS.format(hdfs=self.cluster.hdfs, postgres=self.postgres.url)
        (self.home / "fadecast.toml").write_text(training + cluster)

    def spawn(self, *words, **settings):
        """`spark__queue="x"` sets FADECAST_SPARK__QUEUE. The process's output is one stream."""
        overrides = {f"FADECAST_{name.upper()}": str(value) for name, value in settings.items()}
        command = [installed_program("fadecast"), *map(str, words), "--home", self.home]
        environment = os.environ | overrides | {"PGPASSWORD": PASSWORD}
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def run(self, *words, **settings):
        with self.spawn(*words, **settings) as process:
            try:
                output = process.communicate(timeout=1200)[0]
            finally:
                process.terminate()
        return process.returncode, output

    def succeed(self, *words, **settings):
        code, output = self.run(*words, **settings)
        assert code == 0, output
        return output

    def rows(self, sql):
        return json.loads(self.succeed("query", sql, "--format", "json"))

    def yarn(self, path, method="GET", body=None):
        with requests.Session() as session:
            session.trust_env = False
            url = f"{self.cluster.resourcemanager_url}/ws/v1/cluster/{path}"
            reply = session.request(method, url, params={"user.name": "tester"}, json=body, timeout=60)
        reply.raise_for_status()
        return reply.json() if reply.content else None

    def applications(self, name=None):
        found = (self.yarn("apps")["apps"] or {}).get("app", [])
        return sorted((app for app in found if name in (None, app["name"])), key=lambda app: app["id"])

    def final_status(self, application_id):
        application = self.yarn(f"apps/{application_id}")["app"]
        return application["state"] in ("FINISHED", "FAILED", "KILLED") and application["finalStatus"]

    def containers(self, application_id):
        """The node of each live container, the driver's first, according to the ResourceManager."""
        attempts = self.yarn(f"apps/{application_id}/appattempts")["appAttempts"].get("appAttempt", [])
        if not attempts:
            return []
        found = self.yarn(f"apps/{application_id}/appattempts/{attempts[0]['appAttemptId']}/containers")
        found = (found.get("containers") or found).get("container") or []
        return [container["nodeId"] for container in sorted(found, key=lambda container: container["containerId"])]


def query(home, sql):
    command = [installed_program("fadecast"), "query", sql, "--format", "csv", "--home", home]
    return pd.read_csv(io.BytesIO(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def wait_for(condition, what, limit_s=900):
    deadline = time.monotonic() + limit_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(1)
    return result
