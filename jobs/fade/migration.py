"""Opens a fade model of any release. One in an earlier format is fitted again from the lake, once."""

import json
from collections.abc import Callable
from functools import partial

from fadecast.jobs.fade.fleet import Fleet
from fadecast.jobs.fade.groups import map_cell_groups
from fadecast.jobs.lake import Snapshot
from fadecast.jobs.models.registry import Registry
from fadecast.lstm.fade.fit import CellSource, fit
from fadecast.lstm.fade.model import FadeModel
from fadecast.schemas.errors import OutdatedModelError
from fadecast.schemas.settings import Settings


def open_model(lake: Snapshot, settings: Settings, version: int, log: Callable[[str], None]) -> FadeModel:
    """Load a fade model from the registry. One in an earlier format is first fitted again.

    The refitted model is stored beside the old files, which stay as they are.
    """
    registry = Registry.of(lake, settings)
    try:
        model: FadeModel = registry.load(version)
    except OutdatedModelError:
        log(f"Model {version} is from an earlier release, so it is fitted again from the lake, once.")
        model = _refit(lake, settings, registry, version)
        registry.add_refitted(version, model)
    return model


def _refit(lake: Snapshot, settings: Settings, registry: Registry, version: int) -> FadeModel:
    """Fit a model in this process, on the cells as of the old model's date and with its kind of network."""
    row = registry.row(version)
    earlier = json.loads(row["settings"] or "{}").get("model", {})
    # Only the kind of network carries over. The other settings describe an older architecture, so today's are used.
    model_settings = settings.model.model_copy(update={"network": earlier.get("network", settings.model.network)})
    fleet = Fleet.on(row["run_date"], lake, settings.life)
    cells = CellSource(fleet.cell_ids(), fleet.histories, partial(map_cell_groups, None))
    model: FadeModel = fit(cells, model_settings, settings.train).model
    return model
