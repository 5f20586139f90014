from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import wasp_pose
from support import exports, labelled, write_json
from support.layouts import write_picture
from wasp_pose.core.skeleton import LSP
from wasp_pose.data.splits import complete_splits
from wasp_pose.formats.read import read_dataset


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


def export(root, names, file="labels.json", scenes=None):
    """Pictures with the same number in `scenes` are near-identical, and all others differ."""
    items = []
    for name, scene in zip(names, scenes or names, strict=True):
        seed = list(str(scene).encode())
        points = np.random.default_rng(seed).uniform(4, 60, (1, 6, 2)) + len(items) % 2
        path = write_picture(root / name, seed=seed)
        Image.open(path).point(lambda level: level + len(items) % 7).save(path)
        items.append(exports.Labelled(path, "train", np.dstack([points, np.full((1, 6), 2)])))
    relative = lambda item: item.path.relative_to(root).as_posix()  # noqa: E731
    write_json(root / file, exports.coco_contents(items, exports.MOUSE, name=relative))
    return root


def splits_of(root):
    images = read_dataset(root).images
    return dict(zip(images.files, images.splits, strict=True))


@pytest.mark.parametrize(
    "pattern",
    [
        "clip{0}_frame_{1:02d}.jpg",
        "frame{1}_cam{0}.jpg",
        "day {0}/img{1:04d}.png",
        "day {0}/{2}.jpg",
        "images/{3:08x}-clip{0}_{1}.jpg",
        "clip{0}_mp4-{1}_jpg.rf.{3:08x}.jpg",
    ],
)
def test_each_of_many_recordings_is_held_out_whole(tmp_path, pattern):
    names = [
        [pattern.format(clip, frame, "abcdef"[frame], 977 * clip + frame) for frame in range(6)]
        for clip in range(12)
    ]
    splits = splits_of(export(tmp_path, [name for clip in names for name in clip]))
    assert [len({splits[name] for name in clip}) for clip in names] == [1] * 12
    assert set(splits.values()) == {"train", "val", "test"}


@pytest.mark.parametrize("clips", [1, 3])
def test_each_of_a_few_recordings_gives_up_its_end(tmp_path, clips):
    names = [[f"clip{clip}_{3 * frame}.jpg" for frame in range(40)] for clip in range(clips)]
    splits = splits_of(export(tmp_path, sorted(name for clip in names for name in clip)))
    for clip in names:
        assert [splits[name] for name in clip] == ["train"] * 32 + ["val"] * 4 + ["test"] * 4
    notes = " ".join(wasp_pose.check(tmp_path)["notes"])
    assert f"last frames are held out: {clips} (first: clip0_#)" in notes


def test_equal_names_in_different_folders_are_different_pictures(tmp_path):
    splits = splits_of(export(tmp_path, [f"{folder}/000000.jpg" for folder in "abcdefghijkl"]))
    assert set(splits.values()) == {"train", "val", "test"}


@pytest.mark.parametrize("pattern", ["{:x}x.jpg", "{}.jpg"])
def test_near_identical_pictures_stay_together_whatever_their_names(tmp_path, pattern):
    numbers = np.random.default_rng(0).permutation(90)
    names = [pattern.format(number * 2654435761 % 2**32) for number in numbers]
    splits = splits_of(export(tmp_path, names, scenes=[at // 3 for at in range(90)]))
    by_scene = np.reshape([splits[name] for name in names], (30, 3))
    assert (by_scene == by_scene[:, :1]).all()
    assert set(splits.values()) == {"train", "val", "test"}


@pytest.mark.parametrize("pattern", ["{1}{2}.jpg", "frame_{0}.jpg", "{1}_{0}.jpg"])
def test_adding_a_val_subset_holds_out_no_training_picture(tmp_path, pattern):
    names = [pattern.format(n, "abcdefghijkl"[n // 10], "abcdefghij"[n % 10]) for n in range(120)]
    before = splits_of(export(tmp_path, names))
    after = splits_of(export(tmp_path, ["new.jpg", "newer.jpg"], "val.json"))
    assert "holdout" in after.values()
    assert {after[name] for name in names if before[name] == "train"} == {"train"}


def test_a_setting_overrides_the_grouping(tmp_path):
    names = [f"{frame}_of_mouse_{mouse}.jpg" for mouse in "abc" for frame in range(10)]
    root = export(tmp_path, names)
    assert splits_of(root)[names[0]] != splits_of(root)[names[9]]
    (root / "skeleton.yaml").write_text("group_by: 'mouse_(.)'")
    splits = splits_of(root)
    assert sorted(splits[name] for name in names[::10]) == ["test", "train", "val"]
    assert len({(name[-5], split) for name, split in splits.items()}) == 3
    for text, message in (("pictures", "matches no file name"), ("'('", "not a regular")):
        (root / "skeleton.yaml").write_text(f"group_by: {text}")
        with pytest.raises(wasp_pose.UserError, match=message):
            read_dataset(root)
