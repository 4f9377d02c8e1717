"""The cluster itself. The numbered files tell one lab's story in order, so that a few nights prove many things."""

import contextlib
import ipaddress
import re
import time

import pytest

from fadecast.infra.storage import Location
from fadecast.jobs.lake import DataFile
from fadecast.jobs.lake.delta import DeltaLog
from fadecast.schemas.tables.planning import PLANS
from tests.cluster.deployments import SERVICE_USER

pytestmark = pytest.mark.cluster


def test_each_daemon_is_a_process_of_its_own_listening_on_loopback(deployment):
    daemons = deployment.cluster.daemons()
    listeners = [c.laddr.ip for process in daemons.values() for c in process.net_connections() if c.status == "LISTEN"]

    assert sorted(daemons) == ["datanode", "namenode", "nodemanager-1", "nodemanager-2", "resourcemanager"]
    assert len({process.pid for process in daemons.values()}) == 5
    assert listeners
    assert all(ipaddress.ip_address(address).is_loopback for address in listeners)


def test_status_shows_nodes_of_different_sizes(deployment):
    status = deployment.succeed("cluster", "status")

    assert "2 cores, 5504 MB" in status
    assert "2 cores, 5376 MB" in status


def test_doctor_proves_that_containers_commit_a_delta_table_on_hdfs(diagnosis):
    assert "each wrote and committed a Delta table" in diagnosis
    assert "lets this user publish" in diagnosis


def test_doctor_names_a_folder_that_the_user_may_not_write(deployment):
    output = deployment.run("doctor", storage__root="hdfs://company/elsewhere")[1]

    assert re.search(rf"^FAIL +storage +HDFS denies the user {SERVICE_USER} WRITE access to /\. ", output, re.M), output


def test_any_other_refusal_of_hdfs_is_one_sentence(deployment):
    Location(f"{deployment.cluster.hdfs}/a-file").write_bytes(b"")
    code, output = deployment.run("job", "stage", storage__root="hdfs://company/a-file/fadecast")

    assert (code, output.count("\n")) == (1, 1), output
    assert output.startswith("fadecast: HDFS ")


def test_the_pack_is_reused(deployment, diagnosis):
    pack = Location(f"{deployment.cluster.hdfs}/fadecast/pack")
    staged = pack.walk()
    deployment.succeed("pack")

    assert [entry.path.partition("-")[0] for entry in staged] == ["code", "environment", "spark"]
    assert set(staged) <= set(pack.walk())
    assert staged[0].size < 2**23


@pytest.mark.parametrize("name", ["log 08:15.csv", "cell #3?;.csv", "é/ü'%20[*].csv"])
def test_hdfs_keeps_any_file_name(deployment, name):
    folder = Location(f"{deployment.cluster.hdfs}/names")
    folder.remove()
    (folder / name).write_bytes(b"first\nsecond\n")

    assert [entry.path for entry in folder.walk()] == [name]
    with (folder / name).open() as stream:
        assert list(stream) == [b"first\n", b"second\n"]


def test_a_draft_that_a_killed_writer_left_open_is_cleared_before_the_next_commit(deployment):
    log = DeltaLog.create(PLANS, Location(f"{deployment.cluster.hdfs}/abandoned"))
    draft = log.folder / f"_delta_log/.{1:020}.json.tmp.1"
    left_open = draft.open("wb")
    draft.set_modified(time.time() - 120)
    (log.folder / "part.parquet").write_bytes(b"rows")
    log.commit([DataFile("part.parquet", 1, 4, {})], [])

    assert (log.version, draft.exists()) == (1, False)
    with contextlib.suppress(OSError, RuntimeError):
        left_open.close()


def test_workers_that_the_queue_can_never_hold_fail_before_anything_is_submitted(deployment):
    before = len(deployment.applications())
    code, output = deployment.run("job", "train", train__workers=5)

    assert code == 1
    assert "can never hold train: it needs 5 x (1 core" in output
    assert "4 cores, 10880 MB" in output
    assert len(deployment.applications()) == before
