"""Times fusewright beside PyTorch eager, Inductor and XLA, in one process."""
