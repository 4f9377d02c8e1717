"""What every model shares: the registry, checkpoints, and training across the cluster."""
