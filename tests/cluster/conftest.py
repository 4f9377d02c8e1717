"""One real YARN and HDFS for all of these tests, and the lab whose nights run on it."""

import pytest

from tests.cluster.lab import Lab


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    try:
        lab.start()
        yield lab
    finally:
        lab.stop()


@pytest.fixture(scope="session")
def diagnosis(lab):
    """The first application on the cluster. It packs the environment, and has both nodes unpack it."""
    return lab.succeed("doctor")
