"""The state model: an equivalent circuit that forecasts voltage and temperature, and an LSTM that corrects it."""
