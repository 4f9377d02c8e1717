"""Runs steps: claims the lake, sizes each Spark application, submits it and supervises it."""
