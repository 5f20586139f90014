"""The learning rate, and AdamW: alone as in the papers, or with Muon for the convolutions."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from wasp_pose.core.settings.run import TrainSettings
from wasp_pose.networks.layers import Readout
from wasp_pose.networks.network import PoseNetwork

MOMENTUM = 0.9
NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
ROUNDS = 3  # two more cost a tenth of a small model's step, and scored no higher
STEP_RMS = 0.5  # of an orthogonal update, at a learning rate of 1

Group = dict[str, Any]  # its "share" is its part of the learning rate
States = dict[int, dict[str, Tensor]]  # by a parameter's position


def learning_rate(settings: TrainSettings, step: int, steps_per_epoch: int) -> float:
    """The rate for the step that follows `step` finished ones."""
    warmed = min((step + 1) / (settings.warmup_steps + 1), 1)
    if settings.schedule == "step":
        drops = sum(step >= epoch * steps_per_epoch for epoch in settings.milestones)
        return settings.lr * warmed * settings.gamma**drops
    share_left = 1 - step / (settings.epochs * steps_per_epoch)
    return settings.lr * warmed * min(share_left / settings.decay_share, 1)


class Muon(Optimizer):
    """Momentum, made roughly orthogonal so that weak directions learn too (Jordan et al., 2024).

    PyTorch's own takes only matrices, one at a time. Here kernels of one shape share a batch.
    """

    def __init__(self, groups: list[Group], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})
        self.dtype = torch.bfloat16 if dtype == torch.bfloat16 else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            self._update(group)

    def _update(self, group: Group) -> None:
        by_shape = defaultdict(list)
        for kernel in group["params"]:
            by_shape[kernel.shape].append(kernel)
            if not self.state[kernel]:
                self.state[kernel]["exp_avg"] = torch.zeros_like(kernel)
        for kernels in by_shape.values():
            gradients = [kernel.grad for kernel in kernels]
            averages = [self.state[kernel]["exp_avg"] for kernel in kernels]
            torch._foreach_lerp_(averages, gradients, 1 - MOMENTUM)
            ahead = torch._foreach_lerp(gradients, averages, MOMENTUM)  # Nesterov's
            stacked = torch.stack(
                [each.permute(0, 2, 3, 1) for each in ahead]
            )  # the memory's order
            updates = orthogonalised(stacked.flatten(2).to(self.dtype))
            rate = group["lr"] * STEP_RMS * max(updates.shape[1:]) ** 0.5
            if group["weight_decay"]:
                torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])
            updates = updates.float().reshape(stacked.shape).permute(0, 1, 4, 2, 3)
            torch._foreach_sub_(kernels, updates.unbind(), alpha=rate)


def orthogonalised(matrices: Tensor) -> Tensor:
    """(N, rows, columns) with their singular values moved towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(ROUNDS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def build_optimisers(
    network: PoseNetwork, settings: TrainSettings, dtype: torch.dtype, states: States
) -> list[Optimizer]:
    hidden = (
        m for m in network.modules() if isinstance(m, nn.Conv2d) and not isinstance(m, Readout)
    )
    kernels: list[Tensor] = [m.weight for m in hidden if m.groups == 1 and m.weight.requires_grad]
    kernels = kernels if settings.optimiser == "muon" else []
    taken = set(kernels)
    rest = [parameter for parameter in network.parameters() if parameter not in taken]
    shares = _trunk_shares(network, settings)
    groups = _grouped([p for p in rest if p.ndim > 1], shares)
    groups += _grouped([p for p in rest if p.ndim <= 1], shares, weight_decay=0.0)
    optimisers: list[Optimizer] = [AdamW(groups, weight_decay=settings.weight_decay, fused=True)]
    optimisers += [Muon(_grouped(kernels, shares), settings.weight_decay, dtype)] if kernels else []
    for position, (optimiser, parameter) in enumerate(_parameters(optimisers)):
        for name, stored in states.get(position, {}).items():
            # The fused kernel walks memory in order, so moments need their parameters' layout.
            like = parameter if stored.ndim else stored.to(parameter.device)
            optimiser.state[parameter][name] = torch.empty_like(like).copy_(stored)
    return optimisers


def _trunk_shares(network: PoseNetwork, settings: TrainSettings) -> dict[Tensor, float]:
    """The share of `lr` at which each pretrained parameter learns."""
    trunk = network.card.model.architecture.trunk
    last = (settings.trunk_lr or trunk.lr or settings.lr) / settings.lr
    decay = settings.layer_decay or trunk.layer_decay
    layers = enumerate(reversed([*network.backbone.trunk.children()]))
    return {p: last * decay**depth for depth, layer in layers for p in layer.parameters()}


def _grouped(
    parameters: Sequence[Tensor], shares: dict[Tensor, float], **options: float
) -> list[Group]:
    runs = groupby(parameters, lambda parameter: shares.get(parameter, 1.0))
    return [{"params": [*run], "share": share, **options} for share, run in runs]


def states_of(optimisers: list[Optimizer]) -> States:
    numbered = enumerate(_parameters(optimisers))
    return {
        at: each.state[parameter] for at, (each, parameter) in numbered if parameter in each.state
    }


def _parameters(optimisers: list[Optimizer]) -> list[tuple[Optimizer, Tensor]]:
    return [
        (each, p) for each in optimisers for group in each.param_groups for p in group["params"]
    ]
