"""Where things run: storage, Spark, the cluster and Airflow."""
