"""Forecasts how battery cells will fade and when their lives will end.

    import fadecast

    answer = fadecast.forecast(cycles, cells)
    answer.cell_status[["cell_id", "rul_cycles_p10", "rul_cycles_p50", "rul_cycles_p90"]]
    answer.plot()

None of this needs Java, Spark or TensorFlow. Bad input raises `FadecastError`, whose text names the cause and the fix.
"""

from fadecast.jobs.api.answer import Answer, forecast
from fadecast.jobs.api.logs import Logs, read
from fadecast.jobs.api.query import query
from fadecast.jobs.api.whatif import whatif
from fadecast.jobs.ingest.readers.formats import Format
from fadecast.schemas.errors import FadecastError

__all__ = ["Answer", "FadecastError", "Format", "Logs", "forecast", "query", "read", "whatif"]
