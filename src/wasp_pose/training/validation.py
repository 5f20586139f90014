"""Scoring the network in training, with each worker taking a part of the validation split."""

import numpy as np

from wasp_pose.core.poses import Poses
from wasp_pose.data.shards import Prepared
from wasp_pose.evaluation.crops import prepared_crops
from wasp_pose.evaluation.result import Result
from wasp_pose.evaluation.run_model import as_predictions, mark_if_trained_on
from wasp_pose.evaluation.score import score
from wasp_pose.networks.engine import TorchEngine
from wasp_pose.networks.network import PoseNetwork
from wasp_pose.runtime.estimator import Estimator
from wasp_pose.training.worker import Worker


def validate(network: PoseNetwork, prepared: Prepared, worker: Worker, precision: str) -> Result:
    data = prepared.annotations
    assert data.validation_split is not None
    rows = data.rows(data.validation_split)
    estimator = Estimator(network.card, TorchEngine(network, worker.device, precision))

    # Workers take whole clips or whole batches, so their number cannot change the score.
    tracks = data.instances.tracks[rows]
    if estimator.has_memory and tracks[0] >= 0:
        units = np.cumsum(np.diff(tracks, prepend=tracks[0]) != 0)
    else:
        units = np.arange(len(rows)) // estimator.batch_size
    own = rows[units * worker.count // (units[-1] + 1) == worker.rank]
    poses = estimator.estimate_all(prepared_crops(prepared, own, estimator.crop_size))
    predictions = as_predictions(estimator, data, rows, Poses.concatenate(worker.gather(poses)))
    return score(
        data,
        data.validation_split,
        mark_if_trained_on(predictions, estimator, data, data.validation_split),
    )
