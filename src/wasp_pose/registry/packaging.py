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

# The base install, without the command line and the runtime, which depends on the model.
LIBRARIES = (
    "av", "filelock", "lap", "mlflow", "numpy", "opencv-python-headless", "pi-heif", "pillow",
    "pydantic", "rich", "ruamel.yaml", "safetensors",
)  # fmt: skip
TORCH_LIBRARIES = "huggingface-hub", "timm", "torch", "torchvision"
NUMBERS = Array(DataType.double)
POSE = [
    Property("category_id", DataType.long),
    Property("keypoints", NUMBERS),
    Property("score", DataType.double),
    Property("bbox", NUMBERS),
    Property("keypoints_3d", Array(NUMBERS), required=False),
    Property("axes_3d", DataType.string, required=False),
]
# Boxes have any type, because MLflow would refuse integers in a column of doubles.
SIGNATURE = ModelSignature(
    Schema([ColSpec("binary", "image"), ColSpec(AnyType(), "boxes", required=False)]),
    Schema([ColSpec(Array(Object(POSE)), "poses")]),
)


def save_pyfunc(folder: Path, scratch: Path) -> Path:
    card, own = ModelCard.read(folder), scratch / "model"
    own.mkdir()
    for file in model_files(folder):
        shutil.copyfile(file, own / file.name)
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
                {"pip": requirements(folder)},
            ]
        },
        metadata={"joints": list(card.skeleton.joints)},
    )
    return scratch / "pyfunc"


def requirements(folder: Path) -> list[str]:
    """What serving the model in `folder` imports, pinned to the versions that are installed."""
    libraries = {*LIBRARIES, runtime := runtime_of(folder)}
    if ModelCard.read(folder).model.detect:
        libraries |= {"transformers", *TORCH_LIBRARIES}  # for the detector
    elif runtime == "torch":
        libraries |= {*TORCH_LIBRARIES}
    return sorted(map(_pinned, libraries))


def _pinned(library: str) -> str:
    try:
        return f"{library}=={version(library).partition('+')[0]}"  # PyPI has no local builds
    except PackageNotFoundError:
        return library
