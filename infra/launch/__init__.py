"""Starting the workers of a training job: as Spark barrier tasks, as MPI ranks, or from TF_CONFIG."""
