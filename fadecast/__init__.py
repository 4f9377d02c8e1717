"""Forecasts how battery cells will fade, and when they will reach end of life.

- `forecast` takes cycler logs or a table of capacities, and returns an `Answer` with tables, plots and a report.
- `backtest` measures how well `forecast` would have done on the same cells earlier in their test.
- `read` turns cycler logs into tables of cycles and samples.
- `query`, `spark_table` and `whatif` use the tables and models that nightly runs have stored.

Only `spark_table` needs Java and Spark, and nothing here needs TensorFlow. Unusable input raises `FadecastError`, whose
message names the cause and the fix.

Example:
    >>> import fadecast
    >>> answer = fadecast.forecast("logs/")
    >>> answer.cell_status[["cell_id", "rul_cycles_p10", "rul_cycles_p50", "rul_cycles_p90"]]
    >>> answer.plot()
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fadecast.jobs.api.answer import Answer, backtest, forecast
    from fadecast.jobs.api.logs import Logs, read
    from fadecast.jobs.api.query import query
    from fadecast.jobs.api.spark_table import spark_table
    from fadecast.jobs.api.whatif import whatif
    from fadecast.jobs.ingest.parse.formats import Format
    from fadecast.schemas.errors import FadecastError

__all__ = [
    "Answer",
    "FadecastError",
    "Format",
    "Logs",
    "backtest",
    "forecast",
    "query",
    "read",
    "spark_table",
    "whatif",
]

# Every command and worker imports this package, so each name is loaded only when it is first used.
_MODULES = {
    "Answer": "jobs.api.answer",
    "FadecastError": "schemas.errors",
    "Format": "jobs.ingest.parse.formats",
    "Logs": "jobs.api.logs",
    "backtest": "jobs.api.answer",
    "forecast": "jobs.api.answer",
    "query": "jobs.api.query",
    "read": "jobs.api.logs",
    "spark_table": "jobs.api.spark_table",
    "whatif": "jobs.api.whatif",
}


def __getattr__(name: str) -> object:
    """Import and return a public name on first use."""
    if name not in _MODULES:
        raise AttributeError(f"module 'fadecast' has no attribute {name!r}")
    return getattr(import_module(f"fadecast.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    """Return the public names, including those that are not imported yet."""
    return __all__
