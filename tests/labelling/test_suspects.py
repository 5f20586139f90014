"""The labels that `check --model` lists."""

import json
from pathlib import Path

import numpy as np
import pytest

import wasp_pose
from support import exports, poses_at
from support.commands import wasp_here
from support.layouts import write_picture
from wasp_pose.core.errors import UserError
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.formats.read import read_dataset
from wasp_pose.media.drawing import is_drawing
from wasp_pose.media.images import read_image

SKELETON = Skeleton(tuple(exports.MOUSE))
MOUSE = np.array([[15, 4], [9, 12], [21, 12], [5, 34], [25, 34], [15, 54]])
TRUTH = MOUSE + np.array([[3, 0], [45, 2]])[:, None]  # two mice


@pytest.fixture
def labels(scripted):
    """Pictures 1 to 4 have a mistake each. The model misses a mouse in picture 5."""
    rng, items, answers = np.random.default_rng(0), [], {}
    for number in range(8):
        points = TRUTH + rng.normal(0, 0.4, TRUTH.shape)
        if number == 1:
            points[1] = points[1, SKELETON.mirror_order]
        elif number == 2:
            points[0, 1:3] = points[0, 2:0:-1]
        elif number == 3:
            points[0, -1] += 18, -6
        triplets = np.dstack([points, np.full((2, 6), 2)])[: 1 if number == 4 else 2]
        path = write_picture(Path(f"photos/{number}.png"), seed=number)
        items.append(exports.Labelled(path, "train", triplets))
        answers[read_image(path).tobytes()] = poses_at(SKELETON, TRUTH[: 1 if number == 5 else 2])
    scripted(SKELETON, lambda picture: answers[picture.tobytes()])
    return exports.cvat(Path("labels"), items)


def test_each_kind_of_mistake_is_listed_with_its_joints_and_a_picture(labels):
    found = json.loads(wasp_here("check", labels, "--model", "m", "--json").stdout)["suspects"]
    assert {Path(each["file"]).stem: (each["kind"], each["joints"]) for each in found} == {
        "1": ("swapped sides", ["LEar", "REar", "paw.L", "paw.R"]),
        "2": ("swapped sides", ["LEar", "REar"]),
        "3": ("point far off", ["tail"]),
        "4": ("subject left out", exports.MOUSE),
    }
    assert [each["rank"] for each in found] == [1, 2, 3, 4]
    assert found[0]["file"].endswith("1.png") and found[0]["position"] == [60, 25]
    assert all(is_drawing(Path(each["picture"])) for each in found)
    assert (
        "3.png, at (18, 23): point far off (tail)"
        in wasp_here("check", labels, "--model", "m").stdout
    )


def test_pictures_replace_only_our_own(labels):
    for count in (3, 2):
        found = wasp_pose.check(labels, model="m", count=count, draw="drawn")
    assert sum(found["suspect_counts"].values()) == 4
    assert [each["picture"] for each in found["suspects"]] == sorted(
        map(str, Path("drawn").iterdir())
    )
    wasp_pose.check(labels, model="m", draw="sheet.png")
    assert is_drawing(Path("sheet.png"))
    for draw, mine in (("drawn", "drawn/suspect-009.jpg"), ("mine.png", "mine.png")):
        before = write_picture(Path(mine)).read_bytes()
        with pytest.raises(UserError, match="not a drawing of ours"):
            wasp_pose.check(labels, model="m", draw=draw)
        assert Path(mine).read_bytes() == before


def test_only_the_joints_that_the_model_has_are_checked(labels, scripted, capsys):
    head = Skeleton(("right_ear", "left_ear", "snout"))
    scripted(head, lambda picture: poses_at(head, TRUTH[:, 2::-1]))
    found = wasp_pose.check(labels, model="m")["suspects"]
    assert {Path(each["file"]).stem for each in found} == {"1", "2", "4"}
    assert "not checked: paw.L, paw.R, tail" in capsys.readouterr().err
    scripted(Skeleton(("wing",)), None)
    with pytest.raises(UserError, match="none of the labelled joints"):
        wasp_pose.check(labels, model="m")


def test_a_crop_model_finds_labels_that_were_swapped_after_it_learnt_them(learnt, capsys):

    data = read_dataset(learnt / "original")
    items = exports.from_dataset(data, data.rows("train")[:60])
    for item in items[:4]:
        item.triplets = item.triplets[:, data.skeleton.mirror_order]
    labels = exports.cvat(Path("labels"), items, data.skeleton.joints)
    found = wasp_pose.check(labels, model=learnt / "model", count=6)["suspects"]
    swapped = {Path(each["file"]).name for each in found if each["kind"] == "swapped sides"}
    assert len(swapped & {item.path.name for item in items[:4]}) >= 3
    assert "The model trained on" in capsys.readouterr().err
