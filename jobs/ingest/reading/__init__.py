"""Takes one file through `parse` and `repair`. Start at `read_file.py`.

Every file is read as a series of chunks, and most files are a single one. A large text log is several, to bound memory.
A log that has only grown is read from its bookmark on. `chunked_log.py` joins each chunk to the one before.

A log's last steps are *open*: more rows may change them, so they are worked out again with the next chunk. The steps
before them are *closed*.
"""
