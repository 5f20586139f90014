"""Scoring the network in training, with each worker taking a part of the split."""

import numpy as np

from wasp_pose.core.poses import Poses
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.crops import crops_of
from wasp_pose.evaluation.result import Result
from wasp_pose.evaluation.run_model import as_predictions, boxes_for
from wasp_pose.evaluation.score import score
from wasp_pose.evaluation.whole_pictures import as_found, find_in, images_to_search
from wasp_pose.networks.engine import TorchEngine
from wasp_pose.networks.network import PoseNetwork
from wasp_pose.runtime.finders import Finder, SinglePass, estimator_for
from wasp_pose.training.worker import Worker


def validate(
    network: PoseNetwork, data: Annotations, worker: Worker, precision: str, split: str
) -> Result:
    estimator = estimator_for(network.card, TorchEngine(network, worker.device, precision))
    if isinstance(estimator, SinglePass):
        estimator = estimator.uncalibrated()
    if isinstance(estimator, Finder):
        images = images_to_search(estimator, data, split)
        parts = worker.gather([*find_in(estimator, data, images, worker.rank, worker.count)])
        found = [poses for part in parts for poses in part]
        return score(data, split, as_found(estimator, data, images, found))

    boxes = boxes_for(network.card, data, split)
    # Workers take whole clips or whole batches, so their number cannot change the score.
    tracks = boxes.data.instances.tracks[boxes.rows]
    if estimator.has_memory and tracks[0] >= 0:
        units = np.cumsum(np.diff(tracks, prepend=tracks[0]) != 0)
    else:
        units = np.arange(len(boxes.rows)) // estimator.batch_size
    own = boxes.rows[units * worker.count // (units[-1] + 1) == worker.rank]
    poses = estimator.estimate_all(crops_of(boxes.data, own, estimator.crop_size))
    everyones = Poses.concatenate(worker.gather(poses))
    return score(data, split, as_predictions(estimator, boxes, everyones))
