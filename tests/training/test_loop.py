import json
import weakref
from dataclasses import replace

import pytest
import torch

import wasp_pose
from support import tiny_settings
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.settings.run import TrainSettings
from wasp_pose.core.skeleton import HUMAN36M
from wasp_pose.tasks.build import load_network, save_model
from wasp_pose.tasks.crop import heatmap_loss
from wasp_pose.tasks.depth import geometric_loss
from wasp_pose.training.checkpoint import Checkpoint
from wasp_pose.training.finish import write_model
from wasp_pose.training.job import plan_job
from wasp_pose.training.loop import Trainer
from wasp_pose.training.optimisers import Muon, learning_rate
from wasp_pose.training.worker import Worker

CPU = Worker(torch.device("cpu"))
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
FAMILIES = [
    ("unipose-resnet18", "figures"),
    ("unipose3d-resnet18", "figures3d"),
    ("unipose-lstm-resnet18", "clips"),
    ("omnipose-w18", "scenes"),
]
# Learns in a few steps. The draws of augmentation would swamp the loss of so few samples.
QUICK = {
    "augment": {"mirror": 0, "scale": 0, "rotation": 0}, "train__lr": 0.006,
    "train__warmup_steps": 2,
}  # fmt: skip


def trainer_for(datasets, worker=CPU, resume=None, **changes):
    return Trainer(plan_job(tiny_settings(**changes), datasets), datasets, worker, resume)


def test_a_model_learns(learnt):
    assert (
        json.loads((learnt / "model" / "run.json").read_text())["validation"]["metrics"]["pck"] > 55
    )


@pytest.mark.parametrize(
    ("device", "precision"),
    [("cpu", "auto"), *(pytest.param("cuda", p, marks=NEEDS_GPU) for p in ("fp16", "bf16"))],
)
@pytest.mark.parametrize(("name", "kind"), FAMILIES)
def test_every_family_lowers_its_loss(prepared, name, kind, device, precision):
    trainer = trainer_for(
        [prepared(kind)], Worker(torch.device(device)), model__name=name, **QUICK,
        train__epochs=5, train__validate_every=5, train__precision=precision,
    )  # fmt: skip
    history = trainer.run().state.history
    assert history[-1]["loss"] < 0.9 * history[0]["loss"]


@pytest.mark.parametrize(
    ("precision", "optimiser"), [("auto", "adamw"), ("fp16", "adamw"), ("auto", "muon")]
)
def test_resuming_from_any_step_gives_the_same_bits(prepared, tmp_path, precision, optimiser):
    changes = {"model__dropout": 0.3, "train__precision": precision, "train__batch_size": 12}
    changes["train__optimiser"] = optimiser
    worker = replace(
        CPU,
        cluster=ClusterSettings(checkpoint_minutes=1e-9),
        save=lambda checkpoint: checkpoint.save(tmp_path / str(checkpoint.state.step)),
    )
    whole = trainer_for([prepared()], worker, **changes).run()
    for step in (1, 2, 3):
        resumed = trainer_for(
            [prepared()], resume=Checkpoint.load(tmp_path / str(step)), **changes
        ).run()
        assert resumed.state == whole.state
        torch.testing.assert_close(resumed.weights, whole.weights, rtol=0, atol=0)
        torch.testing.assert_close(resumed.chosen_weights, whole.chosen_weights, rtol=0, atol=0)


def test_frozen_layers_are_saved_as_they_came_and_score_as_they_trained(prepared, saved, tmp_path):
    settings = tiny_settings(
        train__freeze="layer1", model__input_size=[64, 64], model__heatmap_stride=8
    )
    job = plan_job(settings, [prepared()], saved())
    trainer = Trainer(job, [prepared()], CPU)
    weights = trainer.run().weights
    same = {name for name in weights if torch.equal(weights[name], job.weights[name])}
    assert {name.split(".")[2] for name in same} == {"conv1", "bn1", "layer1"}
    save_model(tmp_path, job.card, weights)
    crops = trainer.batches[0].crops[0]
    with torch.no_grad():
        folded = trainer.network.eval()(crops).heatmaps
    torch.testing.assert_close(
        folded, load_network(tmp_path).eval()(crops).heatmaps, atol=1e-5, rtol=1e-3
    )


def test_accumulated_gradients_equal_the_whole_batchs(prepared):
    def moments(samples_per_pass):
        worker = replace(CPU, cluster=ClusterSettings(samples_per_pass=samples_per_pass))
        trainer = trainer_for([prepared()], worker, train__batch_size=24, train__epochs=1)
        trainer.network.eval()  # BatchNorm's statistics do depend on the pass
        return [state["exp_avg"] for state in trainer.run().optimiser.values()]

    torch.testing.assert_close(moments(7), moments(None), rtol=1e-3, atol=1e-8)


def test_the_best_validation_epoch_is_kept(prepared):
    epochs = []
    worker = replace(CPU, save=lambda c: epochs.append(c.weights["head.readout.weight"].clone()))
    checkpoint = trainer_for([prepared()], worker, train__epochs=6, train__lr=0.03).run()
    scores = [row["val_pck"] for row in checkpoint.state.history]
    best = max(range(6), key=lambda epoch: (round(scores[epoch], 4), epoch))
    assert torch.equal(checkpoint.chosen_weights["head.readout.weight"], epochs[best])
    assert checkpoint.state.best["instances"] == 21


