import json

import pandas as pd
import pytest


def test_real_exports_give_their_own_capacities(load_files, real_data):
    expected = json.loads((real_data / "vendors/expected.json").read_text())
    names = {name: f"export{number}" for number, name in enumerate(expected)}
    loaded = load_files({f"{cell}/log": (real_data / "vendors" / name).read_bytes() for name, cell in names.items()})

    assert {row["status"] for row in loaded.files.values()} == {"loaded"}
    for name, want in expected.items():
        cycles = [cycle for cycle in loaded.cycles if cycle["cell_id"] == names[name]]
        full = [cycle["discharge_capacity_ah"] for cycle in cycles if cycle["kind"] != "partial"]
        total = sum(cycle["discharge_capacity_ah"] for cycle in cycles)
        assert total == pytest.approx(want.get("total_discharge_ah", total), rel=want["tolerance"]), name
        assert full == pytest.approx(want.get("discharge_ah", full), rel=want["tolerance"]), name


def test_a_whole_life_matches_the_cyclers_counters(load_files, real_data):
    loaded = load_files({"cell.parquet": (real_data / "timeseries/calce_cs2/converted/CS2_36.parquet").read_bytes()})

    reported = pd.read_csv(real_data / "cycles/calce_cs2/cycles.csv.gz").query("cell_id == 'calce_CS2_36'")
    expected = [ah for ah in reported.discharge_capacity_ah if ah > 0.05]
    assert loaded.column("discharge_capacity_ah") == pytest.approx(expected, rel=1e-5)
    assert loaded.cells["cell"]["reuse_reason"] is None
