"""A company's YARN and HDFS for the numbered tests, and a cluster with Kerberos for those that ask."""

import pytest

from tests.cluster.deployments import CompanyDeployment, SecureDeployment


@pytest.fixture(scope="session")
def deployment(tmp_path_factory):
    with CompanyDeployment(tmp_path_factory.mktemp("lab")).running() as deployment:
        yield deployment


@pytest.fixture(scope="session")
def diagnosis(deployment):
    """The first application on the cluster. It packs the environment, and has both nodes unpack it."""
    return deployment.succeed("doctor")


@pytest.fixture(scope="module")
def secure_deployment(tmp_path_factory):
    with SecureDeployment(tmp_path_factory.mktemp("secure")).running() as deployment:
        yield deployment
