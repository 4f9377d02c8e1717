"""Where things run: storage, Spark, the cluster and Airflow.

A *home* is the folder with one lab's fadecast.toml. The *lake* is that lab's Delta tables, and its *inbox* is the
folder that the cyclers write their logs to. A *step* is one part of a run, such as `ingest` or `train`.
"""
