"""Finding the folder of whatever a user names as a MODEL."""

from pathlib import Path

from wasp_pose.core.cache import cached
from wasp_pose.core.console import tell
from wasp_pose.core.extras import import_extra
from wasp_pose.core.files import file_digest

PEOPLE, PEOPLE_REPOSITORY = "people", "usyd-community/vitpose-plus-small"  # Apache-2.0


def is_people(model: str | Path) -> bool:
    """Whether this names the ready-trained model. A user's own model of that name comes first."""
    from wasp_pose.runtime.card import CARD  # it imports NumPy, which an idle stage goes without

    return model == PEOPLE and not Path(PEOPLE, CARD).is_file()


def model_folder(model: str | Path) -> Path:
    if is_people(model):
        return cached(["published", PEOPLE_REPOSITORY], _fetch_people)
    if not str(model).startswith("models:/"):
        return Path(model).expanduser()
    import_extra("mlflow", "train")
    from wasp_pose.registry.versions import download

    return download(str(model))


def starting_model(model: str) -> Path:
    """Like `model_folder`, but also takes a published HRNet checkpoint, and converts it once."""
    if is_people(model) or not (file := Path(model).expanduser()).is_file():
        return model_folder(model)
    from wasp_pose.tasks.hrnet_checkpoint import convert

    return cached(["checkpoint", file_digest(file)], lambda folder: convert(file, folder))


def _fetch_people(folder: Path) -> None:
    checkpoint = import_extra("wasp_pose.tasks.vitpose_checkpoint", "detect")
    tell(f"Fetching `{PEOPLE}`, which is {PEOPLE_REPOSITORY}. This happens once.")
    checkpoint.convert(PEOPLE_REPOSITORY, folder)
