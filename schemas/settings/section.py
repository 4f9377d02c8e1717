"""What every section of the settings has in common."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """The base of all settings classes: immutable, and refusing unknown keys.

    Each field's docstring becomes its comment in `fadecast.toml`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)
