"""The one training loop, for pictures, video and 3D. It runs with or without Ray."""

import math
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from timm.layers import convert_sync_batchnorm
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from wasp_pose.core.errors import UserError
from wasp_pose.data.annotations import Annotations
from wasp_pose.data.shards import Prepared
from wasp_pose.evaluation.learnt import without_images
from wasp_pose.evaluation.result import Result, gain
from wasp_pose.networks.cuda_graphs import Replayed
from wasp_pose.networks.hardware import autocast, compute_dtype
from wasp_pose.networks.network import PoseNetwork
from wasp_pose.tasks.build import build_network
from wasp_pose.training.batches import Batch
from wasp_pose.training.checkpoint import Checkpoint, TrainState, Weights
from wasp_pose.training.job import Job
from wasp_pose.training.optimisers import build_optimisers, learning_rate, states_of
from wasp_pose.training.passes import count_passes
from wasp_pose.training.progress import EpochEnded, Event, Started, Stepped
from wasp_pose.training.validation import validate
from wasp_pose.training.windows import batches_for
from wasp_pose.training.worker import Worker

GPU_STEPS_UNCHECKED = 20  # reading a loss makes the CPU wait for the GPU, so it is done seldom
SECONDS_BETWEEN_REPORTS = 1


class Diverged(UserError):
    pass


