"""Compile a recipe to a Kubeflow pipeline with the graph of `dvc.yaml`.

python -m pipelines.kubeflow pipelines/lsp-cpu/params.yaml --image IMAGE --out pipeline.yaml
"""

import sys
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Annotated, Any

import typer
from kfp import compiler, dsl, kubernetes

from components import ON_RAY, stage_component
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.recipe import Recipe, read_recipe

SHARED = "/shared"  # where the manifests in infra/ mount the volume, too
MLFLOW = "MLFLOW_TRACKING_URI"


def upstream_stages(recipe: Recipe) -> dict[str, set[str]]:
    """For each stage, the stages whose outputs it reads."""
    graph: dict[str, set[str]] = {"fingerprint": set()}
    for name in recipe.synthetic:
        graph[f"generate@{name}"] = {"fingerprint"}
    for name, source in recipe.data.items():
        drawn = (n for n in recipe.synthetic if Path(source) == Path("outputs/synthetic", n))
        graph[f"prepare@{name}"] = {"fingerprint", *(f"generate@{n}" for n in drawn)}
    graph["plan"] = {f"prepare@{name}" for name in recipe.data}
    for name, run in recipe.runs.items():
        parent = {f"train@{run.init}"} if run.init in recipe.runs else set()
        graph[f"tune@{name}"] = {"fingerprint", "plan", *parent}
        graph[f"train@{name}"] = {"fingerprint", "plan", f"tune@{name}", *parent}
        graph[f"evaluate@{name}"] = {"fingerprint", "plan", f"train@{name}"}
    for name, student in recipe.distill.items():
        graph[f"distill@{name}"] = {"fingerprint", "plan", f"train@{student.teacher}"}
    graph["register"] = {stage for stage in graph if stage.startswith(("evaluate@", "distill@"))}
    graph["promote"] = {"register"}
    return graph


def build_pipeline(params: Path, image: str) -> Any:
    recipe, name = read_recipe(params), params.resolve().parent.name
    recipe.require_complete()
    graph = upstream_stages(recipe)

    @dsl.pipeline(name="wasp-pose")
    def pipeline(
        workspace: str = f"{SHARED}/kubeflow/pipelines/{name}",
        ray_address: str = "http://wasp-pose-head-svc:8265",  # if empty, each step starts its own
    ) -> None:
        tasks: dict[str, Any] = {}
        for stage in TopologicalSorter(
            {s: sorted(before) for s, before in graph.items()}
        ).static_order():
            kind = stage.partition("@")[0]
            task = stage_component(kind, image)(
                stage=stage,
                workspace=workspace,
                ray_address=ray_address if kind in ON_RAY else "",
                params=params.read_text(encoding="utf-8") if kind == "fingerprint" else "",
            )
            # Kubeflow's cache sees only these arguments, and not the files in the workspace.
            task.set_display_name(stage).set_caching_options(False)
            task.after(*(tasks[before] for before in graph[stage]))
            kubernetes.mount_pvc(task, "wasp-pose-shared", SHARED)
            kubernetes.use_secret_as_env(task, "wasp-pose-ray", {"auth_token": "RAY_AUTH_TOKEN"})
            kubernetes.use_config_map_as_env(task, "wasp-pose", {MLFLOW: MLFLOW})
            tasks[stage] = task

    return pipeline


def main(
    params: Annotated[Path, typer.Argument(help="A recipe's params.yaml.")],
    image: Annotated[str, typer.Option(help="Built from infra/Dockerfile.")],
    out: Annotated[Path, typer.Option(help="The pipeline's .yaml file.")],
) -> None:
    try:
        compiler.Compiler().compile(build_pipeline(params, image), str(out))
    except UserError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    typer.run(main)
