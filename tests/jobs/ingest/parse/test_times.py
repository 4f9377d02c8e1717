from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from fadecast.jobs.ingest.parse.values import dates as times
from fadecast.jobs.ingest.parse.values.durations import parse_durations

MOMENT = datetime(2024, 5, 14, 21, 30, 5, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("26:03:04", 93784),
        ("0:00:01.25", 1.25),
        ("  1d 02:03:4.5", 93784.5),
        ("1 days 02:03:04", 93784),
        ("1-02:03:04", 93784),
        ("1.02:03:04", 93784),
        ("00:00:01,5", 1.5),
        ("00:00:01:500", 1.5),
        ("10:20:30:500", 37230.5),
        ("1:02:03:04", 93784),
        ("1:00:00 PM", 46800),
        ("soon", np.nan),
    ],
)
def test_durations(text, seconds):
    np.testing.assert_equal(parse_durations(pa.array([text, "0:00:07", None]))[0], [seconds, 7, np.nan])


@pytest.mark.parametrize(
    "text",
    [
        "2024-05-14 21:30:05",
        "2024/5/14 21:30:05.000",
        "2024-05-14T23:30:05+02:00",
        "2024-05-14T16:00:05-0530",
        "2024-05-14T21:30:05Z",
        "5/14/2024 9:30:05 PM",
        "14-May-24 9:30:05 pm",
        "May 14, 2024 21:30:05",
        "2024年5月14日 21:30:05",
    ],
)
def test_dates(text):
    assert times.parse_dates(pa.array([text])).seconds[0] == MOMENT


def test_a_day_that_does_not_exist_is_no_date():
    dates = times.parse_dates(pa.array(["14.05.2024 21:30:05", "30.02.2024 00:00:00"]))

    np.testing.assert_equal([dates.seconds, dates.day_first_seconds], [[np.nan, np.nan], [MOMENT, np.nan]])


@pytest.mark.parametrize("number", [MOMENT, MOMENT * 1e3, MOMENT * 1e7, MOMENT / 86400 + 25569])
def test_dates_as_numbers(number):
    assert times.dates_from_numbers(np.array([number])).seconds[0] == pytest.approx(MOMENT, abs=0.01, rel=0)


def test_the_repeated_hour_is_placed_by_the_order_of_the_rows():
    clock = ["01:50", "02:20", "02:50", "02:20", "02:50", "03:20"]
    local = times.parse_dates(pa.array([f"2023-10-29 {time}" for time in clock])).seconds

    utc = times.to_utc(local, "Europe/Berlin")

    assert utc[0] == datetime(2023, 10, 28, 23, 50, tzinfo=UTC).timestamp()
    assert list(np.diff(utc)) == [1800] * 5
