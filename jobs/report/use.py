"""The report's sentences on life in use, and on how life changes with the test's conditions."""

from collections import defaultdict
from collections.abc import Mapping

from fadecast.jobs.decisions.conditions import CONDITIONS
from fadecast.jobs.decisions.use import NO_REST
from fadecast.jobs.lake.snapshot import Row
from fadecast.jobs.report.wording import number, with_range
from fadecast.schemas.tables.decisions import PERCENTILES

BY_NAME = {condition.name: condition for condition in CONDITIONS}


def use_contents(decided: Mapping[str, list[Row]]) -> Row:
    """Returns the lives, projections and effects, each with its sentences and its curve."""
    years = defaultdict(list)
    for row in sorted(decided["projection"], key=lambda row: (row["chemistry"] or "", row["year"])):
        years[row["chemistry"]].append(row)
    lives = sorted(decided["life_in_use"], key=lambda row: (row["chemistry"] or "", row["part"]))
    return {
        "lives": [_life(row) for row in lives],
        "projections": [_projection(rows) for rows in years.values()],
        "effects": [_effect(row, decided["life_by_condition"]) for row in decided["effects"]],
    }


def _life(row: Row) -> Row:
    given = [f"{each.words} {each.describe(row[each.name])}" for each in CONDITIONS if row[each.name] is not None]
    title = ", ".join(filter(None, [row["name"], row["chemistry"], row["protocol"], row["lot"], *given]))
    life = row["life_p50"] and f"{with_range(row, 'life', row['life_unit'])}, to {row['threshold']}"
    return {
        "title": title or f"Part {row['part']}",
        "life": life,
        "extrapolates": row["extrapolates"],
        "note": row["note"],
    }


def _projection(years: list[Row]) -> Row:
    first = years[0]
    title = "SOH by year in use" + (f", {first['chemistry']}" if first["chemistry"] else "")
    if first["soh_p50"] is None:
        return {"title": title, "text": first["note"], "eol_soh": None, "curve": {}}
    life = with_range(first, "life_years", "years", ",.1f")
    text = f"A new cell is expected to reach an SOH of {number(first['eol_soh'], '.0%')} after {life}."
    safe = [row["year"] for row in years if row["year"] and row["ended_probability"] <= 0.1]
    if safe:
        text += f" At least nine in ten should outlast year {safe[-1]}."
    if NO_REST in (first["note"] or ""):
        text += f" {NO_REST}"
    return {"title": title, "text": text, "eol_soh": first["eol_soh"], "curve": _curve(years, "year", "soh")}


def _effect(row: Row, curves: list[Row]) -> Row:
    condition = BY_NAME[row["condition"]]
    lowest, highest = (condition.describe(row[end]) for end in ("lowest", "highest"))
    ratio = with_range(row, "life_ratio", "", ".2f")
    text = f"Life at a {condition.words} of {highest} is {ratio} times that at {lowest}."
    if row["activation_energy_ev_p50"] is not None:
        energy, best = with_range(row, "activation_energy_ev", "eV", ".2f"), condition.describe(row["longest_life_at"])
        text += f" From {best} up, the activation energy is {energy}."
    if row["held_at"]:
        text += f" This is at {row['held_at']}."
    if row["confounded_with"]:
        text = f"Its effect cannot be told apart from that of {row['confounded_with']}, which changed with it."
    points = [each for each in curves if (each["condition"], each["life_unit"]) == (row["condition"], row["life_unit"])]
    curve = _curve(sorted(points, key=lambda point: point["value"]), "value", "median_life")
    return {"words": condition.words, "axis": condition.title, "unit": row["life_unit"], "text": text, "curve": curve}


def _curve(rows: list[Row], x: str, name: str) -> dict[str, list[float]]:
    columns = {"x": x} | dict(zip(("low", "y", "high"), (f"{name}_p{p}" for p in PERCENTILES), strict=True))
    return {key: [row[column] for row in rows] for key, column in columns.items()}
