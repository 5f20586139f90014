"""The folder that `suggest` writes. Each round adds files, and only its record is ever replaced."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path, PurePosixPath

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import read_versioned, require_lasting, write_json
from wasp_pose.core.poses import Poses
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.formats.exported import expecting
from wasp_pose.formats.tools import TOOLS, Picture, Round, Tool, tool_named
from wasp_pose.formats.uncorrected import RECORD, RECORD_VERSION
from wasp_pose.labelling.choosing import Choice
from wasp_pose.media.images import UnreadableImage, read_image, visible_files


@dataclass(frozen=True)
class Suggestion:
    """A picture that is worth labelling."""

    file: str  # from the output folder
    source: str  # the video or the image that it came from
    frame: int | None  # in that video, from 0
    reason: str  # "varied", "uncertain" or "jumping"
    poses: int  # how many the model filled in
    round: int


class Folder:
    def __init__(self, path: Path, format: str | None, labels_format: str | None) -> None:
        """Without a `format`, it keeps its earlier one, or else takes that of the user's labels."""
        require_lasting(path)
        self.path, self.earlier = path, list[Suggestion]()
        usual = next((tool for tool in TOOLS if tool.read_as == labels_format), TOOLS[0])
        self.tool: Tool = tool_named(format) if format else usual
        if (path / RECORD).is_file():
            record = read_versioned(path / RECORD, RECORD_VERSION)
            with expecting("the format that `suggest` writes", path / RECORD):
                self.earlier = [Suggestion(**each) for each in record["pictures"]]
                own = tool_named(record["format"])
            if format and self.tool != own:
                raise UserError(
                    f"{path} is for {own.name}. Leave out --format, or use a new folder."
                )
            self.tool = own
        elif path.is_file() or visible_files(path, "*"):
            raise UserError(
                f"{path} exists, and `suggest` did not write it. Give --out a new folder. To skip "
                "the frames of labels that you have, name them with --labels."
            )
        self.tool.require([])

    def pictures(self) -> Iterator[np.ndarray]:
        """Those of earlier rounds, unless the user has removed them."""
        for each in self.earlier:
            with suppress(UnreadableImage):
                yield read_image(self.path / each.file)

    def add(
        self, choices: Sequence[Choice], skeleton: Skeleton, subject: str
    ) -> tuple[list[Suggestion], str]:
        """Write a round. Returns its pictures, and what the user does next."""
        first = max((each.round for each in self.earlier), default=0) + 1
        number = next(n for n in count(first) if not any(self.path.glob(f"round-{n}.*")))
        pictures, added = [], []
        for choice in choices:
            file, poses = self._move_in(choice), _to_correct(choice, skeleton)
            source, frame, _ = choice.candidate
            pictures.append(Picture(file, choice.size, poses))
            added.append(Suggestion(file, source.name, frame, choice.reason, len(poses), number))
        listed = [asdict(each) for each in (*self.earlier, *added)]
        record = {"format_version": RECORD_VERSION, "format": self.tool.name, "pictures": listed}
        write_json(self.path / RECORD, record)
        return added, self.tool.write(Round(self.path, number, skeleton, subject, pictures))

    def _move_in(self, choice: Choice) -> str:
        """Under a name that is free, that every tool accepts, and that tells the recording."""
        source, frame, _ = choice.candidate
        name = PurePosixPath(source.name)
        recording = _plain(str(name.with_suffix("") if source.is_video else name.parent))
        recordings = (f"{recording}-{n}".lstrip("-") if n > 1 else recording for n in count(1))
        files = (self.tool.picture_file(r, _plain(name.stem) or "image", frame) for r in recordings)
        file = next(file for file in files if not (self.path / file).exists())
        (self.path / file).parent.mkdir(parents=True, exist_ok=True)
        choice.draft.rename(self.path / file)
        return file


def _plain(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name).strip("_")


def _to_correct(choice: Choice, skeleton: Skeleton) -> Poses:
    """In two dimensions, and without the joints outside the picture, which no tool can show."""
    if choice.poses is None:
        return Poses.empty(skeleton)
    poses = choice.poses.as_skeleton(skeleton)
    is_inside = (
        (poses.keypoints > -0.4) & (poses.keypoints < np.array(choice.size[::-1]) - 0.5)
    ).all(axis=-1)
    keypoints = np.where(is_inside[..., None], poses.keypoints, np.nan)
    return replace(poses, keypoints=keypoints, joints_3d=None)[is_inside.any(axis=1)]
