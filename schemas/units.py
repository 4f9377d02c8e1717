"""Conversions between units."""

MINUTE_S = 60
HOUR_S = 60 * MINUTE_S
DAY_S = 24 * HOUR_S
ZERO_CELSIUS_K = 273.15
