"""Renders the report as one HTML file that needs no network."""

import re
from datetime import UTC, datetime
from importlib.metadata import distribution
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from infra.storage import Location
from jobs.lake import Snapshot
from jobs.lake.nights import forecast_runs, shown_run
from jobs.report.contents import gather
from jobs.report.health import check_health
from schemas.settings import Settings


def report_path(settings: Settings, run_id: str) -> Path:
    return settings.home / "reports" / f"{run_id}.html"


def write_report(lake: Snapshot, settings: Settings, run_id: str | None = None) -> Path:
    """The report of `run_id` if it got as far as forecasting, and otherwise of the forecasts that stand.

    Unless it is a past run's, it is also `report.html` in the home folder, which is then the path returned.
    """
    shown = shown_run(lake)
    run = next((run for run in forecast_runs(lake) if run["run_id"] == run_id), shown)
    now = datetime.now(UTC)
    page = _template().render(
        **gather(lake, run),
        health=check_health(lake, now),
        is_past=run != shown,
        life=settings.life,
        now=now,
        chart_library=_chart_library(),
    )
    name = run_id or (run["run_id"] if run else None)
    paths = [*([report_path(settings, name)] if name else []), *([settings.home / "report.html"] * (run == shown))]
    for path in paths:
        Location(str(path)).write_bytes(page.encode())
    return paths[-1]


def _chart_library() -> list[str]:
    """BokehJS, from the package's files: importing Bokeh itself would take longer than the whole report."""
    folder = distribution("bokeh").locate_file("bokeh/server/static/js")
    return [Path(str(folder), name).read_text(encoding="utf-8") for name in ("bokeh.min.js", "bokeh-api.min.js")]


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jobs.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"default": str, "separators": (",", ":")}
    environment.filters["number"] = lambda value, form=",.0f": "" if value is None else format(value, form)
    environment.filters["prose"] = _prose
    return environment.get_template("report.html")


def _prose(text: str | None) -> Markup:
    """Escaped, with the `names` in a message set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text or "")))
