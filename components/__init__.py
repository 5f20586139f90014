"""One Kubeflow component for each stage of `dvc.yaml`. Each calls `wasp-pose stage`."""

from kfp import dsl

ON_RAY = ("prepare", "tune", "train", "distill")


def run_stage(
    stage: str, workspace: str, ray_address: str = "", params: str = "", lease_seconds: int = 120
) -> None:
    """Run a stage in the folder that all steps share; given an address, as a job on Ray.

    That job ends `lease_seconds` after this step does, however the step ends.
    """
    # Kubeflow ships this function's source alone, so it imports for itself.
    import subprocess
    import time
    import uuid
    from contextlib import suppress
    from pathlib import Path

    folder = Path(workspace)
    if params:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "params.yaml").write_text(params, encoding="utf-8")
    command = ["wasp-pose", "stage", stage]
    if not ray_address:
        subprocess.run(command, cwd=folder, check=True)
        return

    lease = folder / f".lease-{uuid.uuid4().hex}"
    submit = ["wasp-pose", "submit", "--address", ray_address, "--workspace", workspace, "--"]
    leased = ["python", "-m", "wasp_pose.cluster.lease", lease.name, str(lease_seconds)]
    job = subprocess.Popen([*submit, *leased, *command], cwd=folder)
    while job.returncode is None:
        lease.write_text(str(time.monotonic()), encoding="utf-8")
        with suppress(subprocess.TimeoutExpired):
            job.wait(lease_seconds / 10)
    lease.unlink(missing_ok=True)
    if job.returncode:
        raise RuntimeError(f"The stage {stage} failed with exit status {job.returncode}.")


def stage_component(kind: str, image: str) -> dsl.base_component.BaseComponent:
    """The component for one kind of stage, such as `train`, in an image that has wasp-pose."""
    component = dsl.component(run_stage, base_image=image, install_kfp_package=False)
    component.name = component.component_spec.name = kind
    return component
