import numpy as np

import wasp_pose
from wasp_pose.formats.read import read_dataset
from wasp_pose.media.images import read_image
from wasp_pose.runtime.finders import Reframing


def test_a_second_look_moves_in_on_a_figure_that_is_loosely_framed(learnt):
    data, plain = read_dataset(learnt / "original"), wasp_pose.load(learnt / "model")
    closer = Reframing(plain.card, plain.estimator.engine)
    instances = data.instances[data.rows("test")[:30]]
    pictures = [read_image(data.root / file) for file in data.images.files[instances.images]]
    loose = [np.pad(each, ((48, 48), (48, 48), (0, 0)), "edge") for each in pictures]

    def error(found):
        keypoints = np.concatenate([poses.keypoints for poses in found]) - 48
        return np.median(np.linalg.norm(keypoints - instances.keypoints, axis=-1))

    assert error(map(closer.find, loose)) < 0.6 * error(plain.predict_many(loose))
