"""A student that learns from a teacher's poses in unlabelled footage."""

from contextlib import chdir
from dataclasses import replace

import cv2
import numpy as np
import pytest

import wasp_pose
from support import TINY, exports, poses_at
from support.layouts import write_video
from support.projects import SMALL, bare_project, registry_of, repro_here, small_recipe
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.reading import write_yaml
from wasp_pose.distillation.candidates import choose_candidates
from wasp_pose.distillation.model_labels import model_labelled
from wasp_pose.formats.read import read_dataset
from wasp_pose.runtime.card import network_digest

FPS = 10


def frame(number, seed=0):
    """A fixed camera, and a small subject that moves a little in each frame."""
    floor = np.random.default_rng(seed).integers(60, 120, (6, 8, 3), np.uint8)
    image = cv2.resize(floor, (256, 192), interpolation=cv2.INTER_CUBIC)
    return cv2.circle(image, (20 + 6 * (number % 36), 30 + 25 * (number // 36)), 8, (255,) * 3, -1)


def labels_of(folder, **splits):
    """An export of these (number, seed) frames, under names that tell nothing of their video."""
    folder.mkdir()
    items = []
    for split, frames in splits.items():
        for each in frames:
            path = folder / f"{len(items) * 7919 % 1000:x}z.jpg"
            cv2.imwrite(str(path), frame(*each)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 70])
            items.append(exports.Labelled(path, split, np.full((1, 6, 3), [50.0, 50, 2])))
    return read_dataset(exports.cvat(folder / "export", items))


@pytest.fixture
def labels(tmp_path):
    return labels_of(
        tmp_path / "labels", train=[(0,), (20,)], val=[(80,), (140,)], test=[(5, 1)]
    )  # fmt: skip


def test_held_out_frames_and_their_neighbours_are_left_out(labels, tmp_path):
    videos = [tmp_path / f"{seed}.mp4" for seed in range(3)]
    for seed, (path, count) in enumerate(zip(videos, (200, 60, 60), strict=True)):
        write_video(path, [frame(number, seed) for number in range(count)], rate=FPS)

    chosen = choose_candidates(videos, labels, 1000)

    frames = [[each.frame for each in chosen if each.path == path] for path in videos]
    assert not {0, 20, *range(60, 161)} & set(frames[0])
    assert {number // 10 for number in frames[0]} == {*range(6), *range(16, 20)}
    assert frames[1] == [] and len(frames[2]) >= 20  # the test recording, and one without labels
    assert min(np.diff(frames[2])) >= 2
    few = choose_candidates(videos, labels, 5)
    assert len(few) == 5 and (few[0], few[-1]) == (chosen[0], chosen[-1])


def test_frames_that_were_saved_as_pictures_are_left_out_alike(labels, tmp_path, capsys):
    paths = [tmp_path / f"img{3 * number}.png" for number in range(0, 200, 5)]
    for number, path in zip(range(0, 200, 5), paths, strict=True):
        cv2.imwrite(str(path), cv2.resize(frame(number)[..., ::-1], None, fx=2, fy=2))
    paths[1].write_text("not a picture")
    chosen = [5 * paths.index(each.path) for each in choose_candidates(paths, labels, 1000)]
    assert chosen == [10, 15, *range(25, 60, 5), *range(165, 200, 5)]
    assert "img15.png" in capsys.readouterr().err


def test_neighbours_are_known_by_name_once_the_labelled_frames_have_been_moved_out(tmp_path):
    def write(name, number):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(path), frame(number % 200, number)[..., ::-1])
        return path

    splits = {"a_frame_0": "train", "a_frame_500": "val", "b_frame_5": "test"}
    items = [
        exports.Labelled(write(f"labelled/{name}.png", at), split, np.full((1, 6, 3), 2.0))
        for at, (name, split) in enumerate(splits.items())
    ]
    labels = read_dataset(exports.cvat(tmp_path / "export", items))
    names = "a_frame_1", "a_frame_450", "a_frame_501", "a_frame_900", "b_frame_900", "c_frame_5"
    paths = [write(f"unlabelled/{name}.png", at) for at, name in enumerate(names, 10)]
    chosen = [each.path.stem for each in choose_candidates(paths, labels, 10)]
    assert chosen == ["a_frame_1", "a_frame_900", "c_frame_5"]
    others = [write(f"elsewhere/b_frame_{number}.png", 30 + number) for number in (5, 6)]
    assert len(choose_candidates(others, labels, 10)) == 2  # its number 5 is another picture


def test_only_confident_joints_become_labels(labels, tmp_path):
    peaks = [[0.9, 0.9, 0.9, 0.9, 0.1, 0.9], [0.9, 0.9, 0.1, 0.1, 0.1, 0.1]]
    both = poses_at(labels.skeleton, np.random.default_rng(0).uniform(20, 60, (2, 6, 2)))
    both = replace(both, keypoint_scores=np.array(peaks))

    class Teacher:
        skeleton = labels.skeleton

        def predict_many(self, images):
            return (poses for _, poses in zip(images, [both[1], both, both[:0]], strict=True))

    write_video(tmp_path / "new.mp4", [frame(number, 2) for number in range(3)], rate=1)
    candidates = choose_candidates([tmp_path / "new.mp4"], labels, 10)
    taught = model_labelled(Teacher(), "abc", candidates, labels)

    assert taught.format == "model-labelled by abc" and taught.images.frames.tolist() == [1]
    assert taught.instances.labelled.tolist() == [[True] * 4 + [False, True], [False] * 6]
    assert np.isfinite(taught.instances.boxes[1]).all()  # which a single-pass loss then leaves out


def test_a_student_records_its_teacher(learnt, tmp_path):
    unlabelled, teacher = tmp_path / "unlabelled", learnt / "model"
    data = read_dataset(learnt / "original")
    items = exports.from_dataset(data, data.rows("train")[:40])
    for item in items[:8]:
        item.split = "val" if item in items[:4] else "test"
    labels = exports.cvat(tmp_path / "labels", items[:16], data.skeleton.joints)
    for number, item in enumerate(items):
        unlabelled.mkdir(exist_ok=True)
        (unlabelled / f"{chr(97 + number // 9)}{chr(97 + number % 9)}.jpg").symlink_to(item.path)
    options = {"data": labels, "settings": [*TINY, "train.epochs=1", "train.samples_per_epoch=16"]}

    student = wasp_pose.distill(teacher, unlabelled, out="student", **options)

    formats = [each.format for each in student.card.data]
    assert formats == ["coco", f"model-labelled by {network_digest(teacher)}"]
    assert len(student.predict(items[0].path)) == 1
    assert "trained on" not in wasp_pose.evaluate(labels, model="student").protocol
    with pytest.raises(UserError, match="labelled, held out or unreadable"):
        wasp_pose.distill(teacher, unlabelled / "aa.jpg", out="other", **options)
    with pytest.raises(UserError, match="replace its teacher"):
        wasp_pose.distill("student", unlabelled, out="student", **options)


@pytest.mark.slow
def test_the_stage_registers_a_student_and_reruns_for_new_footage(learnt, tmp_path):
    photos = sorted((learnt / "original/train").iterdir())
    (tmp_path / "photos").mkdir()
    for photo in photos[:6]:
        (tmp_path / "photos" / photo.name).symlink_to(photo)
    model = {"input_size": [64, 64], "wasp_width": 32, "decoder_width": 32}
    train = {"epochs": 1, "batch_size": 8, "lr": 1e-5}
    params = small_recipe(pretrained=str(learnt / "model"), model=model, train=train)
    params["synthetic"]["figures"] |= {"size": 128, "seed": 7}
    settings = SMALL | {"train": {"epochs": 1, "samples_per_epoch": 16, "batch_size": 8}}
    student = {"teacher": "a", "inputs": ["../photos"], "settings": settings}
    params["distill"] = {"fast": student | {"registry": {"name": "fast"}}}
    folder = bare_project(tmp_path / "project", params)

    assert "distill@fast" in repro_here(folder)
    assert registry_of(folder).get_model_version_by_alias("fast", "champion").version == 1
    (tmp_path / "photos" / photos[6].name).symlink_to(photos[6])
    assert repro_here(folder) == {"distill@fast"}

    write_yaml(
        folder / "dvc.yaml", {"stages": {"fingerprint": {"cmd": "wasp-pose stage fingerprint"}}}
    )
    with chdir(folder), pytest.raises(UserError, match="no `distill` stage"):
        wasp_pose.stage("fingerprint")
