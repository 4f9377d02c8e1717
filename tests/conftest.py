import logging
import os
import shutil
from pathlib import Path

import hypothesis
import pytest

from fadecast.infra.launch.compilation import CACHE_FLAG
from fadecast.jobs.cli.main import main
from fadecast.schemas.settings import load_settings

REAL_DATA = os.environ.get("FADECAST_TEST_DATA")

# Workers that are threads of one process wait for each other inside TensorFlow's pool, so each needs a thread there.
os.environ["TF_NUM_INTEROP_THREADS"] = "4"

# Property tests are seeded, and pass or fail alike on a busy machine.
hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of the processes that `make test` starts, one takes every test that needs Spark. The rest go file by file.

    The Spark tests take longest, so they start first.
    """
    if "PYTEST_XDIST_WORKER" in os.environ:
        items.sort(key=lambda item: "spark" not in item.fixturenames)
    for item in items:
        item.add_marker(pytest.mark.xdist_group("spark" if "spark" in item.fixturenames else item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def _each_network_compiles_once(tmp_path_factory):
    """Workers share what they compile, and leave the user's own cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TF_XLA_FLAGS", f"{CACHE_FLAG}='{tmp_path_factory.mktemp('xla')}'")
        yield


@pytest.fixture(autouse=True)
def _no_settings_from_the_shell(monkeypatch):
    for variable in [name for name in os.environ if name.startswith("FADECAST_")]:
        monkeypatch.delenv(variable)


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA:
        pytest.skip("needs real battery data: set FADECAST_TEST_DATA to its folder")
    return Path(REAL_DATA)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """The one session, which steps run in this process pick up too."""
    from fadecast.infra.spark import start_session

    logging.getLogger("py4j").setLevel(logging.WARNING)  # Or it logs its goodbye to a stream that pytest has closed.
    return start_session(load_settings(tmp_path_factory.mktemp("spark"), {}), "tests")


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def settings(home):
    return load_settings(home, {})


@pytest.fixture
def fadecast(home, capsys):
    """Runs a command in this process on `home`, and returns its exit code, stdout and stderr."""

    def call(*words):
        capsys.readouterr()
        code = main([*map(str, words), "--home", str(home)])
        return code, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def first_night(spark, tmp_path_factory):
    """One real night on a small simulated fleet, trained by two workers. Copy it to change it."""
    from tests.small_fleet import FIRST_DAY, SETTINGS, write_inbox

    home = tmp_path_factory.mktemp("first-night")
    (home / "fadecast.toml").write_text(SETTINGS)
    write_inbox(home / "inbox", FIRST_DAY)
    assert main(["run", str(home / "inbox"), "--date", str(FIRST_DAY), "--home", str(home)]) == 0
    return home


@pytest.fixture
def after_first_night(first_night, home):
    shutil.copytree(first_night, home)
    return home


@pytest.fixture
def load_files(tmp_path_factory):
    """Reads an inbox of the given files without Spark; keywords are settings of [ingest]."""
    from tests.cycler import LoadedInbox

    return lambda files, **ingest: LoadedInbox(tmp_path_factory.mktemp("files"), files, **ingest)
