"""Small data sets in the publishers' own layouts, with their quirks."""

import av
import h5py
import numpy as np
from cdflib.cdfwrite import CDF
from PIL import Image
from scipy.io import savemat

from support import write_json
from wasp_pose.core.skeleton import HUMAN36M
from wasp_pose.data.synthetic.body import Body, random_angles

COCO_JOINTS = ["nose"] + [
    f"{side}_{part}"
    for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
    for side in ("left", "right")
]
EMPTY = np.zeros((0, 0))


def write_picture(path, size=(64, 80), seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    Image.fromarray(noise).resize(size[::-1]).save(path)
    return path


def write_video(path, frames, rate=50, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("mpeg4", rate=rate, options={"qmax": "2"})
        stream.height, stream.width = frames[0].shape[:2]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return path


def points(rng, *shape):
    return rng.uniform(8, 56, (*shape, 2)).round()


def lsp(root, count=1004):
    joints = np.dstack([points(np.random.default_rng(0), count, 14), np.zeros((count, 14))])
    joints[:, 0, 2] = 1
    for number in range(1, count + 1):
        write_picture(root / "images" / f"im{number:04d}.jpg", seed=number)
    savemat(root / "joints.mat", {"joints": joints.transpose(2, 1, 0)})
    return joints


def lspet(root, count=12):
    joints = np.dstack([points(np.random.default_rng(1), count, 14), np.ones((count, 14))])
    joints[:, 0] = -40, 900, 0
    for number in range(1, count + 1):
        write_picture(root / "images" / f"im{number:05d}.jpg", seed=number)
    savemat(root / "joints.mat", {"joints": joints.transpose(1, 2, 0)})
    return joints


def coco(root, count=8):
    rng, files = np.random.default_rng(2), {}
    for offset, split in enumerate(("train2017", "val2017", "test2017")):
        ids = range(100 * offset + 1, 100 * offset + count + 1)
        images = [{"id": n, "file_name": f"{n:012d}.jpg", "height": 64, "width": 80} for n in ids]
        for image in images:
            write_picture(root / split / image["file_name"], seed=image["id"])
        annotations = [
            {
                "id": 1000 + n, "image_id": n, "category_id": 1, "iscrowd": 0, "num_keypoints": 17,
                "keypoints": np.column_stack([points(rng, 17), [2] * 17]).ravel().tolist(),
                "bbox": [6, 6, 52, 52], "area": 1500,
            }
            for n in ids
        ]  # fmt: skip
        category = {"id": 1, "name": "person", "keypoints": COCO_JOINTS, "skeleton": [[6, 8]]}
        files[split] = {"images": images, "annotations": annotations, "categories": [category]}
    (root / "skeleton.yaml").write_text("whole_image: false")  # the real images hold several people
    test_dev = {"images": files.pop("test2017")["images"]}
    write_json(root / "annotations" / "image_info_test-dev2017.json", test_dev)
    for split, contents in files.items():
        write_json(root / "annotations" / f"person_keypoints_{split}.json", contents)
    return files


def structs(*records):
    fields = list(dict.fromkeys(field for record in records for field in record))
    array = np.empty(len(records), [(field, object) for field in fields])
    for position, record in enumerate(records):
        array[position] = tuple(record.get(field, EMPTY) for field in fields)
    return array


def mpii(root, count=12):
    """Images 1 to 3 are for validation and the last two for test. Each marks two people."""
    joints, annolist = points(np.random.default_rng(3), count, 16), []
    for number in range(1, count + 1):
        name = write_picture(root / "images" / f"{number:09d}.jpg", seed=number).name
        person = {"scale": 0.25, "objpos": {"x": 33, "y": 30}}
        if number <= count - 2:
            flags = {0: 0, 1: "0", 2: "1", 8: EMPTY, 9: EMPTY}
            marked = [
                {"id": j, "x": x, "y": y, "is_visible": flags.get(j, 1)}
                for j, (x, y) in enumerate(joints[number - 1])
                if j != 5
            ]
            person |= {"x1": 10, "y1": 10, "x2": 16, "y2": 18}
            person["annopoints"] = {"point": structs(*reversed(marked))}
        annolist.append({"image": {"name": name}, "annorect": structs({"scale": EMPTY}, person)})
    annolist.insert(4, annolist[0] | {"image": {"name": "040348287.jpg"}})  # has no file
    annolist.insert(4, {"image": {"name": "nobody.jpg"}, "annorect": EMPTY})
    release = {"annolist": structs(*annolist), "img_train": [1] * count + [0, 0]}
    (root / "mpii_human_pose_v1_u12_2").mkdir()
    savemat(
        root / "mpii_human_pose_v1_u12_2" / "mpii_human_pose_v1_u12_1.mat", {"RELEASE": release}
    )
    with h5py.File(root / "valid.h5", "w") as file:
        file["imgname"] = np.array([f"{number:09d}.jpg" for number in (1, 2, 3)], "S13")
        file["person"] = np.ones(3)
    return joints


def penn_action(root, clips=5, frames=6):
    joints = points(np.random.default_rng(4), clips, frames, 13)
    (root / "labels").mkdir(parents=True)
    for clip in range(1, clips + 1):
        for frame in range(1, frames + 1):
            write_picture(root / "frames" / f"{clip:04d}" / f"{frame:06d}.jpg", seed=[clip, frame])
        labels = {
            "x": joints[clip - 1, ..., 0].astype(np.uint8),
            "y": joints[clip - 1, ..., 1].astype(np.uint16),
            "visibility": np.ones((frames, 13), np.uint8),
            "bbox": np.tile(np.uint8([0, 5, 60, 55]), (frames - (clip == 2), 1)),
            "train": -1 if clip == 1 else 1,
        }
        savemat(root / "labels" / f"{clip:04d}.mat", labels)
    return joints


def write_cdf(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    flat = values.reshape(len(values), -1)
    spec = {"Variable": "Pose", "Data_Type": 45, "Num_Elements": 1, "Rec_Vary": True}
    with CDF(path) as file:
        file.write_var(spec | {"Dim_Sizes": list(flat.shape)}, var_data=flat[None])


def pinhole(joints_3d):
    return joints_3d[..., :2] / joints_3d[..., 2:] * [120, 118] + [33, 31]


def human36m(root, frames=22, project=pinhole):
    """Frame N of a video has the grey level 10 N. Videos are 3 frames shorter than their labels."""
    rng, truth = np.random.default_rng(5), {}
    takes = {
        "S1": ["Photo 1", "_ALL"], "S5": ["Walking"], "S6": ["Walking"],
        "S9": ["Walking 1", "Greeting"], "S11": ["Directions"],
    }  # fmt: skip
    for subject, names in takes.items():
        for take in names:
            body, name = Body.sample(rng), f"{take}.54138969"
            posed = [body.posed(random_angles(rng)) for _ in range(frames)]
            joints = np.array([[at[joint] for joint in HUMAN36M.joints] for at in posed])
            truth[subject, take] = joints = joints + np.array([100, -50, 5000])
            everything = np.full((frames, 32, 3), 9999.0)
            everything[:, [0, 1, 2, 3, 6, 7, 8, 12, 13, 14, 15, 17, 18, 19, 25, 26, 27]] = joints
            labels = root / subject / "MyPoseFeatures"
            write_cdf(labels / "D3_Positions_mono" / f"{name}.cdf", everything)
            write_cdf(labels / "D2_Positions" / f"{name}.cdf", project(everything))
            video = root / subject / "Videos" / f"{name.replace('Photo', 'TakingPhoto')}.mp4"
            pictures = np.multiply.outer(10 * np.arange(frames - 3), np.ones((64, 64, 3)))
            pictures[:, 0, :, 0] = rng.integers(0, 256, 64)  # no two videos share a picture
            write_video(video, pictures.astype(np.uint8))
    (root / "S11" / "Videos" / "Directions.54138969.mp4").write_bytes(b"corrupt")
    return truth
