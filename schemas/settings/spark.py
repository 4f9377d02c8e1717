"""Settings of the [spark] section."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from fadecast.schemas.settings.section import Section


class SparkSettings(Section):
    """Where Spark runs. A size left unset is planned before each step; one that is set is kept."""

    master: str = "local[*]"
    """`local[*]` for every core of this machine, `local[N]` for N of them, or `yarn`."""
    deploy_mode: Literal["client", "cluster"] = "client"
    """On YARN: the driver runs beside Airflow (`client`) or in a container (`cluster`)."""
    queue: str = "default"
    """The YARN queue."""
    hadoop_conf_dir: Path | None = None
    """The folder that holds core-site.xml and yarn-site.xml. By default, HADOOP_CONF_DIR."""
    keytab: Path | None = None
    """The Kerberos keytab of `principal`. By default, the ticket from `kinit` is used."""
    principal: str | None = None
    """The Kerberos principal that submits the steps."""
    ca_file: Path | None = None
    """A PEM file of the private CA that signed the ResourceManager's certificate. By default, the system's CAs."""
    java_home: str | None = None
    """Java 17 or later on the YARN nodes, if their default Java is older."""
    executors: int | None = Field(None, ge=1)
    """Executors for each step that does not train. Training has one for each of `train.workers`."""
    executor_cores: int | None = Field(None, ge=1)
    """Cores of each executor."""
    executor_memory_mb: int = Field(512, ge=512)
    """Each executor's Java heap. The work is done outside it, in Python."""
    executor_overhead_mb: int | None = Field(None, ge=128)
    """Each executor's memory outside the heap, where Python and TensorFlow live."""
    executor_gpus: int = Field(0, ge=0)
    """GPUs of each training executor. It needs fadecast's `gpu` install."""
    gpu_memory_mb: int = Field(16_000, ge=1)
    """The memory of one GPU. Training is planned with enough workers for the batch to fit."""
    driver_memory_mb: int = Field(1024, ge=512)
    """The driver's Java heap."""
    driver_overhead_mb: int | None = Field(None, ge=128)
    """The driver's memory outside the heap, in cluster mode."""
    conf: dict[str, str | int | float | bool] = Field(default_factory=dict)
    """Extra Spark properties, which override fadecast's: { "spark.yarn.priority" = 5 }."""

    @property
    def on_yarn(self) -> bool:
        """Whether Spark runs on YARN."""
        return self.master == "yarn"

    @property
    def driver_on_yarn(self) -> bool:
        """Whether the driver too runs in a YARN container."""
        return self.on_yarn and self.deploy_mode == "cluster"

    @field_validator("master")
    @classmethod
    def _check_master(cls, master: str) -> str:
        """Require a local master or `yarn`."""
        if not re.fullmatch(r"yarn|local(\[(\*|[1-9]\d*)\])?", master):
            raise ValueError("must be local[*], local[N] or yarn")
        return master

    @model_validator(mode="after")
    def _check_kerberos(self) -> Self:
        """Require `keytab` and `principal` together, or neither."""
        if (self.keytab is None) != (self.principal is None):
            raise ValueError("set both keytab and principal, or neither")
        return self
