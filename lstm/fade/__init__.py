"""The fade model: its inputs, targets, loss and calibration."""
