"""The steps `train_state` and `forecast_state`, and forecasts under a planned load."""
