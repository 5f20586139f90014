"""Hashes of the code behind each stage: a module, and all of the package that it imports."""

import hashlib
import re
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent
ENTRY_POINTS = {
    "generate": ("data.synthetic.generate",),
    "prepare": ("data.read", "data.prepare"),
    "train": ("training.loop", "training.finish"),
    "tune": ("training.loop", "training.search", "cluster.tune"),
    "evaluate": ("evaluation.evaluate", "inference.runtimes"),
}
IMPORT = re.compile(r"^\s*from wasp_pose\.?([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def stage_sources(stage: str) -> dict[str, str]:
    sources: dict[str, str] = {}
    waiting = list(ENTRY_POINTS[stage])
    while waiting:
        module = waiting.pop().strip(".")
        path = PACKAGE / f"{module.replace('.', '/')}.py"
        if module not in sources and path.is_file():
            sources[module] = path.read_text(encoding="utf-8")
            if (template := path.with_suffix(".html")).is_file():
                sources[f"{module}.html"] = template.read_text(encoding="utf-8")
            for parent, names in IMPORT.findall(sources[module]):
                waiting += [parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]
    return sources


@cache
def code_fingerprint(stage: str) -> str:
    return hashlib.sha256(repr(sorted(stage_sources(stage).items())).encode()).hexdigest()[:16]
