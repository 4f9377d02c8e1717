"""Column names by meaning. To teach fadecast a new spelling, add it here; the earlier name wins within a file."""

from typing import NamedTuple

from fadecast.jobs.ingest.readers.units import bare
from fadecast.schemas import logs


class Term(NamedTuple):
    dimension: str
    names: str
    """Separated by commas. Case, spaces and punctuation do not matter."""


CELL_ID = Term("label", "cell id, battery id, cell name, battery name, cell, battery, sample id, 电池编号, 电芯编号")
# These name cells only where `several_cells` finds that they do.
POSSIBLE_IDS = {
    "sample": Term(
        "label",
        "cell no, cell number, cell nr, cell num, cell code, cell label, battery no, battery number, sample name, "
        "sample, sample no, sample number, specimen, specimen id, dut, zelle, id, 电池, 电芯, 样品",
    ),
    "barcode": Term("label", "barcode, bar code, serial number, serial no, serial, sn, 条码"),
    "channel": Term("label", "channel, channel id, channel no, channel number, channel index, chan, ch, kanal, 通道"),
}
CYCLE = Term(
    "count",
    "cycle, cycle index, cycle number, cycle count, cycle c, cyc, cycle no, cycle num, cycle id, cyc count, "
    "total cycle, cycle nr, cycles, equivalent full cycles, efc, cycle p, zyklus, "
    "循环号, 循环序号, 循环, 循环次数, サイクル, サイクル数",
)
IN = ("charge", "charging", "charged", "chg", "chrg", "ch", "in")
OUT = ("discharge", "discharging", "discharged", "dchg", "dischg", "disch", "dch", "dis", "dsg", "out")


def _directed(nouns: str, directions: tuple[str, ...], initial: str) -> str:
    """Each noun with a direction before or after it, as in `Discharge capacity`, `Q out` and `CapD`."""
    return ", ".join(
        name
        for noun in nouns.split(", ")
        for name in (*(f"{way} {noun}, {noun} {way}" for way in directions), f"{noun} {initial}")
    )


CHARGED = Term(
    "charge",
    f"{_directed('capacity, cap, q, ah', IN, 'c')}, cycle charging capacity, ah cyc charge, capacitance chg, "
    "ladekapazität, 充电容量, step charging capacity, step charge capacity, 充電容量",
)
DISCHARGED = Term(
    "charge",
    f"{_directed('capacity, cap, q, ah', OUT, 'd')}, cycle discharging capacity, ah cyc discharge, capacitance dchg, "
    "entladekapazität, 放电容量, step discharging capacity, step discharge capacity, 放電容量",
)
TEMPERATURE = Term(
    "temperature",
    "cell temperature, cell surface temperature, surface temperature, temperature measured, temperature, temp, "
    "temperature t1, surface temperature t1, t1, temp 1, temperature 1, aux temperature, aux temperature 1, "
    "logtemp001, temperature a1, mean temperature, average temperature, discharge mean temperature, tavg, "
    "temperatur, 温度, "
    "ambient temperature, environment temperature, chamber temperature, test temperature, evtemp",
)
RESISTANCE = Term(
    "resistance", "internal resistance, dc internal resistance, resistance, dcir, dc ir, r dc, ir, 内阻, 直流内阻"
)
CLOCK_NAMES = (
    "unix time, date time, date and time, timestamp, dpt time, dpt, date time iso string, absolute time, real time, "
    "realtime, system time, sys time, epoch time, date, datum, 绝对时间, 日期, 系统时间"
)

LOG = {
    logs.TIME: Term(
        "time",
        "test time, total time, cumulative time, run time, elapsed time, test, total test time, prog time, "
        "总时间, 测试时间, 累计时间, time, t, elapsed, relative time, zeit, 时间, 相对时间, 時間",
    ),
    logs.CLOCK: Term("clock", CLOCK_NAMES),
    logs.STEP_TIME: Term("time", "step time, step, t step, time in step, 工步时间"),
    logs.VOLTAGE: Term(
        "voltage",
        "voltage, voltage measured, cell voltage, volts, potential, ecell, ewe-ece, ewe, terminal voltage, "
        "battery voltage, volt, vol, u, v, e, spannung, tension, 电压, 電圧",
    ),
    logs.CURRENT: Term(
        "current",
        "current, current measured, cell current, amps, battery current, cur, curr, i, strom, courant, 电流, 電流",
    ),
    logs.CYCLE: CYCLE,
    logs.STEP: Term("count", "step index, step, step id, step number, step count, step no, ns, line, 工步号, 工步序号"),
    logs.STATE: Term(
        "state", "command, step type, step name, md, state, status, mode, step mode, 工步类型, 工步状态, 状态, 工步名称"
    ),
    logs.CHARGED: CHARGED,
    logs.DISCHARGED: DISCHARGED,
    logs.MOVED: Term(
        "charge",
        "capacity, amp hr, cap, step capacity, step cumulative capacity, cumulative capacity, q, kapazität, 容量",
    ),
    logs.BALANCE: Term("charge", "net capacity, q qo, ah accu, ah, step net capacity"),
    logs.TEMPERATURE: TEMPERATURE,
    logs.RESISTANCE: RESISTANCE,
    "cell_id": CELL_ID,
    **POSSIBLE_IDS,
}

