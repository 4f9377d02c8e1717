from importlib.metadata import EntryPoint

import pandas as pd
import pytest

from fadecast.jobs.ingest.parse import formats
from fadecast.jobs.ingest.parse.headers import layout
from fadecast.schemas.errors import UsageError
from tests import cycler
from tests.cycler import format_as_clock, resetting_counter

CYCLES = cycler.fading(3)
TRUTH = pytest.approx([cycle.capacity_ah for cycle in CYCLES], rel=0.001)
LOG = cycler.run(CYCLES)
CHARGED, DISCHARGED = (resetting_counter(LOG, counter, "cycle") for counter in ("charged", "discharged"))
ODD_NAMES = pd.DataFrame({"Dauer": LOG.time / 60, "I_cell": LOG.current * 1000, "U_cell": LOG.voltage})


def export(preamble, separator, columns):
    return preamble + pd.DataFrame(columns).to_csv(index=False, sep=separator)


def nested():
    lines = ["Cycle Index,Chg. Cap.(Ah),DChg. Cap.(Ah)", ",Step Index,Step Type,Step Time"]
    lines.append(",,DataPoint,Time,Total Time,Current(A),Voltage(V)")
    for (cycle, step), rows in LOG.groupby(["cycle", "step"]):
        lines += [f"{cycle},9,9"] * (step == 1) + [f",{step},Rest,00:10:00"]
        times = zip(
            format_as_clock(rows.step_time), format_as_clock(rows.time), rows.current, rows.voltage, strict=True
        )
        lines += [",,1,{},{},{},{}".format(*row) for row in times]
    return "\n".join(lines) + "\n"


EXPORTS = {
    "Arbin": cycler.arbin(LOG).rename(columns=lambda name: name.partition("(")[0]),
    "Maccor": cycler.maccor(LOG).rename(columns={"Test (Sec)": "TestTime"}).assign(TestTime=LOG.time / 60),
    "Neware": cycler.neware(LOG),
    "Neware nested": nested(),
    "Neware Chinese": export("", ",", {
        "循环号": LOG.cycle, "工步类型": LOG.state.map({"C": "恒流充电", "D": "恒流放电", "R": "搁置"}),
        "总时间": format_as_clock(LOG.time), "电流(A)": LOG.current.abs(), "电压(V)": LOG.voltage}),
    "BioLogic": export("EC-Lab ASCII FILE\nNb header lines : 4\n\n", "\t", {
        "mode": 1, "time/s": LOG.time, "Ewe/V": LOG.voltage, "<I>/mA": LOG.current * 1000,
        "(Q-Qo)/mA.h": (LOG.charged - LOG.discharged) * 1000}),
    "BaSyTec": export("~Resultfile\n~\n", "\t", {
        "~Time[h]": LOG.time / 3600, "DataSet": 1, "State": 1,
        "Command": LOG.state.map({"C": "Charge", "D": "Discharge", "R": "Pause"}),
        "U[V]": LOG.voltage, "I[A]": LOG.current, "Ah-Cyc-Charge": CHARGED, "Ah-Cyc-Discharge": DISCHARGED}),
    "Novonix": export("[Summary]\n[End Summary]\n[Data]\n", ",", {
        "Step Type": 7, "Run Time (h)": LOG.time / 3600, "Current (A)": LOG.current, "Potential (V)": LOG.voltage,
        "Capacity (Ah)": LOG.charged - LOG.discharged}),
    "Landt": export("cell model:,,\n", ",", {
        "channel_index": 1, "test_time_s": LOG.time, "current_A": LOG.current, "voltage_V": LOG.voltage,
        "discharge_capacity_Ah": DISCHARGED, "step_name": LOG.state}),
    "PEC": export("Test:,187\n", ",", {
        "Cell": 1, "Rack": "R", "Shelf": 1, "Position": 1, "Cell ID": "", "Total Time (Seconds)": LOG.time,
        "Voltage (mV)": LOG.voltage * 1000, "Current (mA)": LOG.current * 1000, "Discharge Capacity (mWh)": 9,
        "Discharge Capacity (mAh)": DISCHARGED * 1000}),
    "Battery Archive": export("", ",", {
        "Test_Time (s)": LOG.time, "Cycle_Index": LOG.cycle, "Current (A)": LOG.current, "Voltage (V)": LOG.voltage,
        "Environment_Temperature (C)": None}),
    "BDF": cycler.bdf(LOG),
    "BDF labels": export("", ",", {"Test Time / s": LOG.time, "Voltage / V": LOG.voltage, "Current / A": LOG.current}),
}  # fmt: skip


