"""Opens text files, workbooks and binary files alike as sheets: rows of fields, one of which may be a header."""
