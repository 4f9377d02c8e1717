"""The ingest step. Tasks read files, then rebuild the cells that changed, then drop what has been superseded."""
