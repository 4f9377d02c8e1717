"""Phase 2: turns a file's bytes into raw tables, whose columns have known meanings and units. Start at `parse.py`.

`sheets/` opens the file as rows and columns, `headers/` finds what each column means, and `values/` turns its text
into numbers, dates and labels. `table.py` puts those together. To add a cycler's format, see `formats.py`.
"""
