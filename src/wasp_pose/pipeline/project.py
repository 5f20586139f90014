"""A new git and DVC project, from the packaged graph and recipes."""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError, suggestion
from wasp_pose.core.files import require_lasting
from wasp_pose.core.settings.data import LabelSettings, PrepareSettings
from wasp_pose.core.settings.run import RunSettings
from wasp_pose.core.versions import PACKAGE
from wasp_pose.data.annotations import Annotations
from wasp_pose.data.shards import is_prepared
from wasp_pose.data.sources import holds_secret, is_url
from wasp_pose.formats.read import read_dataset
from wasp_pose.pipeline.check import findings, print_findings, surveyed
from wasp_pose.pipeline.datasets import sized_for
from wasp_pose.pipeline.model_names import is_people, starting_model
from wasp_pose.runtime.card import ModelCard

# The recipes are inside the package in a wheel, and at the root of a checkout.
RECIPES = PACKAGE / "recipes" if (PACKAGE / "recipes").is_dir() else PACKAGE.parents[1]
MAX_MINUTES = 100_000
OWN_NAMES = ("params.yaml", "dvc.yaml", "dvc.lock", "outputs")
IGNORED = [
    "/outputs/",
    "/data/",
    ".wasp-pose/",
    "mlflow.db*",
    "mlruns/",
    "dvc_plots/",
    ".env",
    ".venv/",
]


def create_project(
    folder: Path,
    source: str | None,
    recipe: str | None,
    init: str | None,
    labels: LabelSettings,
    minutes: float | None = None,
) -> None:
    require_lasting(folder)
    if folder.is_file() or (taken := [n for n in OWN_NAMES if os.path.lexists(folder / n)]):
        what = "is a file" if folder.is_file() else f"holds {taken[0]} already"
        raise UserError(f"{folder} {what}, and init overwrites nothing. Name a new folder.")
    if shutil.which("git") is None:
        raise UserError("A project needs git. Install it.")
    if source is None and (init or labels.category or labels.skeleton):
        raise UserError("--init, --category and --skeleton go with --data.")
    if minutes is not None and (recipe or source is None):
        raise UserError("--minutes goes with --data alone, as a recipe states its own length.")
    if minutes is not None and not 0 < minutes <= MAX_MINUTES:
        raise UserError(f"--minutes must be above 0, and at most {MAX_MINUTES:,}.")

    params = _packaged_recipe(recipe) if recipe or source is None else None
    if source is not None:
        data = _checked_data(source, labels)
        params = params or _suggested_recipe(data, _registry_name(folder), init, minutes)
        run = next(iter(params["runs"].values()))
        main = [*params["runs"].values()][-1]["data"][0]
        params["data"][main] = _path_from(folder, _with_images(source, data, labels, folder))
        if init and init.startswith("models:/"):  # the project's own registry may not have it
            init = str(shutil.copytree(starting_model(init), folder / "data" / "pretrained"))
        if init:
            start = init if is_people(init) else _path_from(folder, init)
            run |= {"init": "random", "pretrained": start}
        given = {
            "category": labels.category,
            "skeleton": labels.skeleton and _path_from(folder, labels.skeleton),
        }
        params["prepare"].update({key: value for key, value in given.items() if value})
    assert params is not None

    _write_project(folder, params)
    for name, path in params["data"].items():
        if not (is_url(path) or path.startswith("outputs/") or (folder / path).exists()):
            tell(f"The recipe also needs {name}: put it, or a link to it, at {folder / path}.")
    tell(f"Next: cd {shlex.quote(str(folder))} && dvc repro")


def _packaged_recipe(name: str | None) -> Any:
    files = {file.parent.name: file for file in sorted(RECIPES.glob("pipelines/*/params.yaml"))}
    files["default"] = RECIPES / "params.yaml"
    if (file := files.get(name or "default")) is None:
        raise UserError(f"There is no recipe '{name}'. {suggestion(str(name), files)}")
    return YAML().load(file.read_text(encoding="utf-8").replace("../../data/", "data/"))


def _checked_data(source: str, labels: LabelSettings) -> Annotations:
    """The labels, unless a project could not train on them."""
    if holds_secret(source):
        raise UserError("That URL holds credentials, which git would keep. Download it first.")
    data = read_dataset(source, labels)
    if is_prepared(data.root):
        raise UserError(f"{source} is prepared already. A project starts from the original files.")
    survey = surveyed(data)
    print_findings(findings(survey))
    survey.require_sound()
    if not len(data.rows("train")) or data.validation_split is None:
        raise UserError(
            f"{source} cannot fill a training, a validation and a reported split. "
            "Label more images, or add a training split."
        )
    return data


