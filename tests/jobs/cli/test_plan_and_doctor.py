import re
import socket

import pytest

WHAT_IF = """
queue_cores = 9
[[node]]
count = 4
cores = 8
memory_mb = 32768
watts = 300
price_per_hour = 0.8
"""


def test_a_what_if_file_shows_the_trade_off_within_its_queue_and_writes_nothing(fadecast, home, tmp_path, monkeypatch):
    monkeypatch.setenv("FADECAST_TRAIN__STEPS", "100000")
    monkeypatch.setenv("FADECAST_TRAIN__BATCH", "1024")
    monkeypatch.setenv("FADECAST_PLAN__OBJECTIVE", "fastest")
    (tmp_path / "nodes.toml").write_text(WHAT_IF)
    code, output, _ = fadecast("plan", "--nodes", tmp_path / "nodes.toml")

    assert code == 0
    assert "train, for 0 cycles: 8 workers" in output  # The ninth core is the application master's.
    assert re.search(r"seconds +core-hours +Wh +price", output)
    assert not home.exists()


@pytest.mark.parametrize(
    ("content", "fault"), [("[[node]]\ncores = 8", "node.0.memory_mb"), ("cores: 8", "cannot be read as TOML")]
)
def test_a_wrong_what_if_file_is_named(fadecast, tmp_path, content, fault):
    (tmp_path / "nodes.toml").write_text(content)
    code, _, errors = fadecast("plan", "--nodes", tmp_path / "nodes.toml")

    assert code == 2
    assert fault in errors


@pytest.fixture
def silent_resourcemanager(tmp_path, monkeypatch):
    with socket.socket() as reserved:  # Bound but not listening, so it refuses and nobody else can have it.
        reserved.bind(("127.0.0.1", 0))
        address = (
            f"<name>yarn.resourcemanager.webapp.address</name><value>127.0.0.1:{reserved.getsockname()[1]}</value>"
        )
        (tmp_path / "yarn-site.xml").write_text(f"<configuration><property>{address}</property></configuration>")
        monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
        monkeypatch.setenv("FADECAST_SPARK__MASTER", "yarn")
        yield


@pytest.mark.usefixtures("silent_resourcemanager")
def test_a_silent_resourcemanager_leaves_the_configured_sizes(fadecast, monkeypatch):
    monkeypatch.setenv("FADECAST_SPARK__EXECUTORS", "5")
    code, output, _ = fadecast("plan")

    assert code == 0
    assert re.search(r"ingest, .*: 5 executors .* the ResourceManager could not be asked", output)


@pytest.mark.usefixtures("silent_resourcemanager")
def test_doctor_names_every_fault_at_once(fadecast, tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setenv("FADECAST_INBOX", "unmounted")
    code, output, _ = fadecast("doctor")

    assert code == 1
    assert re.findall(r"^(FAIL|skip) +(\w+)", output, re.MULTILINE) == [
        ("FAIL", "java"),
        ("FAIL", "cluster"),
        ("FAIL", "inbox"),
        ("skip", "spark"),
    ]


def test_a_cluster_that_was_never_up_is_down(fadecast):
    assert fadecast("cluster", "status") == (1, "", "fadecast: The cluster is down. `fadecast cluster up` starts it.\n")
    assert fadecast("cluster", "down")[0] == 0


def test_the_plan_learns_from_the_steps_of_a_night_by_hand_that_started_spark(fadecast, after_first_night):
    plans = fadecast("plan")[1].split("\n\n")

    assert [plan.partition(",")[0] for plan in plans if "fitted on 1 past attempt" in plan] == ["train"]
