"""One training loop for every model and launcher. It is given a problem, a group of workers and a checkpoint folder.

`job` says what a training run is given and returns, `problem` is what a model supplies, and `loop` runs the training.
"""
