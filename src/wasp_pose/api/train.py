"""`wasp_pose.train`."""

from pathlib import Path

from wasp_pose.api.load import load
from wasp_pose.core.settings.tune import BEST_PARAMS
from wasp_pose.pipeline.request import Overrides, Sources, open_request
from wasp_pose.runtime.model import PoseModel


def train(
    data: Sources,
    out: str | Path,
    *,
    init: str | Path | None = None,
    settings: Overrides | None = None,
    model: str | None = None,
    params: str | Path | None = None,
    run: str | None = None,
    category: str | None = None,
    skeleton: str | Path | None = None,
) -> PoseModel:
    """Train a model. After an interruption, the same call resumes from the last checkpoint.

    Without `model`, `params` or a `model.input_size` in `settings`, the model and its settings are
    chosen for the data and this machine, as `init` chooses them.

    Args:
        data: A data set's folder, archive or URL, a prepared folder, or a list of them.
            The first one gives the skeleton and the validation data.
        out: The folder to save the model in.
        init: A model to start from, such as "people", or the file of an HRNet checkpoint.
        settings: Values that win over all others, nested as in params.yaml. Dotted keys work too,
            and so does a list of texts such as "train.epochs=5".
        model: The architecture, which is one of the names that `models` lists.
        params: A recipe's params.yaml, or a search's best.yaml.
        run: Which of the recipe's runs to train, if it has several.
        category: Which category to read, if several have keypoints.
        skeleton: A YAML file that overrides joints, pairs, links or sigmas.

    Returns:
        The trained model, as `load` gives it.

    Example:
        >>> model = wasp_pose.train("labels", out="runs/a", settings={"train": {"epochs": 5}})
        >>> poses = model.predict("photo.jpg")
    """
    out = Path(out).expanduser()
    params = None if params is None else Path(params).expanduser()
    search = params.parent if params and params.name == BEST_PARAMS else None
    options = {"model": model, "init": init, "category": category, "skeleton": skeleton}
    with open_request(data, settings, params, run, **options) as request:
        from wasp_pose.pipeline.train import train  # imports PyTorch

        with request.datasets() as datasets:
            train(
                request.run.training(), datasets, out, request.recipe.cluster, request.init,
                search, request.run.on_ray, request.params,
            )  # fmt: skip
        return load(out)
