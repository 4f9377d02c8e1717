"""The end of the lab's story, which also frees the machine for the tests that follow."""

import re

import pytest

from tests.processes import survivors

pytestmark = pytest.mark.cluster


def test_down_leaves_no_process_and_doctor_then_names_the_faults(deployment):
    daemons = [process for process in deployment.cluster.daemons().values() if process]
    deployment.succeed("cluster", "down")
    one_namenode = {
        "storage__root": deployment.cluster.storage_root
    }  # A name service would be given minutes to fail over.

    assert daemons
    assert not survivors(daemons) + deployment.cluster.containers()
    assert deployment.run("cluster", "status") == (
        1,
        "fadecast: The cluster is down. `fadecast cluster up` starts it.\n",
    )
    code, output = deployment.run("doctor", **one_namenode)
    assert code == 1
    assert re.findall(r"^FAIL +(\w+)", output, re.MULTILINE) == ["storage", "cluster"]
    assert "Traceback" not in output + deployment.run("query", "select 1 from runs", **one_namenode)[1]
