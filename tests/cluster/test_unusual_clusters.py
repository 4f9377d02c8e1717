"""What the planner and `doctor` make of other schedulers and of an encryption zone, asked of the real daemons."""

import os
import re
import subprocess

import pytest

from fadecast.infra.local_cluster.jars import hadoop_jars
from tests.cluster.deployments import CAPACITY, MEMORY_ONLY, Deployment, wait_for

pytestmark = pytest.mark.cluster_faults

QUEUES = {
    "root.queues": "default,lab,users",
    "root.default.capacity": 70,
    "root.lab.capacity": 5,
    "root.users.capacity": 25,
    "root.users.auto-queue-creation-v2.enabled": "true",
    "root.accessible-node-labels.big.capacity": 100,
    "root.lab.accessible-node-labels": "big",
    "root.lab.accessible-node-labels.big.capacity": 100,
    "root.lab.default-node-label-expression": "big",
}


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    """Small queues under the default calculator, one labelled node, and a key provider for HDFS."""
    deployment = Deployment(tmp_path_factory.mktemp("queues"), nodes=("2:8192", "2:8192"))
    deployment.properties = MEMORY_ONLY | {CAPACITY + name: value for name, value in QUEUES.items()}
    deployment.properties |= {
        "yarn.node-labels.enabled": "true",
        "yarn.node-labels.fs-store.root-dir": deployment.home.as_uri(),
    }
    deployment.properties["hadoop.security.key.provider.path"] = f"jceks://file{deployment.home}/keys.jceks"
    with deployment.running():
        deployment.yarn("add-node-labels", "POST", {"nodeLabelInfo": [{"name": "big", "exclusivity": True}]})
        node = deployment.yarn("nodes")["nodes"]["node"][0]["id"]
        deployment.yarn("replace-node-to-labels", "POST", {"nodeToLabels": [{"nodeId": node, "labels": ["big"]}]})
        wait_for(lambda: "labelled big" in deployment.run("plan", spark__queue="lab")[1], "the label", 60)
        yield deployment


def test_a_queue_with_a_share_of_under_two_cores_is_usable_under_the_default_calculator(shared_cluster):
    assert re.search(r"^train, .*: 1 worker", shared_cluster.succeed("plan", train__workers=1), re.MULTILINE)


def test_a_queue_on_labelled_nodes_is_planned_for_those_nodes(shared_cluster):
    assert "on the nodes labelled big: at most 2 cores, 8192 MB" in shared_cluster.succeed("plan", spark__queue="lab")


def test_a_queue_made_on_demand_gets_the_users_sizes_and_the_plan_says_so(shared_cluster):
    output = shared_cluster.succeed("plan", spark__queue="users.ada", spark__executors=3)

    assert re.search(r"^ingest, .*: 3 executors .* the configured sizes, because YARN will pick or make", output, re.M)


def test_an_encryption_zone_is_refused_by_doctor_and_by_a_night(shared_cluster):
    cluster = shared_cluster.cluster

    def hadoop(*command):
        full = cluster.hadoop_command("tools", hadoop_jars(print), *command)
        subprocess.run(full, check=True, capture_output=True, env=os.environ | {"HADOOP_HOME": str(cluster.folder)})

    hadoop("org.apache.hadoop.crypto.key.KeyShell", "create", "lab")
    shared_cluster.succeed("cluster", "down")  # The NameNode reads the key file only when it starts.
    shared_cluster.succeed("cluster", "up")
    hadoop("org.apache.hadoop.fs.FsShell", "-mkdir", "/zone")
    hadoop("org.apache.hadoop.hdfs.tools.CryptoAdmin", "-createZone", "-keyName", "lab", "-path", "/zone")
    in_zone = {"storage__root": f"{cluster.hdfs}/zone/fadecast"}

    assert re.search(r"^FAIL +storage .* encryption zone", shared_cluster.run("doctor", **in_zone)[1], re.MULTILINE)
    assert re.fullmatch(r"fadecast: .* encryption zone.*\n", shared_cluster.run("job", "stage", **in_zone)[1])


def test_the_fair_schedulers_limits_are_read_and_a_new_queue_is_left_to_it(tmp_path):
    queues = tmp_path / "fair-scheduler.xml"
    limit = "<maxResources>12288 mb, 3 vcores</maxResources>"
    queues.write_text(f'<allocations><queue name="lab">{limit}</queue></allocations>')
    deployment = Deployment(tmp_path, nodes=("4:16384",))
    deployment.properties = {
        "yarn.resourcemanager.scheduler.class": (
            "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler"
        ),
        "yarn.scheduler.fair.allocation.file": queues,
    }
    with deployment.running():
        assert "YARN queue lab: at most 3 cores, 12288 MB" in deployment.succeed("plan", spark__queue="lab")
        assert "the configured sizes" in deployment.succeed("plan", spark__queue="new")
