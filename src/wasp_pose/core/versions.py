"""The version of what each stage computes, so that an upgrade repeats only the work that changed.

A version is part of the stage's inputs in DVC, and of the name of each checkpoint and search.
Replace it with any new text when the same inputs would give another result, and at no other time:
a new `train` version abandons users' checkpoints. `tests/test_stage_versions.py` holds the seeded
results of each version, and fails if they move.
"""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
STAGE_VERSIONS = {
    "generate": "9edb4cd7264b4421",
    "prepare": "2",
    "train": "f67df5abef15dede",
    "tune": "3c9ecac0549e1aef",
    "evaluate": "3",
}
