"""The functions behind the Python interface. None uses TensorFlow, and only `spark_table` uses Spark."""
