"""Setting up Airflow for our DAGs. Airflow itself is only ever imported in a child process."""
