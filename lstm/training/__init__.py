"""One training loop for every launcher. It is handed a problem, a group of workers and a checkpoint store."""
