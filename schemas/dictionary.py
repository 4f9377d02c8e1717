"""The data dictionary. `python -m fadecast.schemas.dictionary` prints docs/tables.md."""

from fadecast.schemas.contract import Table, View
from fadecast.schemas.tables.forecasts import HISTORIES, STATUSES
from fadecast.schemas.views import RELATIONS

INTRODUCTION = """# Data dictionary

`make docs` generates this page from the table declarations in `schemas/`. Key columns are in bold. The
[glossary](glossary.md) explains the terms.
"""


def data_dictionary() -> str:
    """Return the Markdown of docs/tables.md, which lists the statuses and every table and view."""
    statuses = "\n".join(f"| `{status}` | {meaning} |" for status, meaning in STATUSES.items())
    sections = [_relation_section(relation) for relation in RELATIONS]
    return "\n".join([INTRODUCTION, f"## Statuses\n\n| status | meaning |\n|---|---|\n{statuses}\n", *sections])


def _relation_section(relation: Table | View) -> str:
    """Return the Markdown section for one table or view: its description and a list of its columns."""
    heading = f"## {relation.name}\n\n{relation.meaning}"
    if isinstance(relation, View):
        heading += " This is a view."
    elif not relation.published:
        heading += " It is in the lake only."
    if relation in HISTORIES:
        return f"{heading} It has the same columns, with `run_id` added to its key.\n"
    lines = [heading, "", "| column | type | unit | meaning |", "|---|---|---|---|"]
    for column in relation.columns:
        name = f"**`{column.name}`**" if column.name in relation.key else f"`{column.name}`"
        lines.append(f"| {name} | {column.kind} | {column.unit} | {column.meaning} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(data_dictionary(), end="")
