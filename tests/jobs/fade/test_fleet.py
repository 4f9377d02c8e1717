import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.fade.cells import Cutoff
from fadecast.jobs.fade.fleet import Fleet
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.ingest import CELLS, CYCLES, DISCHARGE_CURVES


class CountingReader:
    def __init__(self, rows):
        self.rows = rows
        self.reads = []

    def read_cells(self, cell_ids, columns=None):
        self.reads.append(list(cell_ids))
        return self.rows.filter(pc.field("cell_id").isin(pa.array(cell_ids, pa.string())))


def test_the_pools_of_all_measures_come_from_one_reading_of_the_fleet():
    # Too many cells for all to be reference cells, which are read again with their curves.
    cell_ids = [f"cell-{number:02d}" for number in range(40)]
    cells = CELLS.from_rows({"cell_id": name, "nominal_capacity_ah": 2.0, "soh_basis": "regular"} for name in cell_ids)
    cycles = CountingReader(
        CYCLES.from_rows(
            {"cell_id": name, "cycle": cycle, "kind": "regular", "discharge_capacity_ah": 2 - 0.001 * cycle}
            | {"resistance_ohm": 0.02 + 0.001 * cycle if name != "cell-00" else None}
            for name in cell_ids
            for cycle in range(1, 10)
        )
    )
    curves = CountingReader(DISCHARGE_CURVES.from_rows([]))

    pools = Fleet(cells, cycles, curves, LifeSettings(eol_resistance=2.0), Cutoff()).pools(None)

    assert {measure: len(pool.cells) for measure, pool in pools.items()} == {"capacity": 40, "resistance": 39}
    assert cycles.reads.count(cell_ids) == 1
