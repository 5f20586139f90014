import os
import sys
import tarfile
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock

from support import REPOSITORY, tiny_settings
from wasp_pose.core.memory import collect_seldom, keeping_freed_memory
from wasp_pose.core.settings.data import PrepareSettings, SyntheticSettings
from wasp_pose.data.prepare import prepare
from wasp_pose.data.shards import Prepared
from wasp_pose.data.synthetic.generate import generate
from wasp_pose.formats.read import read_dataset
from wasp_pose.training.finish import write_model
from wasp_pose.training.job import plan_job
from wasp_pose.training.loop import Trainer

collect_seldom()

LONGEST_FILES = (
    "default_recipe", "cluster", "new_user", "commands", "pipeline", "overfit", "architectures",
    "allocation", "recipes", "export",
)  # fmt: skip


def pytest_collection_modifyitems(items):
    """The longest files start first, so that the two workers finish at about the same time."""
    places = {f"test_{name}": place for place, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    """No test sees the developer's cluster, registry, cloud account or cache."""
    for name in [
        name
        for name in os.environ
        if name.startswith(("AWS_", "MLFLOW_TRACKING", "RAY_", "WASP_POSE_"))
    ]:
        if name != "WASP_POSE_TEST_DATA":
            del os.environ[name]
    os.environ.update(
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        WASP_POSE_CACHE=str(tmp_path_factory.mktemp("cache")),
        DVC_SITE_CACHE_DIR=str(tmp_path_factory.mktemp("dvc")),
        AWS_EC2_METADATA_DISABLED="true",
    )


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _no_earlier_starts():
    """Or a model that tests share would be exported into the cache by whichever ran third."""
    for tally in Path(os.environ["WASP_POSE_CACHE"]).glob("*.starts"):
        tally.unlink()


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    """kind → the folder of a small synthetic data set."""

    @cache
    def make(kind="figures"):
        folder = tmp_path_factory.mktemp(kind) / "original"
        counts = (24, 21, 10) if kind.startswith("figures") else (8, 3, 3)
        sizes = dict(zip(("train", "val", "test"), counts, strict=True))
        generate(SyntheticSettings(kind=kind, frames=6, size=64, **sizes), folder)
        return folder

    return make


@pytest.fixture(scope="session")
def prepared(synthetic):
    """kind → the same data set, prepared."""

    @cache
    def make(kind="figures"):
        folder = synthetic(kind).with_name("prepared")
        prepare(read_dataset(synthetic(kind)), folder, PrepareSettings())
        return Prepared(folder)

    return make


@pytest.fixture(scope="session")
def saved(prepared, tmp_path_factory):
    """name → the folder of a model of that architecture, after a few steps of training."""

    @cache
    def make(name="unipose-resnet18"):
        kinds = {"lstm": "clips", "3d": "figures3d", "omni": "scenes", "": "figures"}
        data = prepared(next(kind for word, kind in kinds.items() if word in name))
        job = plan_job(tiny_settings(model__name=name, model__input_size=[64, 64]), [data])
        folder = tmp_path_factory.mktemp("model")
        write_model(folder, job, Trainer(job, [data]).run(), data, {})
        return folder

    return make


@pytest.fixture(scope="session")
def learnt(tmp_path_factory, worker_id):
    """A model that has really learnt, and the folders of its original and prepared data.

    It takes most of a minute, so pytest's workers share it.
    """
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "learnt"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "model").exists():
            with keeping_freed_memory():
                learn(folder)
    return folder


def learn(folder):
    generate(SyntheticSettings(train=1200, val=40, test=150), folder / "original")
    prepare(read_dataset(folder / "original"), folder / "prepared", PrepareSettings(resolution=80))
    settings = tiny_settings(
        model__input_size=[64, 64], model__wasp_width=32, model__decoder_width=32,
        train__batch_size=16, train__lr=0.004, train__precision="auto", train__warmup_steps=10,
        augment__scale=0.05, augment__rotation=5,
    )  # fmt: skip
    data = Prepared(folder / "prepared")
    job = plan_job(settings, [data])
    write_model(folder / "model", job, Trainer(job, [data]).run(), data, {})


@pytest.fixture
def version_1(tmp_path, monkeypatch):
    """A project that commit d26cacf wrote in another folder, as the working directory."""
    with tarfile.open(REPOSITORY / "tests/fixtures/version-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"
