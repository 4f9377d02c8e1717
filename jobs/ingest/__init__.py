"""Turns the files of an inbox into cells and cycles, in five phases. Each phase is a folder with one entry function.

    inbox/    discover(inbox, inventory, settings)      -> the files to read
    parse/    parse(bytes or an Arrow table, settings)  -> raw tables, with known columns and units
    repair/   repair(raw tables, context)               -> each cell's samples and steps, or its rows of cycles
    cycles/   build_cell(sources, declarations, ...)    -> a cell: its cycles and curves
    store/    write(transaction, ...)                   -> changes to the lake

`reading/` takes one file through `parse` and `repair`, in chunks if it is large or has only grown.
`nightly.py` runs all five phases. `in_memory.py` runs the first four, for `read`, `inspect` and `forecast`.
The other files here hold the records that several phases share. docs/loading.md follows one file from end to end.

The code uses the words of docs/glossary.md, and these:

    log        A table with a row for each sample of time, voltage and current.
    table      Where it is set against a log: a table with a row for each cycle or check-up.
    source     One cell's rows in one log or table of one file. See `source.py`.
    step       One unbroken charge or discharge in a log.
    counter    A log's column of charge, which the cycler adds up between rows.
    braking    A short charge within a discharge, as regenerative braking gives in a drive profile.
    hold       The constant-voltage end of a charge.
    gap        An interval between two rows that is far longer than those around it.
    age        How far a cell's test has got: in cycles, days or throughput.
    key        The age column that identifies a table's rows. See `quantities.key_of`.
    extras     Columns that fadecast does not know, which it stores as JSON.
    pitch      The spacing of an even grid of voltages.
    to refuse  To raise `RefusalError`, so that nothing of a file is loaded. To reject a row is to quarantine it.
"""
