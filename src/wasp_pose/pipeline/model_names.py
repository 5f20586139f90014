"""Finding the folder of whatever a user names as a MODEL."""

from pathlib import Path

from wasp_pose.core.cache import cached
from wasp_pose.core.extras import import_extra
from wasp_pose.core.files import file_digest


def model_folder(model: str | Path) -> Path:
    if not str(model).startswith("models:/"):
        return Path(model).expanduser()
    import_extra("mlflow", "train")
    from wasp_pose.registry.versions import download

    return download(str(model))


def starting_model(model: str) -> Path:
    """Like `model_folder`, but also takes a published HRNet checkpoint, and converts it once."""
    if not (file := Path(model).expanduser()).is_file():
        return model_folder(model)
    from wasp_pose.tasks.hrnet_checkpoint import convert

    return cached(["checkpoint", file_digest(file)], lambda folder: convert(file, folder))
