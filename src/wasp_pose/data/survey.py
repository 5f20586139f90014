"""One pass over every labelled picture, which `check` and `prepare` share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from wasp_pose.core.console import with_progress
from wasp_pose.core.errors import UserError
from wasp_pose.core.parallel import map_ahead
from wasp_pose.core.poses import rows_by_value
from wasp_pose.data.annotations import Annotations, count_note
from wasp_pose.data.identity import UNKNOWN, pixel_id
from wasp_pose.data.originals import by_file, one_file, pictures
from wasp_pose.media.images import UnreadableImage

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
Work = Callable[[Annotations, int, np.ndarray], Any]  # a file's labels, an image's row, its pixels


class Survey:
    def __init__(self, data: Annotations) -> None:
        self.data = data
        self.unreadable: list[str] = []
        self.pixel_ids = np.full(len(data.images), UNKNOWN, np.int64)

    def walk(
        self,
        description: str,
        work: Work | None = None,
        mapper: Mapper = map_ahead,
        splits: Sequence[str] = (),
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """Each picture's instances, with what `work` made of it. `mapper` spreads the files."""
        runs = by_file(self.data, self.data.rows(*splits or self.data.splits))
        results = mapper(partial(_visit, work), (one_file(self.data, rows) for rows in runs))
        for rows, result in zip(runs, with_progress(results, description, len(runs)), strict=True):
            if isinstance(result, str):
                self.unreadable.append(result)
                continue
            by_image = rows_by_value(self.data.instances.images[rows]).items()
            for (image, own), (identity, made) in zip(by_image, result, strict=True):
                self.pixel_ids[image] = identity
                yield rows[own], made

    def _ids(self, *splits: str | None) -> dict[int, int]:
        """The picture of each instance in these splits that could be read."""
        rows = self.data.rows(*filter(None, splits))
        ids = self.pixel_ids[self.data.instances.images[rows]]
        return dict(zip(rows[ids != UNKNOWN].tolist(), ids[ids != UNKNOWN].tolist(), strict=True))

    @cached_property
    def leaks(self) -> dict[int, int]:
        """Training instances whose picture has the pixels of a held-out one, with that one's."""
        others = (split for split in self.data.splits if split != "train")
        held_out = {identity: row for row, identity in self._ids(*others).items()}
        return {row: held_out[id_] for row, id_ in self._ids("train").items() if id_ in held_out}

    @cached_property
    def overlapping(self) -> list[str]:
        images = self.data.images[self.data.instances.images[[*self.leaks, *self.leaks.values()]]]
        files, splits, count = images.files, images.splits, len(self.leaks)
        twins = zip(files[:count], files[count:], splits[count:], strict=True)
        return list(dict.fromkeys(f"{own} is {twin} of the {s} split" for own, twin, s in twins))

    @cached_property
    def notes(self) -> tuple[str, ...]:
        what = "Images in both training and evaluation splits, which training leaves out"
        validation = {id_: row for row, id_ in self._ids(self.data.validation_split).items()}
        reported = set(self._ids(self.data.reported_split).values())
        both = [row for identity, row in validation.items() if identity in reported]
        files = self.data.images.files[self.data.instances.images[both]]
        twice = "Validation images that are in the reported split too, and so flatter its score"
        return (*count_note(what, self.overlapping), *count_note(twice, files))

    @property
    def error(self) -> str | None:
        """Why the data cannot be trained on, if it cannot."""
        if self.unreadable:
            return (
                f"{len(self.unreadable):,} of the files that the labels name cannot be used. "
                "Restore them, or remove their labels:\n" + "\n".join(self.unreadable)
            )
        if 0 < len(self.leaks) == len(self.data.rows("train")):
            return (
                f"Every training image of {self.data.root} is in an evaluation split too "
                f"({self.overlapping[0]}). Keep each in one split, or name no splits at all."
            )
        return None

    def require_sound(self) -> None:
        if self.error:
            raise UserError(self.error)


def _visit(work: Work | None, file: Annotations) -> list[tuple[int, Any]] | str:
    try:
        numbered = enumerate(pictures(file))
        return [(pixel_id(each), work and work(file, image, each)) for image, each in numbered]
    except UnreadableImage as error:
        return str(error)
