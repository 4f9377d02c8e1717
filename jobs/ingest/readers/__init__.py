"""From a file's bytes to its tables, as columns with known meanings and units."""
