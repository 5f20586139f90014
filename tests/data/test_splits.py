from dataclasses import replace

import numpy as np
import pytest

from support import labelled
from wasp_pose.core.skeleton import LSP
from wasp_pose.data.splits import complete_splits


def dataset(splits, group_size=1):
    data = labelled(LSP, "pck", np.ones((len(splits), 14, 2)))
    groups = np.array([str(n // group_size) for n in range(len(splits))], object)
    images = replace(data.images, splits=np.array(splits, object), groups=groups)
    return complete_splits(replace(data, images=images))


@pytest.mark.parametrize(
    ("named", "reported", "validation", "carved"),
    [
        (["train"], "test", "val", ("test", "val")),
        (["train", "test"], "test", "val", ("val",)),
        (["train", "val"], "val", "holdout", ("holdout",)),
        (["train", "val", "test"], "test", "val", ()),
        (["val"], "val", None, ()),
        (["test"], "test", None, ()),
    ],
)
def test_named_splits_are_honoured_and_missing_ones_carved(named, reported, validation, carved):
    data = dataset(named * 50)
    assert (data.reported_split, data.validation_split, data.carved) == (
        reported,
        validation,
        carved,
    )
    assert all(len(data.rows(split)) == 50 for split in named if split != "train")


def test_groups_stay_together_and_added_data_moves_nothing():
    small, large = dataset(["train"] * 1000, 5), dataset(["train"] * 5000, 5)
    assert small.images.splits.tolist() == large.images.splits[:1000].tolist()
    assert all(len(set(group)) == 1 for group in large.images.splits.reshape(-1, 5))
    assert len(large.rows("test")) == pytest.approx(500, rel=0.25)


@pytest.mark.parametrize("count", range(1, 8))
def test_a_handful_of_images_still_leaves_training_data(count):
    data = dataset(["train"] * count)
    assert len(data.rows("train")) >= 1
    assert len(data.splits) == min(count, 3)
