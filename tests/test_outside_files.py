import shutil

from support import exports
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.pipeline.outside_files import outside_digest


def test_data_that_dvc_sees_whole_adds_nothing_to_the_fingerprint(tmp_path):
    root = exports.yolo(tmp_path / "export", exports.mice(tmp_path / "pictures"))
    shutil.make_archive(tmp_path / "archives/export", "zip", root)
    (root / "loop").symlink_to(root)
    for source in (root, tmp_path / "archives", tmp_path / "archives/export.zip"):
        assert [outside_digest(source, LabelSettings()) for _ in range(2)] == ["", ""]


def test_outside_data_is_watched_when_the_cache_is_a_folder_above_it(tmp_path, monkeypatch):
    monkeypatch.setenv("WASP_POSE_CACHE", str(tmp_path))
    file = exports.yolo(tmp_path / "export", exports.mice(tmp_path / "pictures")) / "data.yaml"
    before = outside_digest(file, LabelSettings())
    next(tmp_path.glob("export/train/labels/*")).write_text("not a label")
    assert before and outside_digest(file, LabelSettings()) not in (before, "")
