"""Whether a video model, which trains on a few frames, keeps its score over hundreds.

python benchmarks/long_clips.py outputs/models/video outputs/data/clips

Each clip of the validation split is played forwards and backwards without a break. Every round trip
shows the same frames, so only the age of the memory differs between them.
"""

import sys
from pathlib import Path

import numpy as np

from wasp_pose.core.poses import Poses, rows_by_value
from wasp_pose.evaluation.crops import crops_of
from wasp_pose.evaluation.run_model import as_predictions, boxes_for
from wasp_pose.evaluation.score import score
from wasp_pose.formats.read import read_dataset
from wasp_pose.prediction.loading import open_estimator

FRAMES, TRAINING_FRAMES = 300, 5


def scores_by_age(model: Path, source: Path, frames: int = FRAMES) -> dict[str, float]:
    estimator, data = open_estimator(model), read_dataset(source)
    boxes = boxes_for(estimator.card, data, split := data.choose_split(data.validation_split))
    crops = [*crops_of(boxes.data, boxes.rows, estimator.crop_size)]
    clips = [*rows_by_value(boxes.data.instances.tracks[boxes.rows]).values()]
    order = np.argsort(np.concatenate(clips))

    def scored(poses_by_clip: list[Poses]) -> float:
        poses = Poses.concatenate(poses_by_clip)[order]
        return score(data, split, as_predictions(estimator, boxes, poses)).headline[1]

    def in_pieces(clip: np.ndarray, length: int) -> Poses:
        pieces = (crops[row]._replace(track=at // length) for at, row in enumerate(clip))
        return estimator.estimate_all(pieces)

    scores = {
        f"memory cleared every {length} frames": scored([in_pieces(clip, length) for clip in clips])
        for length in (1, TRAINING_FRAMES)
    }
    shortest = min(map(len, clips))
    trips = frames // (2 * shortest) + 1
    played = [
        estimator.estimate_all(crops[row] for row in [*clip, *clip[::-1]] * trips) for clip in clips
    ]
    for trip in range(trips):
        starts = [2 * trip * len(clip) for clip in clips]
        scores[f"after {2 * trip * shortest} frames"] = scored([
            poses[start : start + len(clip)]
            for poses, start, clip in zip(played, starts, clips, strict=True)
        ])  # fmt: skip
    return scores


if __name__ == "__main__":
    for title, value in scores_by_age(*map(Path, sys.argv[1:3])).items():
        print(f"{value:6.2f}  {title}")
