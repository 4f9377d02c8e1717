import numpy as np

from fadecast.jobs.ingest.parse.raw_table import RawTable, TableKind
from fadecast.jobs.ingest.repair import row_checks
from fadecast.schemas.rules import Rule


def test_a_limit_of_zero_is_a_limit(monkeypatch):
    monkeypatch.setattr(row_checks, "CYCLE_RULES", (Rule("temperature_c", None, 0),))
    table = RawTable(TableKind.CYCLES, "table", {"temperature_c": np.array([-5.0, 0.0, 5.0])}, list)

    np.testing.assert_equal(row_checks.check_cycles(table).columns["temperature_c"], [-5, 0, np.nan])
