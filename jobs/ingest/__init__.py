"""Loads an inbox into the lake. A file passes once through each of these, and none imports a later one.

- `readers` turn its bytes into columns.
- `mending` puts its units, signs and time right, and sums a log up as steps.
- `stitching` joins it to the cell's other files.
- `cutting` turns the cell's steps into cycles.

`file` takes one file through the first two, `cell_task` one cell through the others, and `commit` stores the result.
"""
