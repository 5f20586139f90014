import numpy as np
import pytest

from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.runtime.card import ModelCard
from wasp_pose.runtime.engines import Maps
from wasp_pose.runtime.finders import SinglePass
from wasp_pose.runtime.model import PoseModel


class BlindEngine:
    on_gpu, state_shape = False, None

    def __init__(self, card):
        self.channels = len(card.channels)

    def __call__(self, crops, frames, state):
        return Maps(np.zeros((len(crops), self.channels, *np.array(crops.shape[1:3]) // 4), "f4"))


@pytest.fixture
def scripted(monkeypatch):
    """Makes every MODEL a single-pass model whose poses are `answer(picture)`."""

    def install(skeleton, answer):
        settings = ModelSettings(name="unipose-single-pass-resnet18", input_size=(128, 128))
        card = ModelCard(model=settings, skeleton=skeleton)
        model = PoseModel(SinglePass(card, BlindEngine(card)))
        model.predict = answer
        for command in ("suggest", "check"):
            monkeypatch.setattr(f"wasp_pose.api.{command}.load", lambda _: model)

    return install
