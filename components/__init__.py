"""One Kubeflow component for each stage of `dvc.yaml`. Each calls `wasp-pose stage`."""

from kfp import dsl

ON_RAY = ("prepare", "tune", "train")


def run_stage(stage: str, workspace: str, ray_address: str = "", params: str = "") -> None:
    """Run a stage in the folder that all steps share; given an address, as a job on Ray."""
    # Kubeflow ships this function's source alone, so it imports for itself.
    import subprocess
    from pathlib import Path

    folder = Path(workspace)
    if params:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "params.yaml").write_text(params, encoding="utf-8")
    command = ["wasp-pose", "stage", stage]
    if ray_address:
        submit = ["wasp-pose", "submit", "--address", ray_address, "--workspace", workspace]
        command = [*submit, "--", *command]
    subprocess.run(command, cwd=folder, check=True)


def stage_component(kind: str, image: str) -> dsl.base_component.BaseComponent:
    """The component for one kind of stage, such as `train`, in an image that has wasp-pose."""
    component = dsl.component(run_stage, base_image=image, install_kfp_package=False)
    component.name = component.component_spec.name = kind
    return component
