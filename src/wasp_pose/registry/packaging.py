"""A model as an MLflow pyfunc that carries this package, and lists what that needs."""

import io
import shutil
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from platform import python_version

import pandas as pd
from mlflow import pyfunc
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import AnyType, Array, Object, Property
from PIL import Image

from wasp_pose.core.versions import PACKAGE
from wasp_pose.runtime.card import ModelCard, model_files, runtime_of

LIBRARIES = (
    "av", "huggingface-hub", "mlflow", "numpy", "opencv-python-headless", "pillow", "pydantic",
    "rich", "safetensors", "scipy", "timm", "torch", "torchvision",
)  # fmt: skip
NUMBERS = Array(DataType.double)
POSE = [
    Property("category_id", DataType.long),
    Property("keypoints", NUMBERS),
    Property("score", DataType.double),
    Property("bbox", NUMBERS),
    Property("keypoints_3d", Array(NUMBERS), required=False),
    Property("axes_3d", DataType.string, required=False),
]
# Typed as numbers, boxes in whole pixels would be refused.
SIGNATURE = ModelSignature(
    Schema([ColSpec("binary", "image"), ColSpec(AnyType(), "boxes", required=False)]),
    Schema([ColSpec(Array(Object(POSE)), "poses")]),
)


def save_pyfunc(folder: Path, scratch: Path) -> Path:
    card, own = ModelCard.read(folder), scratch / "model"
    own.mkdir()
    for file in model_files(folder):
        shutil.copyfile(file, own / file.name)
    libraries = {*LIBRARIES, runtime_of(folder), *["transformers"] * bool(card.model.detect)}
    Image.linear_gradient("L").resize((48, 64)).save(picture := io.BytesIO(), "JPEG")
    pyfunc.save_model(
        scratch / "pyfunc",
        loader_module="wasp_pose.registry.serving",
        data_path=str(own),
        code_paths=[str(PACKAGE)],
        signature=SIGNATURE,
        input_example=pd.DataFrame({"image": [picture.getvalue()], "boxes": [[[0.0, 0, 48, 64]]]}),
        conda_env={
            "dependencies": [
                f"python={python_version()}",
                "pip",
                {"pip": sorted(map(_pinned, libraries))},
            ]
        },
        metadata={"joints": list(card.skeleton.joints)},
    )
    return scratch / "pyfunc"


def _pinned(library: str) -> str:
    try:
        return f"{library}=={version(library).partition('+')[0]}"  # PyPI has no local builds
    except PackageNotFoundError:
        return library