class Trainer:
    def __init__(
        self,
        job: Job,
        datasets: Sequence[Prepared],
        worker: Worker | None = None,
        resume: Checkpoint | None = None,
    ) -> None:
        self.worker = worker = worker or Worker()
        self.settings, self.can_validate = job.settings.train, job.can_validate
        self.data = datasets[0].annotations
        self.validation_data = without_images(self.data, job.not_for_validation)
        self.can_watch = bool(self.settings.watch_every and self.data.reported_split)
        self.batches = batches_for(job.settings, job.card, datasets, worker.rank, worker.count)
        self.total_steps = self.settings.epochs * self.batches.steps_per_epoch
        self.dtype = compute_dtype(worker.device, self.settings.precision)
        torch.set_num_threads(worker.cores)

        start = resume or Checkpoint(TrainState(), job.weights, {}, {})
        self.state = start.state
        self.best_weights = start.chosen_weights if start.state.best else {}
        self.network = build_network(job.card).to(worker.device)
        self.network.load_state_dict(start.weights)
        stages = self.settings.frozen_stages
        frozen = [] if stages is None else self.network.backbone.freeze(stages)
        self.frozen = tuple(f"backbone.{name}." for name in frozen)
        self.frozen_weights = {n: t for n, t in start.weights.items() if n.startswith(self.frozen)}
        batch_size, frames = self.settings.batch_size, self.batches.frames
        self.passes = count_passes(self.network, worker, batch_size, frames, self.dtype)
        torch.backends.cudnn.benchmark = True
        self.model: Any = self._distributed(self.network) if worker.count > 1 else self.network
        self.optimisers = build_optimisers(self.network, self.settings, self.dtype, start.optimiser)
        self.scaler = torch.amp.GradScaler(worker.device.type, enabled=self.dtype == torch.float16)
        if start.state.scaler:
            self.scaler.load_state_dict(start.state.scaler)
        # A weak reference, so that a search frees each trial's memory when the trial ends.
        backward = partial(Trainer._backward, weakref.proxy(self))
        # A CUDA graph cannot hold DDP's exchange of gradients, which overlaps the backward pass.
        is_single_gpu = worker.device.type == "cuda" and worker.count == 1
        self.backward: Callable[..., Tensor] = Replayed(backward) if is_single_gpu else backward

    def run(self, last_epoch: int | None = None) -> Checkpoint:
        """Train to the end, or pause after `last_epoch`."""
        worker, state, per_epoch = self.worker, self.state, self.batches.steps_per_epoch
        hardware = f"{worker.count} × {worker.device.type}, {str(self.dtype).partition('.')[2]}"
        hardware += f", with each batch in {self.passes} passes" if self.passes > 1 else ""
        self._report(Started(state.step, self.total_steps, hardware))
        check_every = 1 if worker.device.type == "cpu" else GPU_STEPS_UNCHECKED
        losses: list[Tensor] = []
        saved_at = checked_at = reported_at = time.monotonic()
        seconds, images = 0.0, 0

        steps = range(state.step, (last_epoch or self.settings.epochs) * per_epoch)
        for batch in self.batches.load(steps, worker.device, worker.cores):
            losses.append(self.step(batch))
            state.step += 1
            epoch_ended = state.step % per_epoch == 0
            if state.step % check_every and not epoch_ended:
                continue

            # The workers agree here on the loss, and on whether a checkpoint is due.
            overdue = time.monotonic() - saved_at > 60 * worker.cluster.checkpoint_minutes
            shares, are_overdue = zip(
                *worker.gather((torch.stack(losses).cpu(), overdue)), strict=True
            )
            loss = self._record(torch.stack(shares).sum(dim=0).tolist())
            seconds += time.monotonic() - checked_at
            images += len(losses) * self.settings.batch_size * self.batches.frames
            losses.clear()
            if time.monotonic() - reported_at > SECONDS_BETWEEN_REPORTS:
                self._report(Stepped(state.step, loss, images / seconds))
                reported_at = time.monotonic()

            if epoch_ended or any(are_overdue):
                self._require_finite_weights()
                row = self._end_epoch() if epoch_ended else None
                worker.save(self.checkpoint())
                saved_at = time.monotonic()
                if row is not None:
                    self._report(EpochEnded(row | {"images_per_second": images / seconds}))
                    seconds, images = 0.0, 0
            checked_at = time.monotonic()
        return self.checkpoint()

    def step(self, batch: Batch) -> Tensor:
        """One update. Returns this worker's part of the batch's mean loss."""
        worker, settings, step = self.worker, self.settings, self.state.step
        torch.manual_seed(hash((settings.seed, step, worker.rank)))  # dropout repeats on resuming
        rate = learning_rate(settings, step, self.batches.steps_per_epoch)
        for group in (group for each in self.optimisers for group in each.param_groups):
            group["lr"] = rate * group["share"]

        total = self.backward(batch.crops, *batch.targets).clone()
        for optimiser in self.optimisers:
            self.scaler.step(optimiser)
        self.scaler.update()
        return total

    def _backward(self, crops: Tensor, *targets: Tensor) -> Tensor:
        """Leave a batch's gradients in the parameters."""
        worker, settings = self.worker, self.settings
        for optimiser in self.optimisers:
            optimiser.zero_grad()
        total = torch.zeros((), device=worker.device)
        parts = Batch(crops, list(targets)).split(self.passes, self.batches.is_mixed)
        for part in parts:
            frames, samples = part.crops.shape[:2]
            with nullcontext() if worker.count == 1 or part is parts[-1] else self.model.no_sync():
                with autocast(worker.device, self.dtype):
                    output = self.model(part.crops.flatten(0, 1), frames)
                loss = self.batches.task.loss(output, [t.flatten(0, 1) for t in part.targets])
                loss = loss * samples / settings.batch_size
                self.scaler.scale(loss * worker.count).backward()  # DDP averages over workers
            total += loss.detach()
        return total

    def _record(self, losses: list[float]) -> float:
        for step, loss in enumerate(losses, start=self.state.step - len(losses) + 1):
            if not math.isfinite(loss):
                raise self._diverged("loss is", step)
            self.state.epoch_loss += loss
        return losses[-1]

    def _require_finite_weights(self) -> None:
        if self.worker.count > 1:  # validation must see one model: rank 0's BatchNorm statistics
            for buffer in self.network.buffers():
                distributed.broadcast(buffer, src=0)
        sums = [tensor.sum().float() for tensor in self.network.state_dict().values()]
        if not torch.stack(sums).isfinite().all():
            raise self._diverged("weights are", self.state.step)

    def _diverged(self, what: str, step: int) -> Diverged:
        remedy = ", or set train.precision=fp32" if self.dtype == torch.float16 else ""
        return Diverged(
            f"The {what} not finite at step {step}. The learning rate is likely too high: lower "
            f"train.lr (now {self.settings.lr:g}){remedy}. The last good checkpoint is kept."
        )

    def _end_epoch(self) -> dict[str, float]:
        state, settings, per_epoch = self.state, self.settings, self.batches.steps_per_epoch
        epoch = state.step // per_epoch
        row = {
            "epoch": epoch,
            "step": state.step,
            "loss": state.epoch_loss / per_epoch,
            "lr": learning_rate(settings, state.step - 1, per_epoch),
        }
        is_last = epoch == settings.epochs
        if self.can_validate and (epoch % settings.validate_every == 0 or is_last):
            result = self._score(self.validation_data, self.validation_data.validation_split)
            metric, value = result.headline
            row[f"val_{metric}"] = value
            record = result.as_record()  # rounded as the best is, so a tie goes to the later epoch
            best = state.best or record
            if gain(metric, record["metrics"][metric], best["metrics"][metric]) >= 0:
                state.best, state.best_step = record, state.step
                self.best_weights = {n: t.clone() for n, t in self.weights().items()}
        if self.can_watch and (epoch % settings.watch_every == 0 or is_last):
            metric, value = self._score(self.data, self.data.reported_split).headline
            row[f"watched_{metric}"] = value
        state.history.append(row)
        state.epoch_loss = 0.0
        return row

    def _score(self, data: Annotations, split: str | None) -> Result:
        assert split is not None
        return validate(self.network, data, self.worker, self.settings.precision, split)

    def weights(self) -> Weights:
        """The weights to save. Frozen layers keep their first form, with BatchNorm not folded."""
        learnt = self.network.state_dict().items()
        return self.frozen_weights | {n: t for n, t in learnt if not n.startswith(self.frozen)}

    def checkpoint(self) -> Checkpoint:
        self.state.scaler = self.scaler.state_dict()
        best = {} if self.state.best_step == self.state.step else self.best_weights
        return Checkpoint(self.state, self.weights(), best, states_of(self.optimisers))

    def _distributed(self, network: PoseNetwork) -> DistributedDataParallel:
        on_cpu = self.worker.device.type == "cpu"
        if self.worker.cluster.sync_batch_norm and not on_cpu:
            convert_sync_batchnorm(network)  # PyTorch's own drops BatchNormAct2d's activation
        # Looking for unused parameters stops DDP from regrouping gradients after the first step,
        # which would make a resumed run add them up in another order.
        return DistributedDataParallel(
            network, broadcast_buffers=False, find_unused_parameters=on_cpu
        )

    def _report(self, event: Event) -> None:
        if self.worker.rank == 0:
            self.worker.report(event)
