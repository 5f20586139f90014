import numpy as np
import pytest
from PIL import Image

from support import write_json
from support.exports import region
from support.layouts import write_picture
from wasp_pose.core.errors import UserError
from wasp_pose.data.originals import one_file, pictures
from wasp_pose.formats.read import read_dataset


def point(label, x, y, **fields):
    return region("keypointlabels", label, [x, y], **{"id": f"{label}{x}", **fields})


def rectangle(key, left):
    return region("rectanglelabels", "cat", [left, 8, 32, 48], id=key)


def task(*results, image="a.jpg", **fields):
    annotations = [{"result": result} for result in results]
    return {"id": 5, "data": {"image": image}, "annotations": annotations, **fields}


@pytest.fixture
def read(tmp_path):
    def read_tasks(*tasks):
        write_picture(tmp_path / "a.jpg")
        return read_dataset(write_json(tmp_path / "test.json", list(tasks)))

    return read_tasks


LEFT, RIGHT = (("nose", 10, 10), ("tail", 30, 40)), (("nose", 50, 20), ("tail", 60, 50))
TWO_CATS = [[[10, 10], [30, 40]], [[50, 20], [60, 50]]]


def test_points_are_grouped_by_rectangle_relation_or_nesting(read):
    points, boxes = [point(*each) for each in LEFT + RIGHT], [rectangle("a", 4), rectangle("b", 40)]
    relations = [
        {"type": "relation", "from_id": each["id"], "to_id": box}
        for each, box in zip(points, "aabb", strict=True)
    ]
    parents = None, "nose10", None, "nose50"
    nested = [each | {"parentID": parent} for each, parent in zip(points, parents, strict=True)]
    overlapping = [rectangle("a", 4), rectangle("b", 4)]
    for result in (points + boxes, points + overlapping + relations, nested):
        np.testing.assert_allclose(read(task(result)).instances.keypoints, TWO_CATS)
    for result in (points, points + overlapping):
        with pytest.raises(UserError, match=r"task 5: .*not clear which points.*Regions panel"):
            read(task(result))


def test_labels_from_a_separate_tag(read):
    result = [region("keypoint", None, xy, id=name) for name, *xy in LEFT]
    for each in result:
        del each["value"]["keypoint"]
    with pytest.raises(UserError, match="a point with no label"):
        read(task(result))
    result += [region("labels", name, xy, id=name) for name, *xy in LEFT]
    assert read(task(result)).skeleton.joints == ("nose", "tail")


def test_a_rotated_rectangle_turns_about_its_corner_in_pixels(read):
    box = region("rectanglelabels", "cat", [36, 6, 40, 30], id="a")
    box["value"]["rotation"] = 90
    data = read(task([box, *(point(*each) for each in LEFT)]))
    assert (data.subject, data.instances.scales[0]) == ("cat", pytest.approx(0.53 * 30 * 40))


def test_one_submitted_annotation_of_each_task_is_read(read):
    poses = [[point("nose", x, 10), point("tail", 40, 40)] for x in (10, 20, 30)]
    several = task(*poses)
    for annotation, day in zip(several["annotations"], "213", strict=True):
        annotation |= {"created_at": f"2024-01-0{day}", "was_cancelled": day == "3"}
    predicted = task(image="b.jpg", predictions=[{"result": poses[0]}])
    data = read(several, predicted)
    assert (len(data.images), data.instances.keypoints[:, 0, 0].tolist()) == (1, [10])
    assert sum("Tasks" in note for note in data.notes) == 2
    several["annotations"][1]["ground_truth"] = True
    assert read(several).instances.keypoints[0, 0, 0] == 20


@pytest.mark.parametrize(
    "link",
    [
        "/data/upload/1/0a1b2c3d-{}",
        "/data/local-files/?d=photos/{}",
        "s3://bucket/photos/{}",
        "https://user:secret@example.org/photos/{}?signature=secret/1",
        "https://example.org/storage-data/uploaded/?filepath=upload/1/0a1b2c3d-{}",
    ],
)
def test_images_are_found_from_any_link_and_credentials_are_dropped(read, link):
    result = [point(*each) for each in LEFT]
    data = read(*(task(result, image=link.format(name)) for name in ("a.jpg", "missing.jpg")))
    assert data.images.files[0] == "a.jpg"
    assert "secret" not in str([*data.images.files, *data.images.ids, *data.notes])


def test_two_uploads_of_one_name_are_not_given_the_same_image(read):
    result = [point(*each) for each in LEFT]
    data = read(*(task(result, image=f"/data/upload/1/0000000{n}-a.jpg") for n in (1, 2)))
    assert "a.jpg" not in data.images.files


def test_json_min_is_refused(read):
    values = [point(*each)["value"] | {"original_width": 80} for each in LEFT]
    with pytest.raises(UserError, match="export as JSON"):
        read({"image": "a.jpg", "kp": values})


def coco_export(folder, rectangles=1, annotators=1, joints=("nose", "tail")):
    """A phone's portrait photograph, stored sideways, with a white dot under the nose."""
    upright = np.zeros((80, 40, 3), np.uint8)
    upright[66:75, 6:15] = 255
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(upright).rotate(90, expand=True).save(folder / "a.jpg", exif=exif)
    images, annotations = [], []
    for number in range(annotators):
        images.append({"id": number, "file_name": "images/a.jpg", "width": 80, "height": 40})
        annotations += [{"image_id": number, "category_id": 0, "bbox": [2, 2, 36, 76]}] * rectangles
        keypoints = [10 + number, 70, 2, 30, 10, 2]
        annotations.append({"image_id": number, "category_id": 1, "keypoints": keypoints})
    categories = [{"id": 0, "name": "cat"}, {"id": 1, "name": "default", "keypoints": joints}]
    contents = {"images": images, "annotations": annotations, "categories": categories}
    return write_json(folder / "result.json", contents | {"info": {"contributor": "Label Studio"}})


def test_the_coco_export_lies_on_the_upright_picture(tmp_path):
    data = read_dataset(coco_export(tmp_path, annotators=2))
    assert (data.subject, data.instances.keypoints.tolist()) == ("cat", [[[10, 70], [30, 10]]])
    picture = next(pictures(one_file(data, np.array([0]))))
    assert picture[70, 10].min() > 200
    assert any("model_index" in note for note in data.notes)


def test_a_coco_export_that_has_lost_points_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"more rectangles than poses.*a\.jpg.*export as JSON"):
        read_dataset(coco_export(tmp_path, rectangles=2))
    with pytest.raises(UserError, match="no model_index"):
        read_dataset(coco_export(tmp_path, joints=("nose", "ear", "tail")))
