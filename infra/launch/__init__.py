"""Starting the workers of a training job, and connecting them: as Spark barrier tasks, as MPI ranks, or by TF_CONFIG.

`barrier` launches workers on Spark, each in a `child` process. `standalone` runs a worker that MPI or a person has
started. The `*_group` modules are the ways in which workers exchange vectors.

A worker's *rank* is its number, from 0. A *collective* is an operation that all workers must enter, such as a sum.
"""
