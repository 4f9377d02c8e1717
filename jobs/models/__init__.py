"""What the fade model and the state model share: the registry, the training step, and fingerprints."""
