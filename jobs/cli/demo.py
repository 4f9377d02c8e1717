"""`fadecast demo`: take a simulated fleet through the nightly DAG."""

import argparse
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from fadecast.jobs.api.home import default_home
from fadecast.jobs.cli.terminal import print_table, report_progress
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.loading import SETTINGS_FILE

DEMO_HOME = "fadecast-demo"
CELL_COUNT = 48
# One cell gets a loose contact this long before the first demo, so that there is an anomaly to show.
LOOSE_CONTACT_AGE = timedelta(hours=20)
DEMO_SETTINGS = """[life]
target_cycles = 250
use = [{name = "in use", temperature_c = 25, depth_of_discharge = 1, cycles_per_year = 100}]
"""
LIFE_IN_USE_QUERY = """
    select temperature_c as "°C", depth_of_discharge as depth, life_p50 as cycles,
        format('{:.0f} to {:.0f}', life_p10, life_p90) as "80% band", note
    from life_in_use order by part
"""
NEAREST_END_OF_LIFE_QUERY = """
    select cell_id as cell, origin_cycle as cycle, format('{:.1f}%', 100 * soh) as soh, rul_cycles_p50 as "cycles left",
        concat(rul_cycles_p10, ' to ', rul_cycles_p90) as "80% band", eol_date_p50 as "end of life"
    from cell_status where rul_cycles_p50 > 0 order by eol_date_p50, cell_id limit 8
"""
NEXT_HOUR_QUERY = """
    select cell_id as cell, format('{:+.1f} A', current_ampere) as current,
        format('{:.3f} V', voltage_volt_p50) as voltage,
        format('{:.3f} to {:.3f}', voltage_volt_p10, voltage_volt_p90) as "80% band",
        format('{:.2f} Ah', charge_left_ah) as "charge left"
    from state_forecast where seconds_ahead = 3600 order by origin_time desc, cell_id limit 4
"""
ANOMALIES_QUERY = """
    select cell_id as cell, strftime(start_time at time zone 'UTC', '%Y-%m-%d %H:%M') as since, measure,
        format('{:.3f}', expected) as expected, format('{:.3f}', seen) as seen, likely_cause as "likely cause"
    from anomalies order by start_time desc limit 4
"""
QUERIES_BY_TITLE = {
    "The running cells nearest end of life": NEAREST_END_OF_LIFE_QUERY,
    "The life of a new cell in use, from the tests at 35 to 55 °C": LIFE_IN_USE_QUERY,
    "Some cells an hour after their last sample, on their usual routine": NEXT_HOUR_QUERY,
    "Anomalies": ANOMALIES_QUERY,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Give `--home` its own default, so that the demo stays out of a real home."""
    parser.set_defaults(home=default_home(DEMO_HOME))


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Write the logs of a simulated fleet, run the nightly DAG on them in Airflow, and print some results."""
    import duckdb

    from fadecast.infra.airflow.single_run import run_nightly_dag
    from fadecast.infra.java import require_java
    from fadecast.jobs.simulator import simulate_fleet, write_raw_logs

    require_java()
    now = datetime.now(UTC)
    inbox = settings.home / "simulated-inbox"
    first_demo = _first_demo_time(settings, now)
    fleet = simulate_fleet(CELL_COUNT, first_demo, accelerated=True)
    rows = write_raw_logs(inbox, fleet, now, loose_contact_at=first_demo - LOOSE_CONTACT_AGE)
    report_progress(
        f"Simulated an accelerated test of {CELL_COUNT} cells: {rows:,} rows of raw logs, with a few faults, in {inbox}"
    )
    report_progress("Running the fadecast_nightly DAG in Airflow...")
    if not (settings_file := settings.home / SETTINGS_FILE).exists():
        settings_file.write_text(DEMO_SETTINGS)
    os.environ.setdefault("FADECAST_TRAIN__WORKERS", "2")
    run_nightly_dag(settings.home, str(inbox), now.date(), report_progress)
    with duckdb.connect(settings.publish_destination, read_only=True) as database:
        for title, query in QUERIES_BY_TITLE.items():
            result = database.sql(query)
            print(f"\n{title}:\n")
            print_table(result.columns, result.fetchall())
    print(f"\nTables: {settings.publish_destination}\nReport: {settings.home / 'report.html'}")
    print(f'Try:    fadecast query "select * from fleet_by_lot" --home {args.home}')


def _first_demo_time(settings: Settings, now: datetime) -> datetime:
    """Return when the demo first ran in this home, and record `now` if this is the first time.

    The fleet is simulated from that time, so a demo on a later day finds the same cells a little older.

    Raises:
        UsageError: If the home is in real use: it publishes to PostgreSQL, or has a lake that no demo made.
    """
    from fadecast.jobs.lake import Lake

    time_file = Path(settings.home, "simulated-since.txt")
    if settings.publish.postgres_url or (Lake.of(settings).exists() and not time_file.exists()):
        raise UsageError(f"{settings.home} is in real use, and simulated cells must stay out. Name another --home.")
    if not time_file.exists():
        time_file.parent.mkdir(parents=True, exist_ok=True)
        time_file.write_text(now.isoformat())
    return datetime.fromisoformat(time_file.read_text())
