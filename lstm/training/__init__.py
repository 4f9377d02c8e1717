"""One training loop for every model and launcher. It is given a problem, a group of workers and a checkpoint folder.

`job` says what a training run is given and returns, `problem` is what a model supplies, and `loop` runs the training.

A window is one training example, and a member is one copy of the network in the ensemble. A step is one update of the
weights, on one batch of windows for each member. A round is the steps that a worker runs in one compiled call.
"""
