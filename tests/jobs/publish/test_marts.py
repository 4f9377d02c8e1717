from functools import partial

import pytest

from tests.bi_cases import BiCases
from tests.made_up_runs import published, store_run


@pytest.fixture
def ask(home):
    return partial(published, home)


class TestOnDuckDb(BiCases):
    def test_marts_have_primary_keys(self, settings, fadecast, ask):
        store_run(settings, 1)
        fadecast("job", "publish")
        keys = "select table_name, constraint_column_names from duckdb_constraints() where constraint_type ^@ 'PRIMARY'"

        assert dict(ask(keys)) == {
            "cell_overview": ["cell_id"],
            "cycle_soh": ["cell_id", "cycle"],
            "daily_runs": ["run_date"],
            "forecast_vs_actual": ["run_id", "cell_id", "horizon"],
        }
