"""Reading the data sets that a user names, and preparing them for training."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from wasp_pose.cluster.start import cluster_address, connected
from wasp_pose.core.cache import scratch_folder
from wasp_pose.core.console import tell
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.settings.data import LabelSettings, PrepareSettings
from wasp_pose.core.settings.run import RunSettings
from wasp_pose.data.annotations import Annotations
from wasp_pose.data.augment import context_needed
from wasp_pose.data.prepare import prepare
from wasp_pose.data.shards import Prepared, is_prepared
from wasp_pose.data.sources import public_name
from wasp_pose.formats.read import read_dataset

SPARE_RESOLUTION = 1.2  # closer zooms are enlarged from this; decoding more would slow every sample


def read_and_tell(source: str | Path, labels: LabelSettings) -> Annotations:
    data = read_dataset(source, labels)
    counts = ", ".join(f"{split} {len(data.rows(split)):,}" for split in data.splits)
    tell(f"{public_name(str(source))}: {data.format}; subjects in {counts}")
    for note in () if is_prepared(data.root) else data.notes:
        tell(f"  {note}")
    return data


def sized_for(settings: RunSettings, given: PrepareSettings) -> PrepareSettings:
    """Fill in the sizes that `given` leaves open: just enough for one run, which loads fastest."""
    size = settings.model.input_size
    needed: dict[str, float] = {
        "resolution": math.ceil(max(size) * SPARE_RESOLUTION),
        "context": math.ceil(10 * context_needed(settings.augment, size)) / 10,
    }
    if settings.model.is_single_pass:  # its patches serve only reports and scores with true boxes
        needed = {"resolution": 2 * settings.model.subject_size, "whole_pictures": True}
    return PrepareSettings.model_validate(needed | given.model_dump(exclude_unset=True))


def prepare_on(
    cluster: ClusterSettings, data: Annotations, out: Path, settings: PrepareSettings
) -> None:
    """On the cluster if there is one, else on this machine's cores. The result is the same."""
    if not cluster_address(cluster):
        prepare(data, out, settings)
        return
    with connected(cluster):
        from wasp_pose.cluster.prepare import map_on_cluster

        prepare(data, out, settings, map_on_cluster)


@contextmanager
def prepared_datasets(
    datasets: Sequence[Annotations], settings: PrepareSettings, cluster: ClusterSettings
) -> Iterator[list[Prepared]]:
    """Data that is not prepared yet is prepared into a temporary folder."""
    with scratch_folder("prepared-") as scratch:
        folders = [data.root for data in datasets]
        for position, data in enumerate(datasets):
            if not is_prepared(data.root):
                folders[position] = scratch / str(position)
                prepare_on(cluster, data, folders[position], settings)
        yield [Prepared(folder) for folder in folders]