CAPACITY_NAMES = f"{DISCHARGED.names}, discharge, dchg, capacity, cap, amp hr, q, kapazität, 容量"
CYCLES = {
    "cell_id": CELL_ID,
    **POSSIBLE_IDS,
    "cycle": CYCLE,
    "elapsed_days": Term(
        "age",
        "elapsed, storage time, time in storage, storage duration, storage, in storage, stored, calendar age, age, "
        "ageing time, aging time, elapsed time, time, lagerzeit, 存储时间",
    ),
    "kind": Term("label", "kind, cycle kind, cycle type"),
    "discharge_capacity_ah": Term("charge", CAPACITY_NAMES),
    "specific_capacity": Term(
        "specific",
        f"specific discharge capacity, {_directed('specific capacity, spec cap, spe cap', OUT, 'd')}, 放电比容量, "
        f"{CAPACITY_NAMES}, specific capacity, spec cap, areal capacity, 比容量",
    ),
    "retention": Term(
        "fraction",
        "soh, state of health, capacity retention, discharge capacity retention, retention, cap retention, "
        "relative capacity, normalized capacity, normalised capacity, remaining capacity, capacity retained, "
        f"容量保持率, {CAPACITY_NAMES}",
    ),
    "charge_capacity_ah": Term("charge", f"{CHARGED.names}, charge, chg"),
    "discharge_energy_wh": Term(
        "energy", "discharge energy, discharging energy, dchg energy, energy discharge, wh out, 放电能量, discharge"
    ),
    "charge_energy_wh": Term(
        "energy", "charge energy, charging energy, chg energy, energy charge, wh in, 充电能量, charge"
    ),
    "resistance_ohm": RESISTANCE,
    "temperature_c": TEMPERATURE,
    "discharge_current_a": Term("current", "discharge current, min current, 放电电流"),
    "cutoff_v": Term("voltage", "min voltage, discharge end voltage, vmin, cutoff voltage"),
    "top_v": Term("voltage", "max voltage, vmax, vmax on cycle"),
    "start_time": Term("clock", "start time, start date, 开始时间"),
    "end_time": Term("clock", f"end time, end date, 结束时间, {CLOCK_NAMES}"),
}

CELLS = {
    "cell_id": Term("label", f"{CELL_ID.names}, id, name, {POSSIBLE_IDS['sample'].names}"),
    "nominal_capacity_ah": Term(
        "charge", "nominal capacity, rated capacity, nominal, design capacity, capacity, 标称容量, 额定容量"
    ),
    "chemistry": Term("label", "chemistry, cathode"),
    "protocol": Term("label", "protocol"),
    "lot": Term("label", "lot, batch, lot id"),
    "temperature_c": TEMPERATURE,
    "eol_threshold": Term("fraction", "eol threshold, end of life threshold, end of life, eol, threshold"),
    "eol_reference": Term("label", "eol reference, end of life reference"),
    "state": Term("label", "state, status"),
    "storage_soc": Term("fraction", "storage soc, soc, storage state of charge, state of charge"),
    "charge_c_rate": Term(
        "rate", "charge c rate, charge rate, charging rate, charging c rate, c rate charge, chg rate"
    ),
    "discharge_c_rate": Term(
        "rate", "discharge c rate, discharge rate, discharging rate, discharging c rate, c rate discharge, dchg rate"
    ),
    "depth_of_discharge": Term("fraction", "depth of discharge, dod, depth, cycle depth"),
    "mean_soc": Term("fraction", "mean soc, average soc, avg soc, mid soc, mean state of charge"),
    "target_life": Term(
        "count", "target life, target, target cycles, target days, target life cycles, target life days"
    ),
    "paused": Term("label", "paused"),
    "retired": Term("label", "retired"),
    "failed": Term("label", "failed"),
    "failure_mode": Term("label", "failure mode, failure, failure cause, failure reason"),
    "cycler": Term("label", "cycler, cycler id, cycler name, tester"),
    "channel": Term("label", POSSIBLE_IDS["channel"].names),
    "from": Term("clock", "from, from date, channel from"),
    "until": Term("clock", "until, until date, to, channel until"),
}

VOCABULARIES = {"log": LOG, "cycles": CYCLES, "cells": CELLS}

# Names that are a unit as well.
SELF_EVIDENT = {
    "amps": "Current (A)",
    "mamps": "Current (mA)",
    "volts": "Voltage (V)",
    "amphr": "Capacity (Ah)",
    "amphours": "Capacity (Ah)",
    "amphourscharge": "Charge capacity (Ah)",
    "amphoursdischarge": "Discharge capacity (Ah)",
    "mamphr": "Capacity (mAh)",
    "ahcyccharge": "Charge capacity (Ah)",
    "ahcycdischarge": "Discharge capacity (Ah)",
    "ahin": "Charge capacity (Ah)",
    "ahout": "Discharge capacity (Ah)",
    "seconds": "Time (s)",
    **dict.fromkeys(("day", "days", "daysinstorage", "daysstored", "dayselapsed", "elapseddays"), "Elapsed (days)"),
    **dict.fromkeys(("week", "weeks", "weeksinstorage"), "Elapsed (weeks)"),
    **dict.fromkeys(("month", "months", "monthsinstorage"), "Elapsed (months)"),
}


def direction_of_state(state: str) -> float:
    """1 for a charge, -1 for a discharge, and 0 for anything else."""
    word = bare(state)
    if word in {"d", "dc", "dch", "ccd", "cvd"} or any(
        mark in word for mark in ("disch", "dchg", "dischg", "dsg", "dchrg", "放电", "entlad", "décharge")
    ):
        return -1.0
    return float(
        word in {"c", "ch", "cha", "ccc", "cvc"} or any(m in word for m in ("charg", "chg", "chrg", "充电", "laden"))
    )
