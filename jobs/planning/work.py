"""How much a step has to do, from listings and table metadata alone."""

from infra.storage import Location
from jobs.lake import Snapshot
from jobs.planning.prediction import Work
from schemas.settings import Settings
from schemas.tables.ingest import CYCLES, FILES


def measure_work(step: str, settings: Settings, inbox: Location, tables: Snapshot) -> Work:
    if step == "ingest":
        return Work(step, _new_bytes(inbox, tables) / 1e6)
    windows = settings.train.steps * settings.train.batch if step == "train" else 0
    return Work(step, sum(file.rows for file in tables.data_files(CYCLES)) / 1000, windows / 1000)


def _new_bytes(inbox: Location, tables: Snapshot) -> int:
    known = dict(zip(*tables.read(FILES, ["path", "size_bytes"]).to_pydict().values(), strict=True))
    return sum(entry.size for entry in inbox.walk() if known.get(entry.path) != entry.size)
