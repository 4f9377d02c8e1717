import pytest

from tests.made_up_runs import published


@pytest.fixture(params=["my%20home", "why? #1"])
def home(request, tmp_path):
    return tmp_path / request.param / "home"


def test_a_home_of_any_name_loads_publishes_and_is_maintained(night, fadecast, home, tmp_path, monkeypatch):
    night(4, cycles=32)
    night(5, cycles=42)
    monkeypatch.setenv("FADECAST_STORAGE__VACUUM_DAYS", "0")

    assert fadecast("job", "maintain")[0] == 0

    assert len(list((home / "lake" / "cycles").glob("attempt-*/*.parquet"))) == 1
    assert fadecast("query", "select count(*) from cycles", "--format", "csv")[1].split()[-1] == "84"
    assert published(home, "select count(*) from cycles") == [(84,)]
    assert list(tmp_path.iterdir()) == [home.parent]
