"""Validated settings: one module per section of `fadecast.toml`."""

from fadecast.schemas.settings.loading import SETTINGS_FILE, load_settings
from fadecast.schemas.settings.root import Settings

__all__ = ["SETTINGS_FILE", "Settings", "load_settings"]
