"""The tasks, one in each file. A task holds a network, its training targets and its loss."""
