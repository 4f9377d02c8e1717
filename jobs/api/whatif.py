"""`fadecast.whatif`"""

import os
from functools import partial
from typing import TYPE_CHECKING

from fadecast.infra.hadoop_access import hadoop_access
from fadecast.infra.storage import Location
from fadecast.jobs.api.dataframe_input import checked
from fadecast.jobs.api.log_input import TableOrPath, load_input, to_frame
from fadecast.jobs.api.query import settings_of

if TYPE_CHECKING:
    import pandas as pd


def whatif(logs: TableOrPath, load: TableOrPath, home: "str | os.PathLike[str] | None" = None) -> "pd.DataFrame":
    """Forecasts voltage and temperature under a planned load, with the current state model of a home.

    `logs` are the cells' raw logs so far. `load` has `cell_id`, `seconds_ahead` and `current_ampere`, and each of its
    rows is answered by a row with the columns of `state_forecast`. Raises `FadecastError` for unusable input.
    """
    from fadecast.jobs.state import loads
    from fadecast.jobs.state import whatif as state

    settings = settings_of(home)
    if isinstance(load, str | os.PathLike):
        planned = partial(loads.read_loads, Location(os.fspath(load)))
    else:
        frame = checked(load, "load")
        planned = partial(
            loads.loads_from_rows, enumerate([list(frame.columns), *frame.itertuples(index=False)], 1), "`load`"
        )
    with hadoop_access(settings):
        forecaster = state.current_forecaster(settings)
    loaded = load_input(logs, None, settings)
    return to_frame(state.whatif(forecaster, loaded.tables().cells, loaded.measurements(), planned))
