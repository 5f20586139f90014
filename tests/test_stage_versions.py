"""Seeded results of each stage, recorded with the version of the stage that gives them.

If one of these fails, either the change was not meant to alter results, or the stage now computes
something else. In that case give it a new entry in `STAGE_VERSIONS`, and record its results here.
"""

import pytest
import torch

from support import tiny_settings
from wasp_pose.core.settings.recipe import changed
from wasp_pose.core.skeleton import LSP
from wasp_pose.core.versions import STAGE_VERSIONS
from wasp_pose.runtime.card import ModelCard
from wasp_pose.training.job import _key, plan_job
from wasp_pose.training.loop import Trainer
from wasp_pose.training.worker import Worker

FINGERPRINTS = {
    "figures": "6fc8b11bf2d057b3",
    "figures3d": "687cb7c94dba0450",
    "scenes": "0775149cc9ae3b96",
    "clips": "218f979cfda28f5d",
}
FAMILIES = {  # the data, the settings, and the losses of the first steps
    "unipose-resnet18": (
        ["figures"],
        {"train__optimiser": "muon", "train__freeze": "layer1", "train__peak_weight": 10},
        [0.03715017, 0.03687594, 0.03580977, 0.03701495],
    ),
    "unipose3d-resnet18": (
        ["figures3d", "figures"],
        {"train__geometric_weight": 0.1, "train__mix": [3, 1]},
        [0.00942670, 0.00871551, 0.00962136, 0.00985577],
    ),
    "unipose-lstm-resnet18": (["clips"], {}, [0.00968221, 0.00970266, 0.00963088, 0.00954674]),
    "omnipose-w18": (
        ["scenes"],
        {"augment__half_body": 0.5, "augment__shift": 0.1, "model__revision": 1},
        [0.00550777, 0.00497106, 0.00502002, 0.00521309],
    ),
}


@pytest.mark.parametrize("kind", FINGERPRINTS)
def test_generated_and_prepared_data(prepared, kind):
    assert (STAGE_VERSIONS["generate"], STAGE_VERSIONS["prepare"]) == ("9edb4cd7264b4421", "2")
    assert prepared(kind).fingerprint == FINGERPRINTS[kind]


@pytest.mark.parametrize("name", FAMILIES)
def test_the_losses_of_each_family(prepared, name):
    kinds, changes, expected = FAMILIES[name]
    datasets = [prepared(kind) for kind in kinds]
    settings = tiny_settings(
        model__name=name, model__input_size=[64, 64], train__lr=3e-4, **changes
    )
    trainer = Trainer(plan_job(settings, datasets), datasets, Worker(torch.device("cpu")))
    losses = []
    for trainer.state.step in range(len(expected)):
        losses.append(float(trainer.step(trainer.batches[trainer.state.step])))

    assert STAGE_VERSIONS["train"] == "f67df5abef15dede"
    # Processors round differently, and each update magnifies that.
    assert losses[:2] == pytest.approx(expected[:2], rel=1e-4)
    assert losses[2:] == pytest.approx(expected[2:], rel=3e-3)


def key_of(**changes):
    settings = tiny_settings(**changes)
    assert changed(settings, {}, "a dump") == settings
    return _key(settings, ModelCard(model=settings.model, skeleton=LSP))


@pytest.mark.parametrize(
    ("changes", "first_release"),
    [
        ({}, "f91c959efa390557"),
        ({"train__watch_every": 3}, "f91c959efa390557"),
        ({"model__name": "omnipose-w18", "model__modulation": "output"}, "6066e6ec6d43aaa4"),
        ({"model__name": "omnipose-w18", "model__revision": 1}, "2f29972eec68736a"),
        ({"model__name": "omnipose-lite", "model__revision": 1}, "2ef8b862c90c1945"),
    ],
)
def test_a_run_that_computes_the_same_keeps_its_key(changes, first_release):
    """A new setting or card field needs the mark `ADDED`."""
    assert key_of(**changes) == first_release


def test_a_run_that_computes_something_else_has_another_key():
    assert key_of(train__samples_per_epoch=8) != key_of()
    for name in ("omnipose-w18", "omnipose-lite", "unipose-hrnet-w32"):
        assert key_of(model__name=name) != key_of(model__name=name, model__revision=1)
