"""Turns the files of an inbox into cells and cycles, in five phases. Each phase is a folder with one entry function.

    inbox/    discover(inbox, inventory, settings)      -> the files to read
    parse/    parse(bytes or an Arrow table, settings)  -> raw tables, with known columns and units
    repair/   repair(raw tables, context)               -> each cell's samples and steps, or its rows of cycles
    cycles/   build_cell(sources, declarations, ...)    -> a cell: its cycles and curves
    store/    write(transaction, ...)                    -> changes to the lake

`reading/` takes one file through `parse` and `repair`, in chunks if it is large or has only grown.
`nightly.py` runs all five phases. `in_memory.py` runs the first four, for `read`, `inspect` and `forecast`.
The other files here hold the records that several phases share. docs/loading.md follows one file from end to end.
"""
