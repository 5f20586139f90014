"""Every subject in a whole picture at once. `runtime/grouping.py` describes the maps."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from wasp_pose.core.geometry import enclosing_boxes, transform_points
from wasp_pose.data.annotations import Annotations
from wasp_pose.data.framing import usual_sizes
from wasp_pose.networks.network import Output
from wasp_pose.runtime.card import ModelCard, Scale
from wasp_pose.runtime.grouping import cell_transform
from wasp_pose.tasks.crop import CropTask, gaussian_profile

CENTRE_SIGMA = 0.1  # as a share of the subject's size
CENTRE_WEIGHT = 0.5  # of the centre map's loss, relative to all the joints' together
OFFSET_WEIGHT = 4.0
NEIGHBOURS = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])


class SinglePassTask(CropTask):
    @classmethod
    def fit_card(cls, card: ModelCard, data: Annotations) -> ModelCard:
        subject, picture = usual_sizes(data)
        scale = Scale(zoom=round(card.model.subject_size / subject, 4), picture_side=picture)
        return card.model_copy(update={"scale": scale})

    def window_targets(
        self, joints: np.ndarray, labelled: np.ndarray, regions: np.ndarray
    ) -> list[np.ndarray]:
        """What `loss` needs, for N windows with M places for subjects in each.

        `joints` is (N, M, K, 2) in window pixels, and `labelled` is its mask. `regions` is
        (N, M, 2, 2), the corners of the box in which a subject's unlabelled joints may lie.
        """
        model = self.card.model
        to_cells, (height, width) = cell_transform(model.heatmap_stride), model.heatmap_size
        joints, regions = transform_points(to_cells, joints), transform_points(to_cells, regions)
        counts = labelled.sum(axis=-1, keepdims=True)
        centres = (joints * labelled[..., None]).sum(axis=2) / np.maximum(counts, 1)
        sizes = np.linalg.norm(enclosing_boxes(joints, labelled)[..., 2:], axis=-1, keepdims=True)
        sigmas = np.full((*labelled.shape[:2], labelled.shape[2] + 1), model.target_sigma)
        sigmas[..., -1:] = np.maximum(CENTRE_SIGMA * sizes, model.target_sigma)

        # Offsets are learnt at the 3×3 cells around a centre, as its peak may be found a cell off.
        cells = centres.round().astype(int)[:, :, None] + NEIGHBOURS
        is_inside = ((cells >= 0) & (cells < [width, height])).all(axis=-1)
        unit = model.subject_size / model.heatmap_stride
        offsets = (joints[:, :, None] - cells[:, :, :, None]) / unit
        # An error counts by the subject's size, so that large subjects do not drown small ones.
        shares = labelled / np.maximum(counts, 1) * np.minimum(unit / sizes.clip(1), 2)
        weights = is_inside[..., None] * shares[:, :, None]

        points = np.concatenate([joints, centres[:, :, None]], axis=2)
        known = np.concatenate([labelled, counts > 0], axis=2)
        places = (cells[..., 1] * width + cells[..., 0]) * is_inside
        floats = (each.astype("f4") for each in (points, sigmas, regions, offsets, weights))
        return [known, places, *floats]

    def loss(self, output: Output, targets: Sequence[Tensor]) -> Tensor:
        known, places, points, sigmas, regions, offsets, offset_weights = targets
        channels, (height, width) = known.shape[2], self.card.model.heatmap_size
        heatmaps, found_offsets = output.heatmaps.tensor_split([channels], dim=1)

        # Gaussians and boxes are products of a row and a column, so one product sums the subjects.
        rows = gaussian_profile(points[..., 1], height, sigmas[..., None]) * known[..., None]
        columns = gaussian_profile(points[..., 0], width, sigmas[..., None])
        wanted = torch.einsum("nmcy,nmcx->ncyx", rows, columns).clamp(max=1)
        rows = _between(regions[..., 1], height)[:, :, None] * ~known[..., None]
        unknown = torch.einsum("nmcy,nmx->ncyx", rows, _between(regions[..., 0], width))
        weights = (1 + self.settings.peak_weight * wanted) * ((unknown == 0) | (wanted > 0.05))
        errors = 0.5 * ((heatmaps - wanted) ** 2 * weights).mean(dim=(0, 2, 3))

        index = places.flatten(1)[:, None].expand(-1, found_offsets.shape[1], -1)
        found = found_offsets.flatten(2).gather(2, index).mT.reshape(offsets.shape)
        misses = ((found - offsets).abs().mean(dim=-1) * offset_weights).sum()
        offset_loss = misses / (len(known) * height * width)
        return errors[:-1].mean() + CENTRE_WEIGHT * errors[-1] + OFFSET_WEIGHT * offset_loss


def _between(ends: Tensor, length: int) -> Tensor:
    """(..., length) 1 for the cells that lie between the (..., 2) `ends`."""
    cells = torch.arange(length, device=ends.device)
    return ((cells >= ends[..., :1]) & (cells <= ends[..., 1:])).float()
