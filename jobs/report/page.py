"""Renders the report as one HTML file that needs no network."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import jinja2
import pyarrow as pa

from fadecast.infra.storage import Location
from fadecast.jobs.lake import RunRow, Snapshot
from fadecast.jobs.lake.damage import explain_damage
from fadecast.jobs.lake.nights import run_before, shown_run, unvoided_runs
from fadecast.jobs.lake.sql import connect
from fadecast.jobs.report import wording
from fadecast.jobs.report.banner import NEEDS_ATTENTION
from fadecast.jobs.report.health import Health, check_runs
from fadecast.jobs.report.page_values import template_values
from fadecast.jobs.report.report_source import ReportSource
from fadecast.schemas.ages import age_text
from fadecast.schemas.marts import NIGHT_OVERDUE_HOURS
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables import ALL_TABLES
from fadecast.schemas.tables.forecasts import CELL_STATUS, HISTORIES

# Beside the run before, a cell's chart shows the newest forecasts that are at least this many days old.
EARLIER_FORECAST_DAYS = (7, 30)


def report_path(settings: Settings, run_id: str) -> Path:
    """Return the path at which a run's report is kept."""
    return settings.home / "reports" / f"{run_id}.html"


def write_report(lake: Snapshot, settings: Settings, run_id: str | None = None) -> Path:
    """Write the report of `run_id` if it got as far as forecasting, and otherwise that of the current forecasts.

    Unless it is a past run's, it is also written to `report.html` in the home folder, which is then the path returned.
    """
    shown = shown_run(lake)
    run = next((run for run in unvoided_runs(lake) if run["run_id"] == run_id), shown)
    earlier = _earlier_runs(lake, run) if run else ()
    run_ids = [each["run_id"] for each in (run, *earlier) if each]
    with explain_damage(lake), connect(lake) as database:
        for table in HISTORIES:
            database.register(table.name, lake.reader(table).prune("run_id", run_ids).dataset())
        source = ReportSource(database, run, earlier, is_past=run != shown)
        health = None if source.is_past else check_runs(lake)
        page = _render(source, _life_settings_of(run) or settings.life, health)
    name = run_id or source.run_id
    paths = [report_path(settings, name)] if name else []
    if not source.is_past:
        paths.append(settings.home / "report.html")
    for path in paths:
        Location(str(path)).write_bytes(page.encode())
    return paths[-1]


def render_report(tables: Mapping[str, pa.Table], life: LifeSettings) -> str:
    """Return the report's HTML for one run's tables, held in memory by name. A missing table counts as empty."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
        for table in ALL_TABLES:
            rows = tables.get(table.name.removesuffix("_history"))
            database.register(table.name, table.schema.empty_table() if rows is None else rows)
        statuses = tables.get(CELL_STATUS.name, CELL_STATUS.schema.empty_table())
        runs = statuses.select(["run_id", "run_date", "model_version"]).slice(0, 1).to_pylist()
        backtest = tuple(tables["backtest"].to_pylist()) if "backtest" in tables else ()
        return _render(ReportSource(database, runs[0] if runs else None, backtest=backtest), life, health=None)


def _life_settings_of(run: RunRow | None) -> LifeSettings | None:
    """Return the [life] settings that a run began with, or None if it stored none. Today's may differ."""
    stored = json.loads(run["settings"] or "{}") if run else {}
    return LifeSettings(**stored["life"]) if "life" in stored else None


def _earlier_runs(lake: Snapshot, run: RunRow) -> tuple[RunRow, ...]:
    """Return the distinct runs whose forecasts are drawn beside this one's: the one before, then older ones."""
    days = (run["run_date"] - timedelta(days=age) for age in (0, *EARLIER_FORECAST_DAYS))
    found = (run_before(lake, run["run_id"], day) for day in days)
    return tuple({each["run_id"]: each for each in found if each}.values())


def _render(source: ReportSource, life: LifeSettings, health: Health | None) -> str:
    """Fill in the page's template. `health` is None unless the page shows a home's newest night."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fadecast.jobs.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"default": str, "separators": (",", ":")}
    environment.filters |= {"number": wording.format_number, "counted": wording.counted, "prose": wording.prose}
    environment.filters["age_text"] = age_text
    return environment.get_template("report.html").render(
        **template_values(source, life),
        health=health,
        overdue_hours=NIGHT_OVERDUE_HOURS,
        overdue_headline=NEEDS_ATTENTION,
        now=datetime.now(UTC),
    )
