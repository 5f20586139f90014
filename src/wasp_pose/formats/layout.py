"""Where tools put label files, which split each file names, and where its images lie."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from wasp_pose.core.errors import UserError
from wasp_pose.media.images import visible_files

SPLIT_WORD = r"(?<![a-z])(test-dev|train|val|test)(?:ing|id|idation)?(?![a-z])"
SAMPLED_NAMES = 50  # of a label file's images, which are tried to find their folder


def label_files(
    path: Path, suffix: str, folders: Sequence[str] = ("", "*/")
) -> tuple[Path, list[Path]]:
    """The data set's folder, and its files with this suffix in the `folders` (glob patterns)."""
    if path.is_file():
        path = Path(os.path.abspath(path))
        folder = path.parents[1] if is_split_name(path.parent.name) else path.parent
        root = folder.parent if folder.name.lower() == "annotations" else path.parent
        return root, [path] * (path.suffix.lower() == suffix)
    any_case = "".join(f"[{letter}{letter.upper()}]" for letter in suffix)
    patterns = (f"{folder}*{any_case}" for folder in folders)
    return path, [f for pattern in patterns for f in visible_files(path, pattern) if f.is_file()]


def wrapped_folder(path: Path) -> Path | None:
    """The only folder in `path`. Archives often wrap all their contents in one."""
    folders = [inner for inner in visible_files(path, "*/") if inner.is_dir()]
    return folders[0] if len(folders) == 1 and not folders[0].is_symlink() else None


def mentions(file: Path, *words: str) -> bool:
    """Whether a text file holds all these words. Files of other formats are thus never parsed."""
    text = file.read_bytes().replace(b"\0", b"")  # the zeros are UTF-16's
    return all(word.encode() in text for word in words)


def is_split_name(name: str) -> bool:
    """Whether the whole name is a split's, as `Train` and `val2017` are."""
    return re.fullmatch(rf"{SPLIT_WORD}\d*", name.lower()) is not None


def split_in(*names: str) -> str:
    """The split that the first of these names has as a word. With none, it is training data."""
    for name in names:
        words = set(re.findall(SPLIT_WORD, re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
        if len(words) == 1:
            return str(words.pop())
    return "train"


def split_of(root: Path, file: Path) -> str:
    """The split of a label file, from its own name or else from its folder's."""
    folder = Path(os.path.abspath(file)).parent.name
    # The data set's own folder may have any name, such as `test_export`.
    return split_in(file.stem, folder if file.parent != root or is_split_name(folder) else "")


def path_parts(name: str) -> list[str]:
    """The folders and the file in a path or URL that was written on another machine."""
    path = re.split(r"\?(?:d|filepath)=", name.replace("\\", "/"))[-1]  # Label Studio's links
    if "://" in name:  # leave out the host and the query, which may hold credentials
        path = re.sub(r"^\w+://[^/]*|[?&][^/=]*=.*", "", path)
    return [part for part in path.strip().split("/") if part not in ("", ".")] or [""]


class ImageFinder:
    """Finds a data set's images. Tools often write paths that held only on their own server."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def find(self, file: Path, split: str, names: Sequence[str]) -> list[str]:
        """The paths from the root of the images that a label file names.

        One folder and one length of the paths' endings serve all the images of a file, so that a
        missing image is not mistaken for another of the same name.
        """
        paths = [path_parts(name) for name in names]
        sample = paths[:: max(len(paths) // SAMPLED_NAMES, 1)]
        folders = list(self._folders(file, split))
        choices = (
            (folder, kept)
            for kept in range(max(map(len, paths), default=1), 0, -1)
            for folder in folders
            if any(os.path.isfile(self.root / self._on_disk(folder, p[-kept:])) for p in sample)
        )
        folder, kept = next(choices, (folders[0], 0))  # if none is found, `check` names them all
        found = [self._on_disk(folder, path[-kept:]) for path in paths]
        written: dict[str, list[str]] = {}
        for image, path in zip(found, paths, strict=True):
            if written.setdefault(image, path) != path:
                raise UserError(
                    f"{file} names both {'/'.join(written[image])} and {'/'.join(path)}, but only "
                    f"{image} is there. Put the images in the folders that the file names."
                )
        return found

    @cached_property
    def _subfolders(self) -> list[str]:
        found = visible_files(self.root, "*/") + visible_files(self.root, "images/*/")
        return [path.relative_to(self.root).as_posix() for path in found if path.is_dir()]

    def _folders(self, file: Path, split: str) -> Iterator[str]:
        """The folders that may hold a label file's images, the most likely first."""
        subset = re.sub("^(person_keypoints|image_info)_", "", file.stem)
        subset, own = subset.replace("test-dev", "test"), file.parent.relative_to(self.root)
        if re.fullmatch(r"(train|val|test)20\d\d", subset):  # COCO's, perhaps not downloaded
            likely = [f"images/{subset}" if (self.root / "images" / subset).is_dir() else subset]
            yield from likely
        else:
            namesakes = [
                name
                for name in self._subfolders
                if split in name.lower() and split in re.findall(SPLIT_WORD, name.lower())
            ]
            likely = [f"images/{subset}", subset, f"images/{file.parent.name}/{file.stem}"]
            likely += [(own / inner).as_posix() for inner in ("images", "data", ".")]
            likely += [f"{name}{end}" for name in namesakes for end in ("/images", "")]
        existing = [name for name in [*likely, "images", "."] if (self.root / name).is_dir()]
        yield from dict.fromkeys(existing + self._subfolders)

    def _on_disk(self, folder: str, parts: list[str]) -> str:
        """A path as the disk spells it. Copying may change a URL's escapes and macOS's accents."""
        name = "/".join([folder, *parts]).removeprefix("./")
        if name.isascii() and "%" not in name:
            return name
        forms = (unicodedata.normalize(f, n) for n in (name, unquote(name)) for f in ("NFC", "NFD"))
        return next((form for form in (name, *forms) if os.path.isfile(self.root / form)), name)
