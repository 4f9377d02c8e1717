import re

from fadecast.infra.storage import Location
from fadecast.jobs.lake import Lake
from fadecast.jobs.runner.night import run_steps
from fadecast.jobs.runner.run import Run
from fadecast.schemas.settings import load_settings
from fadecast.schemas.tables.models import MODELS
from tests.processes import descendants
from tests.small_fleet import FIRST_DAY

INTERVAL, STEPS = 150, 750


def test_a_night_that_loses_a_worker_finishes_and_redoes_at_most_one_interval(after_first_night):
    changes = {"FADECAST_TRAIN__STEPS": str(STEPS), "FADECAST_TRAIN__CHECKPOINT_STEPS": str(INTERVAL)}
    settings, logged = load_settings(after_first_night, changes), []

    def log(line):
        # By the second announcement the first checkpoint is stored; the second may or may not be.
        if "Step " in line and sum("Step " in earlier for earlier in logged) == 1:
            descendants(running="fadecast.infra.launch.child")[-1].kill()
        logged.append(line)

    run_steps(Run("retrained", FIRST_DAY, Location(settings.inbox_uri), settings, log), ["train", "forecast"])
    before, after = "\n".join(logged).split("Starting attempt 2")
    reached = int(re.findall(r"Step (\d+)", before)[-1])
    model = Lake.of(settings).snapshot().rows(MODELS)[-1]
    assert (model["run_id"], model["workers"]) == ("retrained", 2)
    assert 0 < model["resumed_from_step"] < STEPS
    assert model["resumed_from_step"] >= reached - INTERVAL
    assert f"Resuming from the checkpoint at step {model['resumed_from_step']}." in after
