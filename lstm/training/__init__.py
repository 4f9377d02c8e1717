"""One training loop for every launcher. It is handed a problem, a team of workers and a checkpoint store."""