@pytest.mark.parametrize("name", EXPORTS)
def test_a_format_is_known_by_its_content(load_files, name):
    loaded = load_files({"cell-7.dat": EXPORTS[name]})

    assert name.startswith(loaded.files["cell-7.dat"]["format"])
    assert loaded.full_ah == TRUTH
    assert (set(loaded.column("cell_id")), loaded.column("cycle")) == ({"cell-7"}, [1, 2, 3])
    assert "counter_disagrees" not in loaded.findings


def test_an_index_gives_each_file_its_cell_and_its_time(load_files):
    files, index = {}, ["type,start_time,battery_id,filename", "charge,[2008. 4. 1. 0. 0. 0.],B9,absent.csv"]
    for number, (_, rows) in enumerate(LOG.groupby(["cycle", LOG.step > 2])):
        name = f"{9 - number}.csv"
        files[f"export/data/{name}"] = pd.DataFrame(
            {"Voltage_measured": rows.voltage, "Current_measured": rows.current, "Time": rows.time - rows.time.min()}
        )
        index.append(f"test,[2.008e+03 4.0 2.0 {2 * number}. 0. 1.5e+01],B5,{name}")
    sweep = "Sense_current,Battery_impedance\n(1-4j),(0.1+0.2j)\n"
    loaded = load_files(files | {"export/metadata.csv": "\n".join(index), "export/data/z.csv": sweep})

    assert loaded.full_ah == TRUTH
    assert list(loaded.cells) == ["B5"]
    assert str(loaded.cycles[0]["start_time"]) == "2008-04-02 00:00:15+00:00"
    assert loaded.findings["index_files_absent"]["rows"] == 1
    assert loaded.files["export/data/z.csv"]["status"] == "ignored"


@pytest.mark.parametrize(("date_order", "day"), [("day_first", "2024-04-03"), ("month_first", "2024-03-04")])
def test_the_setting_decides_an_indexs_ambiguous_dates(load_files, date_order, day):
    log = pd.DataFrame({"Voltage_measured": LOG.voltage, "Current_measured": LOG.current, "Time": LOG.time})
    index = "start_time,battery_id,filename\n03/04/2024 08:00:00,B5,1.csv\n"

    loaded = load_files({"data/1.csv": log, "metadata.csv": index}, date_order=date_order)

    assert str(loaded.cycles[0]["start_time"]).startswith(day)


def test_the_settings_map_a_labs_own_columns(load_files):
    columns = {"Dauer": "Time (min)", "i cell": "Current (mA)", "U_cell": "Voltage (V)"}

    assert "ingest.columns" in load_files({"log.csv": ODD_NAMES}).refusal
    assert load_files({"log.csv": ODD_NAMES}, columns=columns).full_ah == TRUTH
    with pytest.raises(UsageError, match="maps `Dauer` to `Duration of it`"):
        load_files({"log.csv": ODD_NAMES}, columns={"Dauer": "Duration of it"})


HOME_MADE = formats.Format(
    "Home-made", ("Dauer, I_cell",), ("min", "mA", "V"), {"Dauer": "Time", "I_cell": "Current", "U_cell": "Voltage"}
)


@pytest.fixture
def plug_in(monkeypatch):
    caches = (formats.known_formats, formats._formats_by_mark, layout.layout_of)

    def install(found):
        monkeypatch.setattr(EntryPoint, "load", lambda _: found)
        monkeypatch.setattr("importlib.metadata.entry_points", lambda group: [EntryPoint("ours", "lab:FORMAT", group)])
        [cache.cache_clear() for cache in caches]

    yield install
    [cache.cache_clear() for cache in caches]


def test_a_plug_in_adds_a_format(load_files, plug_in):
    plug_in(HOME_MADE)
    loaded = load_files({"log.csv": ODD_NAMES})

    assert (loaded.files["log.csv"]["format"], loaded.full_ah) == ("Home-made", TRUTH)


def test_a_format_with_a_mistake_in_its_arguments_is_refused_when_it_is_made():
    with pytest.raises(UsageError, match=r"`marks` .* must be a tuple"):
        formats.Format("Rig", marks="I_cell, U_cell")
    with pytest.raises(UsageError, match=r"`units` .* must be a tuple"):
        formats.Format("Rig", marks=("I_cell, U_cell",), units="mA")
    with pytest.raises(UsageError, match="unknown unit `minz`"):
        formats.Format("Rig", marks=("I_cell, U_cell",), units=("V", "minz"))


def test_a_plug_in_that_is_no_format_is_named(load_files, plug_in):
    plug_in("something else")
    with pytest.raises(UsageError, match="plug-in `ours`"):
        load_files({"log.csv": ODD_NAMES})
