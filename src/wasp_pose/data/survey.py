"""One pass over every labelled picture, which `check` and `prepare` share."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from wasp_pose.core.console import with_progress
from wasp_pose.core.errors import UserError
from wasp_pose.core.parallel import map_ahead
from wasp_pose.data.annotations import Annotations, count_note
from wasp_pose.data.originals import by_file, one_file, pictures
from wasp_pose.media.images import UnreadableImage

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
Work = Callable[[Annotations, np.ndarray, np.ndarray], Any]  # a file's labels, a picture, a box


class Survey:
    def __init__(self, data: Annotations) -> None:
        self.data = data
        self.unreadable: list[str] = []
        self._digests: dict[int, bytes] = {}  # of each person's picture

    def walk(
        self, description: str, work: Work | None = None, mapper: Mapper = map_ahead
    ) -> Iterator[tuple[int, Any]]:
        """Each person's row, with what `work` made of them. `mapper` spreads the files."""
        runs = by_file(self.data, self.data.rows(*self.data.splits))
        results = mapper(partial(_visit, work), (one_file(self.data, rows) for rows in runs))
        for rows, result in zip(runs, with_progress(results, description, len(runs)), strict=True):
            if isinstance(result, str):
                self.unreadable.append(result)
                continue
            for row, (digest, made) in zip(rows.tolist(), result, strict=True):
                self._digests[row] = digest
                yield row, made

    @cached_property
    def leaks(self) -> dict[int, int]:
        """Training people whose picture has the same pixels as a held-out one, with that one's."""
        training = set(self.data.rows("train").tolist())
        held_out = {digest: row for row, digest in self._digests.items() if row not in training}
        shared = ((row, held_out.get(d)) for row, d in self._digests.items() if row in training)
        return {row: twin for row, twin in shared if twin is not None}

    @cached_property
    def overlapping(self) -> list[str]:
        images = self.data.images[self.data.instances.images[[*self.leaks, *self.leaks.values()]]]
        files, splits, count = images.files, images.splits, len(self.leaks)
        twins = zip(files[:count], files[count:], splits[count:], strict=True)
        return list(dict.fromkeys(f"{own} is {twin} of the {s} split" for own, twin, s in twins))

    @cached_property
    def notes(self) -> tuple[str, ...]:
        what = "Images in both training and evaluation splits, which training leaves out"
        validation, reported = (
            {self._digests.get(row): row for row in self.data.rows(split or "").tolist()}
            for split in (self.data.validation_split, self.data.reported_split)
        )
        both = [row for digest, row in validation.items() if digest and digest in reported]
        files = self.data.images.files[self.data.instances.images[both]]
        twice = "Validation images that are in the reported split too, and so flatter its score"
        return (*count_note(what, self.overlapping), *count_note(twice, files))

    def require_sound(self) -> None:
        if self.unreadable:
            raise UserError(
                f"{len(self.unreadable):,} of the files that the labels name cannot be used. "
                "Restore them, or remove their labels:\n" + "\n".join(self.unreadable)
            )
        if 0 < len(self.leaks) == len(self.data.rows("train")):
            raise UserError(
                f"Every training image of {self.data.root} is in an evaluation split too "
                f"({self.overlapping[0]}). Keep each in one split, or name no splits at all."
            )


def _visit(work: Work | None, file: Annotations) -> list[tuple[bytes, Any]] | str:
    results, last, digest = [], None, b""
    try:
        for image, box in pictures(file):
            if image is not last:
                last, digest = image, hashlib.sha256(image.data).digest()[:12]
            results.append((digest, work and work(file, image, box)))
    except UnreadableImage as error:
        return str(error)
    return results