def test_the_best_epoch_is_saved_when_a_later_one_is_worse(prepared, tmp_path):
    """The run resumes after its first validation, and then its heatmaps are blanked."""
    job = plan_job(tiny_settings(**QUICK, train__epochs=5, train__validate_every=4), [prepared()])
    first = Trainer(job, [prepared()], CPU).run(4)
    first.save(tmp_path)
    trainer = Trainer(job, [prepared()], CPU, Checkpoint.load(tmp_path))
    trainer.network.head.readout.requires_grad_(False).weight.zero_()
    trainer.run().save(tmp_path)
    last = Checkpoint.load(tmp_path)
    assert last.state.history[4]["val_pck"] < last.state.history[3]["val_pck"]

    write_model(tmp_path / "model", job, last, prepared(), {})
    kept = load_network(tmp_path / "model").state_dict()
    torch.testing.assert_close(kept, first.weights, rtol=0, atol=0)
    assert json.loads((tmp_path / "model" / "run.json").read_text())["step"] == first.state.step


@pytest.mark.parametrize("batch_size", [1, 23, 40])
def test_any_batch_size_trains(prepared, batch_size):
    trainer = trainer_for(
        [prepared()], train__batch_size=batch_size, train__epochs=1, model__input_size=[64, 64]
    )
    assert trainer.run().state.step == -(-24 // batch_size)


def test_divergence_stops_with_its_step_and_keeps_nothing_bad(prepared):
    kept = []
    with pytest.raises(UserError, match=r"not finite at step \d.*train\.lr"):
        trainer_for([prepared()], replace(CPU, save=kept.append), train__lr=1e20).run()
    assert not kept


def test_a_run_is_keyed_by_its_settings_data_and_parent(prepared, saved):
    plans = [
        (tiny_settings(), [prepared()]),
        (tiny_settings(train__lr=0.5), [prepared()]),
        (tiny_settings(), [prepared("clips")]),
        (tiny_settings(), [prepared()], saved()),
    ]
    assert len({plan_job(*plan).key for plan in plans * 2}) == 4


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (24, 6, 1, 1)])
def test_muon_moves_kernels_as_pytorchs_moves_matrices(shape):
    torch.manual_seed(0)
    kernel, matrix = torch.zeros(shape), torch.zeros(shape).flatten(1)
    ours = Muon([kernel], 0, torch.float32)
    ours.param_groups[0]["lr"] = 1
    theirs = torch.optim.Muon([matrix], 2.5, 0, 0.9, ns_steps=3, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        kernel.grad = torch.randn(shape)
        matrix.grad = kernel.grad.flatten(1).clone()
        ours.step()
        theirs.step()
    assert (kernel.flatten(1) - matrix).norm() < 0.05 * matrix.norm()  # theirs works in bf16


def test_schedules():
    step = TrainSettings(
        lr=1e-3, epochs=210, schedule="step", milestones=(170, 200), warmup_steps=0
    )
    rates = [learning_rate(step, at, 10) for at in (0, 1699, 1700, 1999, 2000)]
    assert rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-4, 1e-5])
    linear = TrainSettings(lr=1, epochs=10, warmup_steps=3, decay_share=0.5)
    assert [learning_rate(linear, at, 10) for at in (0, 3, 50, 75, 99)] == pytest.approx(
        [0.25, 1, 1, 0.5, 0.02]
    )


def test_the_heatmap_loss_is_half_the_masked_squared_error():
    maps = torch.tensor([2.0, 100.0])[None, :, None, None].expand(1, 2, 4, 4)
    assert heatmap_loss(maps, torch.zeros(1, 2, 4, 4), torch.tensor([[1.0, 0]]), 0) == 1.0


def test_the_geometric_loss_by_hand():
    """Hips of lengths 1 and 3 have a variance of 1. No other bone is labelled."""
    joints, known = torch.rand(1, 17, 3), torch.zeros(1, 17, dtype=bool)
    hips = HUMAN36M.find("pelvis", "left_hip", "right_hip").tolist()
    joints[0, hips], known[0, hips] = torch.tensor([[0.0, 0, 0], [1, 0, 0], [0, 0, 3]]), True
    assert geometric_loss(joints, known, HUMAN36M) == pytest.approx(0.5)


def test_the_geometric_loss_acts_on_2d_samples_alone(prepared):
    def first_loss(weight, *kinds):
        trainer = trainer_for(
            [prepared(kind) for kind in kinds], model__name="unipose3d-resnet18",
            train__geometric_weight=weight, train__batch_size=8,
        )  # fmt: skip
        return trainer.step(trainer.batches[0])

    assert first_loss(1, "figures3d") == first_loss(0, "figures3d")
    assert first_loss(1, "figures3d", "figures") > first_loss(0, "figures3d", "figures")


def test_a_finished_trainer_is_freed_without_the_garbage_collector(prepared):
    trainer = trainer_for([prepared()], train__epochs=1)
    trainer.run()
    held = [weakref.ref(each) for each in (trainer.network, *trainer.optimisers)]
    del trainer
    assert not any(each() for each in held)


def test_watching_the_reported_split_chooses_nothing(prepared, tmp_path):
    changes = {"train__epochs": 3, "train__validate_every": 0, "train__precision": "auto"}
    job = plan_job(tiny_settings(**changes, train__watch_every=2), [prepared()])
    watched, plain = (
        Trainer(job, [prepared()], CPU).run(),
        trainer_for([prepared()], **changes).run(),
    )
    assert ["watched_pck" in row for row in watched.state.history] == [False, True, True]
    assert watched.state.best is None
    assert all(torch.equal(watched.chosen_weights[n], t) for n, t in plain.chosen_weights.items())

    write_model(tmp_path, job, watched, prepared(), {})
    reported = wasp_pose.evaluate(prepared().folder, model=tmp_path)
    assert watched.state.history[-1]["watched_pck"] == pytest.approx(
        reported.metrics["pck"], abs=0.01
    )
