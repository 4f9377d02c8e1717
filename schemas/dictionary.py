"""The data dictionary. `python -m fadecast.schemas.dictionary` prints docs/tables.md."""

from fadecast.schemas.contract import Table, View
from fadecast.schemas.tables.forecasts import HISTORIES, STATUSES
from fadecast.schemas.views import RELATIONS

INTRODUCTION = """# Data dictionary

`make docs` writes this page from the contracts in `schemas/`. Keys are in bold.
"""


def data_dictionary() -> str:
    statuses = "\n".join(f"| `{status}` | {meaning} |" for status, meaning in STATUSES.items())
    sections = [_section(relation) for relation in RELATIONS]
    return "\n".join([INTRODUCTION, f"## Statuses\n\n| status | meaning |\n|---|---|\n{statuses}\n", *sections])


def _section(relation: Table | View) -> str:
    key = set(relation.key)
    note = " A view." if isinstance(relation, View) else "" if relation.published else " In the lake only."
    heading = f"## {relation.name}\n\n{relation.meaning}{note}"
    if relation in HISTORIES:
        return f"{heading} It has the same columns, with `run_id` in its key.\n"
    rows = [
        f"| {f'**`{c.name}`**' if c.name in key else f'`{c.name}`'} | {c.kind} | {c.unit} | {c.meaning} |"
        for c in relation.columns
    ]
    return "\n".join([f"{heading}\n", "| column | type | unit | meaning |", "|---|---|---|---|", *rows, ""])


if __name__ == "__main__":
    print(data_dictionary(), end="")
