"""Two simulators of battery ageing. No accuracy claim may rest on either.

`fleet`, `samples` and `inbox` write the cycler logs of a small made-up lab, for the demo, tests and benchmarks.

The other modules simulate the SOH readings of many varied labs, on which the prior is trained. Start at `labs`. Their
distributions were chosen by judgement, with the public fleets in view, and are not fitted. A change to a number, or
to the order of the random draws, changes the prior that `fadecast pretrain` builds.
"""

from fadecast.jobs.simulator.fleet import SimulatedCell, simulate_fleet
from fadecast.jobs.simulator.inbox import write_cycle_tables, write_raw_logs

__all__ = ["SimulatedCell", "simulate_fleet", "write_cycle_tables", "write_raw_logs"]
