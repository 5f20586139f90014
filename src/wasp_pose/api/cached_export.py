"""An ONNX export that the cache keeps of a much-used single-pass model, to run in its place.

It starts in a fifth of the time, as PyTorch is not imported, and it is a little faster on small
windows. Making it takes about as long as two starts of PyTorch, so a few small jobs go without.
"""

import platform
import shutil
import sys
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from wasp_pose.core.cache import cache_folder, cached
from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import digest, file_digest
from wasp_pose.prediction.loading import open_model, read_card
from wasp_pose.runtime.card import CARD, ONNX, network_digest, runtime_of
from wasp_pose.runtime.engines import Engine, OnnxEngine
from wasp_pose.runtime.model import BoxFinder, PoseModel

MANY_STARTS = 3  # processes that had to import PyTorch for one model
MANY_IMAGES = 3000  # in one job, of whose time the export is then a small part


def open_fastest(
    folder: Path, precision: str, detector: str | BoxFinder | None, images: int = 0
) -> PoseModel:
    """As `open_model`. `images` is the size of the job, if it is known."""
    is_candidate = read_card(folder).model.is_single_pass and runtime_of(folder) == "torch"
    engine = None
    if is_candidate and precision == "auto" and not shutil.which("nvidia-smi"):
        with suppress(OSError, UserError):  # a read-only or damaged cache costs only time
            engine = _cached_engine(folder, images)
    return open_model(folder, precision, detector, engine)


def _cached_engine(folder: Path, images: int) -> Engine | None:
    # Machines may share a cache, and differ in what they run fastest.
    key = ["export", network_digest(folder), file_digest(folder / CARD), platform.node()]
    export = cache_folder() / digest(key)
    if not export.exists() and find_spec("onnxscript"):
        starts = 0 if "torch" in sys.modules else _count_start(export.with_suffix(".starts"))
        if starts >= MANY_STARTS or images >= MANY_IMAGES:
            cached(key, partial(_export_if_faster, folder))
    return OnnxEngine(export, "fp32") if (export / ONNX).exists() else None


def _count_start(tally: Path) -> int:
    """The file has a byte for each start, since appending needs no lock."""
    tally.parent.mkdir(parents=True, exist_ok=True)
    with tally.open("ab", buffering=0) as file:
        file.write(b".")
        return file.tell()


def _export_if_faster(folder: Path, out: Path) -> None:
    """If `out` stays empty, the model keeps to PyTorch and is not tried again."""
    import torch

    from wasp_pose.api.export import write_export
    from wasp_pose.networks.hardware import best_device, compute_dtype

    if compute_dtype(best_device()) != torch.float32:  # a GPU, or a CPU with bf16
        return
    tell("Keeping a faster form of this model in the cache. This is done once.")
    try:
        write_export(folder, out, "onnx")
    except OSError:  # such as a full disk, so a later job tries again
        raise
    except Exception as error:  # the exporter has types of its own, and the job can go on
        tell(f"The export failed, so the model runs in PyTorch: {str(error)[:200]}")
