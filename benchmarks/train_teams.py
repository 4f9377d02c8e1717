"""The earlier name of `benchmarks.train_workers`."""

from benchmarks.train_workers import tf_configs

__all__ = ["tf_configs"]
