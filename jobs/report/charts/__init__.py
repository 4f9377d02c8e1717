"""The charts that both the report and the Python interface draw, each described once as a `Chart`."""
