"""The steps `train_state` and `forecast_state`, and forecasts under a planned load.

The words that its modules share, beside those of `fadecast.lstm.state`:

- time line: one time axis, in seconds, for all of a cell's files. It is Unix time if they all have dates.
- stretch: a part of a cell's raw log that fits in memory. It says where the samples are, and holds none.
- stream: a list of stretches, of which a training worker reads one on each turn.
- load: a current that is planned for a cell.
"""
