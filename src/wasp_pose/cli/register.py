from typing import Annotated

from typer import Option

from wasp_pose.cli.options import Model


def register(
    model: Model, name: Annotated[str, Option(help="The registered model's name.")]
) -> None:
    """Add a model to MLflow's registry, as the next version and the challenger."""
    from wasp_pose.pipeline.model_names import model_folder
    from wasp_pose.registry.versions import register

    print(register(model_folder(model), name))
