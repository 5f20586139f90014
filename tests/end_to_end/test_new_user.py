"""From an installed wheel and a labelling tool's export, by the docs' own commands."""

import json
import os
import shutil
import sys
import sysconfig
import zipfile

import pytest

from support import REPOSITORY, code_blocks, exports, hub_model, layouts, run, write_json
from support.projects import GIT
from wasp_pose.core.settings.data import SyntheticSettings
from wasp_pose.data.synthetic.generate import generate
from wasp_pose.formats.read import read_dataset
from wasp_pose.media.images import read_image

pytestmark = pytest.mark.slow


def install(folder, requirement, *options):
    """An environment with its own wasp-pose. It borrows our libraries, but not our source."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    run(
        "uv",
        "pip",
        "install",
        "--python",
        folder / "bin/python",
        "--no-deps",
        *options,
        requirement,
    )
    env = {"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}
    assert (
        str(packages) in run("python", "-c", "import wasp_pose; print(wasp_pose)", env=env).stdout
    )
    return env


def follow(page, folder, env):
    output = ""
    for language, code in code_blocks(page, "sh", "python"):
        shell = ("bash", "-ec") if language == "sh" else ("python", "-c")
        done = run(*shell, code, cwd=folder, env=env)
        output += done.stdout + done.stderr
        folder = folder / "my-project" if "cd my-project" in code else folder
    return output


@pytest.mark.usefixtures("two_cores")
def test_the_docs_lead_from_an_export_to_a_champion(tmp_path):
    hub_model("timm/vit_small_patch14_dinov2.lvd142m")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=REPOSITORY)
    (wheel,) = tmp_path.glob("*.whl")
    packaged = [name for name in zipfile.ZipFile(wheel).namelist() if "/recipes/" in name]
    assert len(packaged) == 2 + len(list(REPOSITORY.glob("pipelines/*/params.yaml")))
    env = install(tmp_path / "env", wheel, "--offline")

    generate(SyntheticSettings(train=32, val=8, test=8), tmp_path / "figures")
    data = read_dataset(tmp_path / "figures")
    items = exports.from_dataset(data, data.rows("train", "val", "test"))
    exports.roboflow(tmp_path / "path/to/export", items, data.skeleton.joints, data.skeleton.links)
    exports.copy(items[-3:], tmp_path / "photos")
    shutil.copy(items[-1].path, tmp_path / "photo.jpg")
    layouts.write_video(tmp_path / "clip.mp4", [read_image(item.path) for item in items[-3:]])
    write_json(
        tmp_path / "boxes.json", [{"file_name": items[-1].path.name, "bbox": [9, 9, 70, 70]}]
    )

    output, project = follow("docs/own-data.md", tmp_path, env), tmp_path / "my-project"
    assert "The champion is version 1" in output and "14 of 14 joints" in output
    assert json.loads((project / "outputs/metrics/pose.json").read_text())["ap"] > 5
    assert "Worst cases" in (project / "outputs/reports/pose.html").read_text("utf-8")
    assert len(list((project / "drawn").iterdir())) == 3
    assert "pretrained" in (tmp_path / "second-project/params.yaml").read_text()

    output = follow("docs/registry.md", project, env)
    assert "paired-bootstrap" in output and "version 1 again" in output

    shutil.copytree(project / "outputs/models/pose", tmp_path / "MODEL")
    follow("docs/predicting.md", tmp_path, env)
    assert len(json.loads((tmp_path / "poses.json").read_text())) == 3
    follow("docs/exporting.md", tmp_path, env)
    assert '"ap"' in follow("docs/evaluating.md", tmp_path, env)


@pytest.mark.online
def test_init_works_from_a_git_url(tmp_path):
    source = tmp_path / "source"
    for name in ("src", "pipelines"):
        ignored = shutil.ignore_patterns("__pycache__", "outputs", "ml*")
        shutil.copytree(REPOSITORY / name, source / name, symlinks=True, ignore=ignored)
    for name in ("pyproject.toml", "README.md", "dvc.yaml", "params.yaml"):
        shutil.copy(REPOSITORY / name, source)
    for command in (["init"], ["add", "--all"], ["commit", "--message=Test"]):
        run(*GIT, *command, cwd=source)
    env = install(tmp_path / "env", f"wasp-pose @ git+{source.as_uri()}")
    shutil.rmtree(source)
    run("wasp-pose", "init", "paper", "--recipe", "unipose3d-h36m", env=env)
    assert "train@geometric" in run("dvc", "stage", "list", cwd=tmp_path / "paper").stdout
