"""Opens a fade model of any release. One in an earlier format is fitted again from the lake, once."""

import json
from collections.abc import Callable
from functools import partial

from fadecast.jobs.fade.fleet import Fleet
from fadecast.jobs.fade.groups import for_each_group
from fadecast.jobs.lake import Snapshot
from fadecast.jobs.models.registry import Registry
from fadecast.lstm.fade.fit import Cells, fit
from fadecast.lstm.fade.model import FadeModel
from fadecast.schemas.errors import OutdatedModelError
from fadecast.schemas.settings import Settings


def open_model(lake: Snapshot, settings: Settings, version: int, say: Callable[[str], None]) -> FadeModel:
    """The refitted model sees the cells as of the old one's date, and is stored beside its files, which stay."""
    registry = Registry.of(lake, settings)
    try:
        model: FadeModel = registry.load(version)
    except OutdatedModelError:
        say(f"Model {version} is from an earlier release, so it is fitted again from the lake, once.")
        model = _refitted(lake, settings, registry, version)
        registry.add_refitted(version, model)
    return model


def _refitted(lake: Snapshot, settings: Settings, registry: Registry, version: int) -> FadeModel:
    row = registry.row(version)
    earlier = json.loads(row["settings"] or "{}").get("model", {})
    # Only the kind of network carries over. The other settings describe one that has gone, so today's are used.
    model_settings = settings.model.model_copy(update={"network": earlier.get("network", settings.model.network)})
    fleet = Fleet.on(row["run_date"], lake, settings.life)
    cells = Cells(fleet.cell_ids(), fleet.histories, partial(for_each_group, None))
    model: FadeModel = fit(cells, model_settings, settings.train).model
    return model
