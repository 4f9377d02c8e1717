"""Deployments of fadecast, each a home with a local YARN cluster, driven through the `fadecast` executable."""

import contextlib
import io
import json
import os
import shutil
import socket
import subprocess
import time
import tomllib
from unittest import mock

import pandas as pd

from fadecast.infra.airflow.dag_files import installed_program
from fadecast.infra.hadoop_access import hadoop_access
from fadecast.infra.local_cluster.configuration import free_ports
from fadecast.infra.local_cluster.daemons import LocalCluster
from fadecast.infra.local_cluster.security import USER_PRINCIPAL
from fadecast.infra.storage import Location
from fadecast.infra.yarn.resourcemanager import ResourceManager
from fadecast.schemas.errors import BusyError
from fadecast.schemas.settings import Settings
from tests.postgres_server import PASSWORD, PostgresServer
from tests.small_fleet import FIRST_DAY, SETTINGS, write_inbox

CAPACITY = "yarn.scheduler.capacity."
MEMORY_ONLY = {CAPACITY + "resource-calculator": "org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator"}
SERVICE_USER = "airflow_svc"
INCLUDING = '<configuration xmlns:xi="http://www.w3.org/2001/XInclude"><xi:include href="{}"/></configuration>'
OWN_JOB = """
import os, sys
from pyspark.sql import SparkSession
from fadecast.infra.storage import Location

note = Location(os.environ["FADECAST_STORAGE__ROOT"]) / "note.txt"
tasks = SparkSession.builder.getOrCreate().sparkContext.parallelize(sys.argv[1:], 1)
tasks.foreach(lambda text: note.write_bytes(text.encode()))
print("a task wrote", note.read_bytes().decode())
"""


class Deployment:
    """A home with a local cluster, whose NodeManagers have the sizes in `nodes`, as CORES:MB."""

    options = ()

    def __init__(self, home, nodes):
        self.home, self.inbox, self.cluster = home, home / "inbox", LocalCluster.of_home(home)
        self.nodes, self.properties, self.variables = nodes, {}, {}

    @contextlib.contextmanager
    def running(self):
        overrides = (f"--set={name}={value}" for name, value in self.properties.items())
        try:
            self.succeed("cluster", "up", *self.options, *overrides, *(f"--node={size}" for size in self.nodes))
            self.configure({})
            write_inbox(self.inbox, FIRST_DAY)
            yield self
        finally:
            self.cluster.down()
            shutil.rmtree(self.cluster.folder / "datanode", ignore_errors=True)  # pytest would keep its gigabyte.

    def settings(self):
        small_fleet = {
            f"{s}.{key}": value for s, keys in tomllib.loads(SETTINGS).items() for key, value in keys.items()
        }
        return small_fleet | {
            "spark.master": "yarn",
            "spark.deploy_mode": "cluster",
            "spark.driver_memory_mb": 512,
            "storage.root": self.cluster.storage_root,
        }

    def configure(self, changes):
        """Writes the home's settings with these changes. None unsets one."""
        settings = {name: value for name, value in (self.settings() | changes).items() if value is not None}
        lines = (f"{name} = {json.dumps(value, default=str)}\n" for name, value in settings.items())
        (self.home / "fadecast.toml").write_text("".join(lines))

    def submit(self, *words, **settings):
        """Returns the command that `fadecast submission` plans. Like the operator, it waits while the lake is busy."""

        def plan():
            code, output = self.run("submission", *words, **settings)
            assert code in (0, BusyError.exit_code), output
            return code == 0 and output

        output = wait_for(plan, "the lake to be free", 60)
        planned = json.loads(output[output.index("{\n") :])
        conf = [word for item in planned["conf"].items() for word in ("--conf", "=".join(item))]
        where = ["--master", planned["master"], "--deploy-mode", planned["deploy_mode"]]
        return [*planned["launcher"], *where, *conf, planned["application"], *planned["application_args"]]

    def spawn(self, *words, **settings):
        """`spark__queue="x"` sets FADECAST_SPARK__QUEUE. The process's output is one stream."""
        overrides = {f"FADECAST_{name.upper()}": str(value) for name, value in settings.items()}
        command = [installed_program("fadecast"), *map(str, words), "--home", self.home]
        environment = os.environ | self.variables | overrides | {"PGPASSWORD": PASSWORD}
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
        return ResourceManager([self.cluster.resourcemanager_url]).call(method, path, body=body)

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


