"""Checks that come before any work."""

import shutil

from wasp_pose.core.settings.cluster import ClusterSettings


def require_drivable_gpu(cluster: ClusterSettings) -> None:
    """Refuse a GPU that this PyTorch cannot drive. Machines without one need not import it."""
    if cluster.gpus_per_worker != 0 and shutil.which("nvidia-smi"):
        from wasp_pose.networks.hardware import best_device

        best_device()
