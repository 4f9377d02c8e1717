"""Settings of the [train] section."""

from typing import Literal

from pydantic import Field

from fadecast.schemas.settings.section import Section

# These settings only affect how the work is distributed, so a retry may change them and still resume.
DISTRIBUTION_SETTINGS = {
    "workers",
    "sync",
    "sync_steps",
    "max_staleness",
    "transport",
    "balance",
    "checkpoint_steps",
    "timeout_seconds",
}

Transport = Literal["sockets", "tensorflow"]


class TrainSettings(Section):
    """How the network is trained."""

    steps: int = Field(default=500, ge=1)
    """Optimiser steps."""
    batch: int = Field(default=64, ge=1)
    """Windows that each member of the ensemble sees in a step, over all workers."""
    optimiser: Literal["adamw", "sgd"] = "adamw"
    """`adamw`, or `sgd` with momentum."""
    learning_rate: float = Field(default=0.00015, gt=0)
    """The learning rate at the schedule's peak."""
    schedule: Literal["one_cycle", "cosine", "constant"] = "one_cycle"
    """The learning-rate schedule: `one_cycle` warms up and decays, `cosine` only decays, `constant` does neither."""
    momentum: float = Field(default=0.9, ge=0, lt=1)
    """SGD's momentum, or AdamW's first beta."""
    weight_decay: float = Field(default=0.01, ge=0)
    """Decoupled decay of the kernels, per unit of learning rate."""
    patience_steps: int | None = Field(default=None, ge=1)
    """Stop early, with the best weights, once the held-out loss has not fallen for this many steps. Off by default."""
    seed: int = Field(default=0, ge=0)
    """The random seed for the initial weights and the batches."""
    warm_start: bool = False
    """Start from the current model's weights, not the prior's."""

    workers: int | None = Field(default=None, ge=1)
    """Training processes. By default, the planner chooses."""
    sync: Literal["all_reduce", "local_steps", "parameter_server"] = "local_steps"
    """How workers stay in step. `all_reduce` sums gradients at every step, `local_steps` averages weights every
    `sync_steps`, and `parameter_server` pushes updates to a server, which is not repeatable."""
    sync_steps: int = Field(default=25, ge=1)
    """Steps between exchanges of the fade model's weights."""
    max_staleness: int = Field(default=4, ge=1)
    """With `parameter_server`, how many exchanges a worker may make while another makes none."""
    transport: Transport = "sockets"
    """How workers exchange weights. `sockets` accepts only this run's workers. `tensorflow` uses TensorFlow's
    collectives, whose ports accept any connection."""
    balance: bool = False
    """Give faster workers more of the cells and of each batch (not repeatable)."""
    checkpoint_steps: int = Field(default=100, ge=1)
    """Steps between checkpoints, which are also the points of the loss curve."""
    timeout_seconds: float = Field(default=300, gt=0)
    """A worker that makes no progress for this long is treated as lost."""
