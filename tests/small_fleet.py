"""The simulated fleet on which the tests run whole nights."""

from datetime import UTC, date, datetime, time

from fadecast.jobs.simulator import simulate_fleet, write_raw_logs

FIRST_DAY = date(2026, 1, 15)
SETTINGS = "[train]\nsteps = 100\nworkers = 2\n[model]\nmembers = 4\n[state]\nsteps = 0\n"
FLEET = simulate_fleet(18, datetime.combine(FIRST_DAY, time(), UTC), typical_life=150)


def write_inbox(inbox, day):
    write_raw_logs(inbox, FLEET, datetime.combine(day, time(), UTC), samples_per_cycle=40)
