import json

import pandas as pd
import pytest

# The keys of expected.json that describe a file, and are not results.
NOTES = ("about", "tolerance", "summary_only")


def summarise(cycles):
    """Return a cell's capacities, and its number of cycles of each kind, under the keys of expected.json."""
    all_ah = [cycle["discharge_capacity_ah"] for cycle in cycles]
    kinds = [cycle["kind"] for cycle in cycles]
    capacities = {
        "total_discharge_ah": sum(all_ah),
        "largest_discharge_ah": max(all_ah, default=0),
        "discharge_ah": [ah for ah, kind in zip(all_ah, kinds, strict=True) if kind != "partial"],
    }
    return capacities, {kind: kinds.count(kind) for kind in ("partial", "reference")}


def test_real_exports_give_their_own_capacities(load_files, real_data):
    expected = json.loads((real_data / "vendors/expected.json").read_text())
    names = {name: f"export{number}" for number, name in enumerate(expected)}
    loaded = load_files({f"{cell}/log": (real_data / "vendors" / name).read_bytes() for name, cell in names.items()})

    assert {row["status"] for row in loaded.files.values()} == {"loaded"}
    for name, want in expected.items():
        capacities, kind_counts = summarise([cycle for cycle in loaded.cycles if cycle["cell_id"] == names[name]])
        assert want.keys() & capacities.keys(), f"{name} has no capacity to compare with"
        assert want.keys() <= {*capacities, *kind_counts, *NOTES}, f"{name} expects something that is not checked"
        for key in want.keys() & capacities.keys():
            assert capacities[key] == pytest.approx(want[key], rel=want["tolerance"]), (name, key)
        for key in want.keys() & kind_counts.keys():
            assert kind_counts[key] == want[key], (name, key)


def test_a_whole_life_matches_the_cyclers_counters(load_files, real_data):
    loaded = load_files({"cell.parquet": (real_data / "timeseries/calce_cs2/converted/CS2_36.parquet").read_bytes()})

    reported = pd.read_csv(real_data / "cycles/calce_cs2/cycles.csv.gz").query("cell_id == 'calce_CS2_36'")
    expected = [ah for ah in reported.discharge_capacity_ah if ah > 0.05]
    assert loaded.column("discharge_capacity_ah") == pytest.approx(expected, rel=1e-5)
    assert loaded.cells["cell"]["reuse_reason"] is None
