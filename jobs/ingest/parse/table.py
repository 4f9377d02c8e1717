"""Reads the rows below one header into a raw table, or into one for each cell if cells stand side by side."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.findings import Diagnostics, Finding
from fadecast.jobs.ingest.parse.declared_values import check_declared_values, extra_column
from fadecast.jobs.ingest.parse.headers.layout import Field, Layout, Renames, layout_of, meaning_of
from fadecast.jobs.ingest.parse.headers.side_by_side import CellColumns
from fadecast.jobs.ingest.parse.headers.unit_spellings import NOT_NUMERIC, Dimension, normalise
from fadecast.jobs.ingest.parse.headers.unused import unused_column_findings
from fadecast.jobs.ingest.parse.headers.vocabulary import POSSIBLE_IDS
from fadecast.jobs.ingest.parse.nested import nested_body, nested_cycle_field
from fadecast.jobs.ingest.parse.preamble import with_preamble
from fadecast.jobs.ingest.parse.raw_table import CellHint, RawTable, TableKind
from fadecast.jobs.ingest.parse.several_cells import find_id_column
from fadecast.jobs.ingest.parse.sheets.sheet import Body, Header, Sheet
from fadecast.jobs.ingest.parse.values.convert import Notation, add_columns, choose_decimal_mark, to_numbers
from fadecast.jobs.ingest.parse.values.labels import clean_label
from fadecast.jobs.ingest.parse.values.numbers import may_be_thousands
from fadecast.jobs.ingest.quantities import CAPACITY, CAPACITY_MEASURES, DECLARED_PREFIX, EXTRA_PREFIX, ROW
from fadecast.schemas.arrays import Array
from fadecast.schemas.measurement_columns import CYCLE, VOLTAGE
from fadecast.schemas.settings.ingest import IngestSettings
from fadecast.schemas.tables.sources import DECLARED_FIELDS

# Columns of a per-cycle table that number things and measure nothing.
BOOKKEEPING = re.compile(r"(^|[_ ])(id|index|no|number|file|completed)$|^unnamed|^__index_level|^$", re.IGNORECASE)
# In a per-cycle table, these describe the cycle and not the cell.
NEVER_DECLARED_BY_A_TABLE = ("state", "temperature_c")
SAMPLE_ROWS = 200
COLUMNS_TO_SHOW_DECIMAL_MARK = 50
# For each separator of fields, the mark that is not the usual decimal mark beside it.
UNUSUAL_DECIMAL_MARK = {";": ".", "\t": ",", "|": ",", " ": ","}


@dataclass(frozen=True)
class RawTableReader:
    """Reads the rows below one header of one sheet, in whichever layout it is asked for."""

    sheet: Sheet
    header: Header
    settings: IngestSettings

    @property
    def renames(self) -> Renames:
        """The column mappings of the setting `ingest.columns`."""
        return tuple(self.settings.columns.items())

    def row_below(self, offset: int = 1) -> Sequence[str]:
        """Return the fields of the row that lies this far below the header."""
        return self.sheet.row(self.header.line + offset, self.header.separator)

    def read(self, layout: Layout) -> RawTable:
        """Return the table that the layout describes, with findings about the columns that it leaves out."""
        extras = self._extra_fields(layout)
        fields = [*layout.fields.values(), *layout.curve.values(), *extras.values()]
        if cycle := nested_cycle_field(self.sheet, self.header, layout, self.renames):
            layout = replace(layout, fields={**layout.fields, CYCLE: cycle})
            body = nested_body(self.sheet, self.header, [cycle.index, *(field.index for field in fields)])
        else:
            body = self._read_body(fields, is_log=layout.kind == TableKind.LOG)
        # Custom columns of `cells.csv` may hold any text, which must not decide how its numbers are read.
        informative = list(layout.fields.values()) if layout.kind == TableKind.CELLS else fields
        notation = self._notation(layout, informative, body)
        table = self._convert(layout, body, notation)
        table = table.with_diagnostics(Diagnostics(rejected=body.rejected, rows_read=table.rows + len(body.rejected)))

        used = layout.indices
        if layout.kind == TableKind.CELLS:
            table = _with_declared_columns(table, table, layout, body)
            columns = {name: extra_column(field, body, notation) for name, field in extras.items()}
            table = table.with_columns({DECLARED_PREFIX + name: values for name, values in columns.items()})
            used |= {field.index for field in extras.values()}
        else:
            possible_ids = {name: layout.fields[name] for name in POSSIBLE_IDS if name in layout.fields}
            used -= {field.index for name, field in possible_ids.items() if name != "barcode"}
            table, id_field = find_id_column(table, possible_ids | extras, body.columns)
            used |= {id_field.index} if id_field else set()
        if layout.kind == TableKind.CYCLES:
            table, declared = self._with_declarations(table, body, used)
            measured = _measured_extras(extras, body, notation, used)
            used |= declared | {extras[name].index for name in measured}
            table = _with_curve(table.with_columns(measured), layout, body, notation)
            table = replace(table, ambiguous_capacity=self._ambiguous_capacities([layout])[0])
        table = table.with_findings(*unused_column_findings(table, self.header, used))
        return _without_empty_rows(table, layout, body)

    def read_side_by_side(self, cells: Sequence[CellColumns]) -> list[RawTable]:
        """Return a table for each cell that has rows, or a single empty table if no cell has any.

        The first table holds the findings about the sheet.
        """
        fields = [field for cell in cells for field in cell.layout.fields.values()]
        body = self._read_body(fields, is_log=False)  # Even in logs a row may stop short, once a cell has ended.
        notation = self._notation(cells[0].layout, fields, body)
        ambiguous_capacities = self._ambiguous_capacities([cell.layout for cell in cells])
        tables = []
        used: set[int] = set()
        for number, (cell, ambiguous) in enumerate(zip(cells, ambiguous_capacities, strict=True), start=1):
            hint = CellHint(name=cell.name) if cell.name else CellHint(suffix=str(number))
            table = replace(self._convert(cell.layout, body, notation), cell_hint=hint, ambiguous_capacity=ambiguous)
            measures = [field for name, field in cell.layout.fields.items() if name in (VOLTAGE, *CAPACITY_MEASURES)]
            blank_rows = _empty_rows([body.columns[field.index] for field in measures])
            table = table.with_rows(np.delete(table.columns[ROW], blank_rows))
            tables.append(table.with_diagnostics(Diagnostics(rows_read=table.rows)))
            if table.rows:
                used |= cell.layout.indices
        first, *others = [table for table in tables if table.rows] or tables[-1:]
        findings = unused_column_findings(first, self.header, used, side_by_side=True)
        if others:
            detail = f"Its columns are read as {1 + len(others):,} cells side by side."
            findings.insert(0, Finding.info("several_cells", detail))
        return [
            first.with_diagnostics(Diagnostics(tuple(findings), body.rejected, rows_read=len(body.rejected))),
            *others,
        ]

    def _extra_fields(self, layout: Layout) -> dict[str, Field]:
        """Return the unrecognised columns of a per-cycle table or `cells.csv`, keyed by `EXTRA_PREFIX` plus header."""
        if layout.kind not in (TableKind.CYCLES, TableKind.CELLS):
            return {}
        known = layout.indices
        names = enumerate(map(clean_label, self.header.names[: self.header.width]))
        return {
            EXTRA_PREFIX + name: Field(index, name, Dimension.UNSTATED, None)
            for index, name in names
            if index not in known and (layout.kind == TableKind.CYCLES or _is_custom_column(name))
        }

    def _read_body(self, fields: Sequence[Field], is_log: bool) -> Body:
        """Read these columns from the sheet. Those that seem to be plain numbers are parsed as such, for speed.

        A raw log's rows with too few fields are rejected. Other tables are read as text if the decimal mark is set.
        """
        first_row = self.row_below()
        may_guess_mark = is_log or self.settings.decimal_mark == "auto"
        is_numeric = {field.index: may_guess_mark and _seems_numeric(field, first_row) for field in fields}
        return self.sheet.body(self.header, is_numeric, reject_short_rows=is_log)

    def _notation(self, layout: Layout, fields: Sequence[Field], body: Body) -> Notation:
        """Return the `Notation` for parsing these columns: their decimal mark, and the format's usual date order.

        The decimal mark comes from the settings, or else is detected from the values.
        """
        numeric = [field for field in fields[:COLUMNS_TO_SHOW_DECIMAL_MARK] if field.dimension not in NOT_NUMERIC]
        columns = [body.columns[field.index] for field in numeric]
        mark = choose_decimal_mark(columns, self.settings, commas_separate=self.header.separator in (",", ""))
        return Notation(mark, self.settings, layout.format.day_first)

    def _convert(self, layout: Layout, body: Body, notation: Notation) -> RawTable:
        """Return a raw table of the layout's columns, converted to their base units.

        A sample or channel column is left out, except in `cells.csv`: `find_id_column` decides whether it names cells.
        """
        rows = np.arange(len(next(iter(body.columns.values()))))
        table = RawTable(layout.kind, layout.format.name, {ROW: rows}, body.find_lines)
        left_out = () if layout.kind == TableKind.CELLS else ("sample", "channel")
        fields = {name: field for name, field in layout.fields.items() if name not in left_out}
        table = add_columns(table, fields, body.columns, notation)
        return with_preamble(table, self.sheet, self.header, notation) if layout.kind == TableKind.LOG else table

    def _with_declarations(self, table: RawTable, body: Body, used: Collection[int]) -> tuple[RawTable, set[int]]:
        """Return a per-cycle table with its columns of cell metadata added, and the indices of those columns.

        These are columns such as `Nominal capacity`, which `cells.csv` would otherwise give.
        """
        layout = layout_of(self.header.names, TableKind.CELLS, self.renames)
        fields = {
            name: field
            for name, field in layout.fields.items()
            if field.index not in used and _may_declare(name, field.header)
        }
        if not fields:
            return table, set()
        notation = self._notation(layout, list(fields.values()), body)
        as_sheet = self._convert(replace(layout, fields=fields), body, notation)
        layout = replace(layout, fields={name: fields[name] for name in fields if name not in as_sheet.unitless})
        as_sheet = replace(as_sheet, unitless=frozenset())
        return _with_declared_columns(table, as_sheet, layout, body), layout.indices

    def _ambiguous_capacities(self, layouts: Sequence[Layout]) -> list[str | None]:
        """Return, for each layout, an example of a capacity that can be read in two ways, or None if it has none.

        In a file separated by semicolons, `2.989` mAh may mean 2.989 or 2,989, unless its other numbers show which.
        """
        mark = UNUSUAL_DECIMAL_MARK.get(self.header.separator)
        fields = (layout.fields.get(CAPACITY) for layout in layouts)
        indices = [field.index if field and field.unit and field.unit.factor < 1 else None for field in fields]
        if not mark or self.settings.decimal_mark != "auto" or set(indices) == {None}:
            return [None] * len(layouts)
        rows = [self.row_below(offset) for offset in range(1, SAMPLE_ROWS)]
        numbers = [text for row in rows for text in row if re.fullmatch(r"\s*[-+]?\d+([.,]\d+)?\s*", text)]
        if not may_be_thousands(numbers, mark):
            return [None] * len(layouts)
        columns = ([row[index] for row in rows if index is not None and len(row) > index] for index in indices)
        return [next((text.strip() for text in column if mark in text), None) for column in columns]


def _seems_numeric(field: Field, first_row: Sequence[str]) -> bool:
    """Return whether a column should hold plain numbers. For times and unknown columns, the first row decides."""
    if field.dimension not in (Dimension.TIME, Dimension.CLOCK, Dimension.UNSTATED):
        return field.dimension not in NOT_NUMERIC
    text = first_row[field.index] if field.index < len(first_row) else ""
    return bool(re.fullmatch(r"\s*[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?\s*", text))


def _is_custom_column(header: str) -> bool:
    """Return whether a column of `cells.csv` has a name that is not a standard one."""
    return bool(normalise(header)) and meaning_of(header, TableKind.CELLS) is None


def _may_declare(name: str, header: str) -> bool:
    """Return whether a per-cycle table's column `header` may be read as the cell metadata `name`.

    Only the first name in the vocabulary counts, such as `Nominal capacity`. Its synonyms, such as `Capacity`, may mean
    something else in such a table. A name in `NEVER_DECLARED_BY_A_TABLE` never counts.
    """
    meaning = meaning_of(header, TableKind.CELLS)
    has_main_name = meaning is not None and meaning.rank == 0
    return name in DECLARED_FIELDS and name not in NEVER_DECLARED_BY_A_TABLE and has_main_name


def _with_declared_columns(table: RawTable, as_sheet: RawTable, layout: Layout, body: Body) -> RawTable:
    """Return the table with its columns of cell metadata validated, and added under names with `DECLARED_PREFIX`.

    `as_sheet` holds the same rows, read with the `layout` of a `cells.csv`.
    """
    columns, findings = check_declared_values(as_sheet, layout, body)
    if table.kind == TableKind.CYCLES:
        headers = {DECLARED_PREFIX + name: header for name, header in as_sheet.headers.items() if name in columns}
        table = replace(table, headers={**table.headers, **headers})
    declared = {DECLARED_PREFIX + name: values for name, values in columns.items()}
    return table.with_columns(declared).with_findings(*findings)


def _measured_extras(
    extras: Mapping[str, Field], body: Body, notation: Notation, used: Collection[int]
) -> dict[str, Array]:
    """Return the values of a per-cycle table's unknown numeric columns, except ids, row numbers and the like.

    Columns whose indices are among `used` are left out too.
    """
    fields = {name: field for name, field in extras.items() if field.index not in used}
    columns = {
        name: to_numbers(field, body.columns[field.index], notation)
        for name, field in fields.items()
        if not BOOKKEEPING.search(field.header)
    }
    return {name: values for name, values in columns.items() if np.isfinite(values).any()}


def _with_curve(table: RawTable, layout: Layout, body: Body, notation: Notation) -> RawTable:
    """Return the table with its discharge curves as one matrix, from high voltage to low, if it has any."""
    if not layout.curve:
        return table
    curve_v = np.array(sorted(layout.curve, reverse=True))
    fields = [layout.curve[voltage] for voltage in curve_v]
    curves = np.column_stack([to_numbers(field, body.columns[field.index], notation) for field in fields])
    return replace(table, curve_v=curve_v).with_columns({"curve_ah": curves})


def _without_empty_rows(table: RawTable, layout: Layout, body: Body) -> RawTable:
    """Drop blank rows, and a per-cycle table's rows without a capacity, such as those after a short cell's last.

    Rows without a capacity are kept if the table has discharge curves, or if no row has a capacity.
    """
    without_values = _empty_rows(body.columns.values())
    lines = body.find_lines(without_values)
    dropped = [row for row, line in zip(without_values, lines, strict=True) if not normalise(line.text)]
    diagnostics = Diagnostics(rows_read=-len(dropped))  # A blank line is no data row.
    capacities = [body.columns[layout.fields[name].index] for name in CAPACITY_MEASURES if name in layout.fields]
    if layout.kind == TableKind.CYCLES and capacities and not layout.curve:
        without_capacity = _empty_rows(capacities)
        if len(dropped) < len(without_capacity) < table.rows:
            count = len(without_capacity) - len(dropped)
            finding = Finding.info("rows_empty", "Rows without a capacity are passed over.", rows=count)
            diagnostics = replace(diagnostics, findings=(finding,), rows_empty=count)
            dropped = list(without_capacity)
    if not dropped:
        return table
    return table.with_rows(np.delete(table.columns[ROW], dropped)).with_diagnostics(diagnostics)


def _empty_rows(columns: Collection[pa.Array]) -> Array:
    """Return the indices of the rows that are empty in all of these columns."""
    if any(not values.null_count and not pa.types.is_string(values.type) for values in columns):
        return np.zeros(0, int)
    rows = np.arange(len(next(iter(columns))))
    for column in sorted(columns, key=lambda values: pa.types.is_string(values.type)):  # Numbers are quicker to test.
        values = column.take(rows)
        if pa.types.is_string(values.type):
            values = pc.if_else(pc.equal(pc.utf8_trim_whitespace(values), ""), None, values)
        rows = rows[values.is_null().to_numpy(zero_copy_only=False)]
    return rows
