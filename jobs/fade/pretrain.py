"""Pretrains the fade model on simulated cells from a seed, with the same trainer as nightly training."""

import json
from collections.abc import Callable, Mapping
from importlib import resources
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from fadecast.infra.launch.barrier import train_on_spark
from fadecast.infra.launch.stored_folder import StoredFolder
from fadecast.infra.spark import start_session
from fadecast.infra.storage import Location
from fadecast.jobs.models.fingerprint import fingerprint
from fadecast.jobs.simulator.campaigns import Campaigns
from fadecast.lstm.fade.model import PRIOR_NETWORK, PRIOR_RECIPE_FILE, PRIOR_WEIGHTS_FILE
from fadecast.lstm.fade.pretraining import MEMBER_NETWORK, PretrainingProblem
from fadecast.lstm.networks.network import flatten
from fadecast.lstm.training.job import TrainingJob
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.train import TrainSettings

# A worker reports no progress while it simulates its campaigns.
TIMEOUT_SECONDS = 3600
CHECKPOINT_STEPS = 1000


class Recipe(BaseModel):
    """The settings of pretraining, which with the code decide the pretrained weights. Most are as in [train]."""

    seed: int = Field(ge=0)
    """The seed of the first member. Each further member has the next one."""
    campaigns: int = Field(ge=1)
    """The number of simulated labs for each member."""
    steps: int = Field(ge=1)
    workers: int = Field(ge=1)
    batch: int
    learning_rate: float
    weight_decay: float
    sync_steps: int

    @classmethod
    def shipped_with(cls, changes: Mapping[str, int]) -> "Recipe":
        """Return the shipped pretraining settings with these changes. Raise `UsageError` if one is invalid."""
        shipped = json.loads((resources.files("fadecast.lstm.fade") / PRIOR_RECIPE_FILE).read_bytes())
        try:
            return cls(**shipped["recipe"] | dict(changes))
        except ValidationError as error:
            first = error.errors()[0]
            raise UsageError(f"--{first['loc'][0]} is wrong: {first['msg']}.") from None


def pretrain(recipe: Recipe, settings: Settings, out: Path, log: Callable[[str], None]) -> list[Path]:
    """Pretrain the fade model on simulated cells, write its weights and recipe into `out`, and return their paths.

    It runs on this machine. A run that was stopped resumes from its checkpoints.
    """
    out.mkdir(parents=True, exist_ok=True)
    scratch = Location(str(out.absolute() / "checkpoints"))
    local_spark = settings.spark.model_copy(update={"master": f"local[{recipe.workers}]"})
    spark = start_session(settings.model_copy(update={"spark": local_spark}), "pretrain")

    member_weights = []
    held_out_losses = []
    for member in range(PRIOR_NETWORK.members):
        log(
            f"Network {member + 1} of {PRIOR_NETWORK.members}: "
            f"simulating {recipe.campaigns:,} campaigns, then training for {recipe.steps:,} steps."
        )
        job = _training_job(recipe.model_copy(update={"seed": recipe.seed + member}), scratch)
        trained = train_on_spark(
            spark, job, workers=recipe.workers, scratch=scratch, timeout_seconds=TIMEOUT_SECONDS, log=log
        )
        member_weights.append(flatten(MEMBER_NETWORK, trained.weights))
        held_out_losses.append(round(trained.curve[-1].held_out_loss, 4))

    np.save(out / PRIOR_WEIGHTS_FILE, np.concatenate(member_weights))
    notes = {"recipe": recipe.model_dump(), "held_out_losses": held_out_losses}
    (out / PRIOR_RECIPE_FILE).write_text(json.dumps(notes, indent=1) + "\n")
    scratch.remove()
    return [out / PRIOR_WEIGHTS_FILE, out / PRIOR_RECIPE_FILE]


def _training_job(recipe: Recipe, scratch: Location) -> TrainingJob:
    """Return the job that pretrains one ensemble member from the recipe's seed, with checkpoints under `scratch`."""
    key = fingerprint(recipe.model_dump(), ["fadecast.lstm.fade", "fadecast.jobs.simulator"])
    return TrainingJob(
        PretrainingProblem(Campaigns, recipe.campaigns, recipe.seed),
        TrainSettings(
            **recipe.model_dump(exclude={"campaigns"}), sync="local_steps", checkpoint_steps=CHECKPOINT_STEPS
        ),
        checkpoints=StoredFolder(scratch / key),
    )
