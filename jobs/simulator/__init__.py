"""Simulated cycler logs, for the demo and for benchmarks. No accuracy claim may rest on them."""

from fadecast.jobs.simulator.fleet import SimulatedCell, simulate_fleet
from fadecast.jobs.simulator.inbox import write_cycle_tables, write_raw_logs

__all__ = ["SimulatedCell", "simulate_fleet", "write_cycle_tables", "write_raw_logs"]
