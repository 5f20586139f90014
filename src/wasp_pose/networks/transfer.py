"""Starting one model from another's weights."""

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from wasp_pose.core.errors import UserError
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.networks.network import PoseNetwork


def transfer(source: Mapping[str, Tensor], channels: tuple[str, ...], target: PoseNetwork) -> str:
    """Copy what fits, matching `source`'s `channels` by name. Returns an account of it."""
    order = Skeleton(channels).find(*target.card.channels)
    same_channels = np.array_equal(order, np.arange(len(channels)))
    weights, fresh = target.state_dict(), []
    for name, tensor in weights.items():
        given, axis = source.get(name), target.joint_axes.get(name)
        if given is None or (name.startswith(target.needs_same_joints) and not same_channels):
            fresh.append(name)
        elif axis is None and given.shape == tensor.shape:
            tensor.copy_(given)
        elif axis is not None and given.select(axis, 0).shape == tensor.select(axis, 0).shape:
            for row, match in enumerate(order[: tensor.shape[axis]]):
                if 0 <= match < given.shape[axis]:
                    tensor.select(axis, row).copy_(given.select(axis, match))
        else:
            fresh.append(name)

    trunk = [name for name, tensor in weights.items() if "backbone" in name and tensor.ndim > 1]
    if len(set(trunk) & set(fresh)) > len(trunk) / 2:
        raise UserError(
            f"The model to start from has another trunk than {target.card.model.name}. "
            "Choose its architecture with --model, or start from another model."
        )
    joints = np.array(target.card.skeleton.joints)
    reused = (order[: len(joints)] >= 0) & ("head.readout.weight" not in fresh)
    parts = [*dict.fromkeys(name.partition(".")[0] for name in weights)]
    new = {part: sum(name.startswith(part) for name in fresh) for part in parts}
    total = {part: sum(name.startswith(part) for name in weights) for part in parts}
    kept = [part for part in parts if not new[part]]
    started = [
        part if new[part] == total[part] else f"{new[part]} of the {part}'s {total[part]} tensors"
        for part in parts
        if new[part]
    ]
    return (
        f"Reused: {', '.join([*kept, f'{reused.sum()} of {len(joints)} joints'])}. "
        f"Starting fresh: {', '.join([*started, *joints[~reused]]) or 'nothing'}."
    )
