import importlib

import pytest

from fadecast.infra.airflow.dag_files import copy_dags


@pytest.fixture(scope="session")
def dag_module(tmp_path_factory):
    """Imports from editable copies, as a site's Airflow does."""
    folder = tmp_path_factory.mktemp("dags")
    copy_dags(folder, folder / "it's home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW_HOME", str(tmp_path_factory.mktemp("airflow")))
        patch.syspath_prepend(folder)
        yield importlib.import_module
