"""YAML files, and settings checked with messages that name the key."""

from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError

from wasp_pose.core.errors import UserError, suggestion
from wasp_pose.core.files import nested_too_deeply, replacing

Model = TypeVar("Model", bound=BaseModel)


def read_yaml(path: Path) -> dict[str, Any]:
    """YAML 1.2, as DVC reads it: `1e-3` is a number, and a repeated key is an error."""
    if not path.is_file():
        raise UserError(f"{path} does not exist. Check its name, and the folder that you are in.")
    try:
        values = YAML(typ="safe", pure=True).load(path.read_bytes()) or {}
    except YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())[:300]}") from None
    except RecursionError:
        raise nested_too_deeply(path) from None
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold keys with values, each as `key: value`.")
    return values


def write_yaml(path: Path, values: Any) -> None:
    yaml = YAML(typ="safe", pure=True)
    yaml.representer.sort_base_mapping_type_on_output = False
    with replacing(path) as draft:
        yaml.dump(values, draft)


def validated(model: type[Model], values: Any, source: str) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # A misspelt key often leaves the right one missing too; the misspelling is the cause.
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    place = [str(part) for part in problem["loc"]]
    key = ".".join(place).removeprefix("runs.run.")
    if problem["type"] == "extra_forbidden":
        valid = _keys_at(model, place[:-1])
        raise UserError(f"{source}: there is no key '{key}'. {suggestion(place[-1], valid)}")
    cause = problem["msg"].removeprefix("Value error, ")
    raise UserError(f"{source}: {key}: {cause}" if key else f"{source}: {cause}")


def _keys_at(model: type[BaseModel], place: list[str]) -> list[str]:
    def settings_in(annotation: Any) -> list[type[BaseModel]]:
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            return [annotation]
        return [found for argument in get_args(annotation) for found in settings_in(argument)]

    parts = iter(place)
    for part in (part for part in parts if part in model.model_fields):
        annotation = model.model_fields[part].annotation
        if getattr(annotation, "__origin__", None) is dict:
            next(parts, None)  # the name of a run or a data set
        model = settings_in(annotation)[0]
    return list(model.model_fields)
