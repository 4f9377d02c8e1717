"""Apache Hadoop's own YARN and HDFS daemons on this machine, for trying and testing a deployment."""
