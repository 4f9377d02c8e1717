"""The state model: an equivalent circuit that forecasts voltage and temperature, and an LSTM that corrects it.

The words that its modules share:

- origin: the sample of a log from which a forecast starts. No later voltage or temperature is used.
- window: an origin with the 15 minutes before it and the hour after it.
- patch: a slice of a window's time, for which the LSTM takes one step.
- band: the range from P10 to P90 of a forecast.
- measure: voltage or temperature.
- kind: cells of one chemistry and about one capacity, which share a circuit.
- depth: depth of discharge, the charge taken out since full as a share of the capacity.
- knee: the steep fall of voltage at the end of a discharge. It is not the knee of a fade curve.
- observer: the fit that estimates a cell's depth, capacity and resistance at an origin.
- member: one network of the ensemble.
"""
