"""The public names that format plug-ins import."""
