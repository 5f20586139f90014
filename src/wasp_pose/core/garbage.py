"""Python's garbage collector, set for processes that are ours alone."""

import atexit
import gc


def collect_seldom() -> None:
    """PyTorch, MLflow and Ray import half a million lasting objects.

    Searching them for garbage, as they load and again at exit, would take a third of a start-up.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