def _with_images(source: str, data: Annotations, labels: LabelSettings, project: Path) -> str:
    """For a JSON or YAML file, its folder if that reads the same, so DVC records the images too."""
    file, root = Path(source).expanduser().resolve(), data.root.resolve()
    is_in_root = file.suffix.lower() in (".json", ".yaml", ".yml") and file.is_relative_to(root)
    if is_in_root and not is_url(source) and not project.resolve().is_relative_to(root):
        with suppress(UserError):  # the folder may hold other label files too
            if read_dataset(root, labels).labels_digest == data.labels_digest:
                return str(root)
    return source


def _suggested_recipe(data: Annotations, name: str, init: str | None, minutes: float | None) -> Any:
    from wasp_pose.pipeline.choose_run import choose_run, length_of, samples_in
    from wasp_pose.pipeline.pace import samples_per_second  # these two import PyTorch

    run = choose_run(data, ModelCard.read(starting_model(init)).model if init else None)
    per_minute = 60 * samples_per_second(RunSettings.model_validate(run), data)
    if minutes is not None:
        run["train"] |= length_of(minutes * per_minute)
    settings = RunSettings.model_validate(run)
    size, train = "×".join(map(str, settings.model.input_size)), settings.train
    tell(f"Chose {settings.model.name} at {size}, for {train.epochs} epochs: see params.yaml.")
    took = samples_in(settings, data) / per_minute
    tell(f"Training will take about {took:,.{int(took < 3)}f} minutes here. --minutes sets that.")
    if subject := settings.model.detect:
        tell(f"To predict, it will need a box for each {subject}: from a detector, or --boxes.")
    params = CommentedMap(
        synthetic={},
        data={"labels": ""},
        prepare=sized_for(settings, PrepareSettings()).model_dump(exclude_none=True),
        runs={"pose": {"data": ["labels"], "init": "imagenet", **run, "registry": {"name": name}}},
    )
    params.yaml_set_start_comment("Chosen for this data and machine. Edit it, then `dvc repro`.")
    return params


def _registry_name(folder: Path) -> str:
    return re.sub(r"[^\w-]+", "-", folder.resolve().name).strip("-") or "pose"


def _path_from(folder: Path, source: str) -> str:
    """The path to `source` from the project's folder, where its stages run."""
    if is_url(source):
        return source
    path = Path(source).expanduser()
    # A label file may be a link, and its images are then found beside the link.
    path = path.parent.resolve() / path.name if path.is_file() else path.resolve()
    if folder.resolve().is_relative_to(path):
        raise UserError(f"The project would lie inside its own data, {path}. Put it beside that.")
    return Path(os.path.relpath(path, folder.resolve())).as_posix()


def _write_project(folder: Path, params: Any) -> None:
    def run(*command: str, check: bool = True) -> bool:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if check and done.returncode:
            raise UserError(f"`{shlex.join(command)}` failed in {folder}: {done.stderr.strip()}")
        return not done.returncode

    folder.mkdir(parents=True, exist_ok=True)
    if is_new := not (folder / ".git").exists():
        run("git", "init", "--quiet")
    if not (folder / ".dvc").exists():  # as `dvc init` does, but with no analytics or update check
        (folder / ".dvc").mkdir()
        (folder / ".dvc/config").write_text(
            "[core]\n    analytics = false\n    check_update = false\n"
        )
        (folder / ".dvc/.gitignore").write_text("/config.local\n/tmp\n/cache\n")
    inside = [
        f"/{p}"
        for p in params["data"].values()
        if not is_url(p) and not p.startswith(("../", "outputs/", "data/"))
    ]
    with (folder / ".gitignore").open("a", encoding="utf-8") as file:
        file.write("\n" * bool(file.tell()) + "".join(f"{line}\n" for line in IGNORED + inside))
    shutil.copyfile(RECIPES / "dvc.yaml", folder / "dvc.yaml")
    yaml = YAML()
    yaml.default_flow_style, yaml.width = None, 100
    yaml.dump(params, folder / "params.yaml")

    if is_new:
        run("git", "add", ".dvc", ".gitignore", "dvc.yaml", "params.yaml")
        if not run("git", "commit", "--quiet", "--message=Start a wasp-pose project", check=False):
            tell("git made no first commit. Set its user.name and user.email, and commit.")
