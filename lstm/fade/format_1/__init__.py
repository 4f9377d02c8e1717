"""Models that are stored in format 1. They still forecast, compete and export, but none is trained any more."""