class CompanyDeployment(Deployment):
    """Submits as a service account to a cluster with the default calculator, and publishes through PgBouncer.

    Its site files use `xi:include`, and name a highly available name service whose first NameNode is down.
    It inherits the configuration of another Spark.
    """

    def __init__(self, home):
        # Each node holds the driver and a training worker, but not two workers.
        super().__init__(home, nodes=("2:5504", "2:5376"))
        self.postgres = PostgresServer()

    @contextlib.contextmanager
    def running(self):
        with socket.socket() as dead_namenode, self.postgres.running():
            dead_namenode.bind(("127.0.0.1", 0))  # Bound but not listening, so it refuses.
            self.properties = MEMORY_ONLY | {
                "dfs.nameservices": "company",
                "dfs.ha.namenodes.company": "first,second",
                "dfs.namenode.rpc-address.company.first": f"127.0.0.1:{dead_namenode.getsockname()[1]}",
                "dfs.namenode.rpc-address.company.second": f"127.0.0.1:{free_ports(None).namenode}",
                "dfs.client.failover.proxy.provider.company": (
                    "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
                ),
            }
            with super().running():
                self._set_up_as_an_administrator()
                yield self

    def settings(self):
        return super().settings() | {
            "state.steps": 50,
            "spark.executor_overhead_mb": 2304,
            "spark.hadoop_conf_dir": "site",
            "storage.root": "hdfs://company/fadecast",
            "publish.postgres_url": self.postgres.pooled_url,
        }

    def _set_up_as_an_administrator(self):
        hdfs = Location(self.cluster.hdfs).filesystem.client
        hdfs.mkdirs("/fadecast", 0o700)
        hdfs.set_owner("/fadecast", SERVICE_USER)
        site = self.home / "site"
        site.mkdir()
        # The name service was given to the daemons in their yarn-site.xml.
        for name, included in {"core": "core", "hdfs": "yarn", "yarn": "yarn"}.items():
            (site / f"{name}-site.xml").write_text(INCLUDING.format(self.cluster.conf_dir / f"{included}-site.xml"))
        (other_spark := self.home / "other-spark").mkdir()
        (other_spark / "spark-defaults.conf").write_text("spark.extraListeners com.example.NotInOurSpark\n")
        self.variables = {
            "HADOOP_USER_NAME": SERVICE_USER,
            "SPARK_CONF_DIR": str(other_spark),
            "SPARK_LOCAL_IP": "127.0.0.1",
        }


class SecureDeployment(Deployment):
    """A deployment on a cluster with Kerberos and HTTPS, which logs in from a keytab."""

    options = ("--secure",)

    def __init__(self, home):
        super().__init__(home, nodes=("4:8192",))

    def settings(self):
        login = {f"spark.{name}": value for name, value in self._login().items()}
        return super().settings() | login | {"train.workers": 1, "train.steps": 20, "state.steps": 0}

    def yarn(self, path, method="GET", body=None):
        settings = Settings.model_validate({"home": self.home, "spark": self._login()})
        with mock.patch.dict(os.environ), hadoop_access(settings):
            return ResourceManager.from_settings(settings).call(method, path, body=body)

    def _login(self):
        return {
            "keytab": self.cluster.security.user_keytab,
            "principal": USER_PRINCIPAL,
            "ca_file": self.cluster.security.certificate,
        }


def run_own_job(deployment, more="", **settings):
    (deployment.home / "note.py").write_text(OWN_JOB + more)
    command = deployment.submit(
        "note", "--application", deployment.home / "note.py", "--argument", "it's here", **settings
    )
    done = subprocess.run(command, env=os.environ | deployment.variables, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def query(home, sql):
    command = [installed_program("fadecast"), "query", sql, "--format", "csv", "--home", home]
    return pd.read_csv(io.BytesIO(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def wait_for(condition, what, limit_s=900):
    deadline = time.monotonic() + limit_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(1)
    return result
