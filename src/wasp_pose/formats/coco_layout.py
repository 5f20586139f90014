"""Where tools put COCO label files, which split each names, and where its images lie."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from wasp_pose.media.images import visible_files

SPLIT_WORD = r"(?<![a-z])(test-dev|train|val|test)(?:ing|id|idation)?(?![a-z])"
SAMPLED_NAMES = 50


def label_files(path: Path) -> tuple[Path, list[Path]]:
    """The data set's folder, and the JSON files that may hold its labels."""
    if path.is_file():
        path = Path(os.path.abspath(path))
        root = path.parents[1] if path.parent.name.lower() == "annotations" else path.parent
        return root, [path] * (path.suffix.lower() == ".json")
    found = visible_files(path, "*.[jJ][sS][oO][nN]") + visible_files(path, "*/*.[jJ][sS][oO][nN]")
    # Beside COCO's own keypoint files lie far larger ones with none.
    return path, [file for file in found if file.name.startswith("person_keypoints")] or found


def split_of(root: Path, file: Path) -> str:
    """From the file's name, or else its folder's. Data that names none is training data."""
    folder = Path(os.path.abspath(file)).parent.name
    is_plain = file.parent != root or re.fullmatch(rf"{SPLIT_WORD}\d*", folder.lower())
    for name in (file.stem, *[folder] * bool(is_plain)):  # `test_export` may hold anything
        words = set(re.findall(SPLIT_WORD, re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
        if len(words) == 1:
            return str(words.pop())
    return "train"


def image_files(root: Path, file: Path, names: list[str]) -> list[str]:
    """The images' paths from `root`. Tools often write paths that held only on their own server."""
    parts = [name.replace("\\", "/").rpartition("?d=")[2].strip("/ ").split("/") for name in names]
    sample = parts[:: max(len(parts) // SAMPLED_NAMES, 1)]
    folders = list(_folders(root, file))
    choices = (
        (folder, kept)
        for kept in range(max(map(len, parts), default=1), 0, -1)
        for folder in folders
        if any(os.path.isfile(root / _spelt(root, folder, each[-kept:])) for each in sample)
    )
    folder, kept = next(choices, (folders[0], 0))  # where nothing is found, `check` names it all
    return [_spelt(root, folder, each[-kept:]) for each in parts]


def _folders(root: Path, file: Path) -> Iterator[str]:
    """Those that exist, the likeliest first."""
    subset = re.sub("^(person_keypoints|image_info)_", "", file.stem).replace("test-dev", "test")
    own, split = file.parent.relative_to(root).as_posix(), split_of(root, file)
    inner = [
        p for pattern in ("*/", "images/*/") for p in visible_files(root, pattern) if p.is_dir()
    ]
    others = [path.relative_to(root).as_posix() for path in inner]
    namesakes = [name for name in others if split in re.findall(SPLIT_WORD, name.lower())]
    likely = [f"images/{subset}", subset, f"{own}/images", f"{own}/data", own]
    likely += [f"{name}{end}" for name in namesakes for end in ("/images", "")]
    if re.fullmatch(r"(train|val|test)20\d\d", subset):  # COCO's own, which may not be downloaded
        likely = [f"images/{subset}" if (root / "images" / subset).is_dir() else subset]
        yield from likely
    yield from (
        name for name in dict.fromkeys([*likely, "images", ".", *others]) if (root / name).is_dir()
    )


def _spelt(root: Path, folder: str, parts: list[str]) -> str:
    """As the disk has it: a URL's escapes and macOS's accents do not survive every copy."""
    name = "/".join([folder, *parts]).removeprefix("./")
    if name.isascii() and "%" not in name:
        return name
    forms = (unicodedata.normalize(f, n) for n in (name, unquote(name)) for f in ("NFC", "NFD"))
    return next((form for form in (name, *forms) if os.path.isfile(root / form)), name)
