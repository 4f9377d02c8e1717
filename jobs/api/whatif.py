"""`fadecast.whatif`, which forecasts voltage and temperature under a planned load."""

import os
from functools import partial
from typing import TYPE_CHECKING

from fadecast.infra.hadoop_access import hadoop_access
from fadecast.infra.storage import Location
from fadecast.jobs.api.dataframe_input import parse_table
from fadecast.jobs.api.keywords import load_home_settings
from fadecast.jobs.api.log_input import TableOrPath, load_input
from fadecast.jobs.api.output import to_frame

if TYPE_CHECKING:
    import pandas as pd


def whatif(logs: TableOrPath, load: TableOrPath, home: "str | os.PathLike[str] | None" = None) -> "pd.DataFrame":
    """Forecast cells' voltage and temperature under a planned load, with the state model of the nightly runs.

    That model learns from raw logs, so at least one nightly run on raw logs must have finished in `home`.

    Args:
        logs: The cells' raw logs so far, as a file, a folder or a table. Each cell is forecast from its last sample.
        load: A table, or the path of a CSV file, with `cell_id`, `seconds_ahead` and `current_ampere`. A row gives the
            current from the row before up to its own time, at most 24 hours ahead. A positive current charges the cell.
        home: The folder with `fadecast.toml`. The default is $FADECAST_HOME, or else `fadecast-home`.

    Returns:
        A pandas DataFrame with a row for each row of `load`, and the columns of the table `state_forecast` except
        `run_id`: P10, P50 and P90 of the voltage, the temperature and the time until cut-off, and any `caution`.

    Raises:
        FadecastError: If the home has no state model, the logs hold no samples, or the load is invalid.

    Example:
        >>> load = pd.DataFrame({"cell_id": "A1", "seconds_ahead": [600, 900], "current_ampere": [-3.0, 0.0]})
        >>> fadecast.whatif("logs/", load)[["seconds_ahead", "voltage_volt_p50"]]
    """
    from fadecast.jobs.state import loads
    from fadecast.jobs.state import whatif as state

    settings = load_home_settings(home)
    if isinstance(load, str | os.PathLike):
        read_loads = partial(loads.read_loads, Location(os.fspath(load)))
    else:
        frame = parse_table(load, "load")
        header_and_rows = [list(frame.columns), *frame.itertuples(index=False)]
        read_loads = partial(loads.loads_from_rows, enumerate(header_and_rows, start=1), "`load`")
    with hadoop_access(settings):
        forecaster = state.current_forecaster(settings)
    loaded = load_input(logs, None, settings)
    rows = state.whatif(forecaster, loaded.tables().cells, loaded.measurements(), read_loads)
    return to_frame(rows, keep_model_version=True)
