"""Reaching a YARN cluster: its configuration, its ResourceManager, and what its containers need."""
