"""A company's YARN and HDFS for the numbered tests, and a cluster with Kerberos for those that ask."""

import pytest

from tests.cluster.lab import CompanyLab, SecureLab


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    with CompanyLab(tmp_path_factory.mktemp("lab")).running() as lab:
        yield lab


@pytest.fixture(scope="session")
def diagnosis(lab):
    """The first application on the cluster. It packs the environment, and has both nodes unpack it."""
    return lab.succeed("doctor")


@pytest.fixture(scope="module")
def secure_lab(tmp_path_factory):
    with SecureLab(tmp_path_factory.mktemp("secure")).running() as lab:
        yield lab
