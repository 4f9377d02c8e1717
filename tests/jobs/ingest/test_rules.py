import numpy as np

from fadecast.jobs.ingest.mending import rules
from fadecast.schemas.logs import Reading
from fadecast.schemas.rules import Rule


def test_a_limit_of_zero_is_a_limit(monkeypatch):
    monkeypatch.setattr(rules, "CYCLE_RULES", (Rule("temperature_c", None, 0),))
    reading = Reading("cycles", "table", {"temperature_c": np.array([-5.0, 0.0, 5.0])}, list)
    rules.check_cycles(reading)

    np.testing.assert_equal(reading.columns["temperature_c"], [-5, 0, np.nan])
