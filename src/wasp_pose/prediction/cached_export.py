"""An ONNX export that the cache keeps of a much-used model, to run in its place on a CPU.

It starts in a fifth of the time, as PyTorch is not imported, and it runs faster. But making it
takes as long as several starts of PyTorch, so a few small jobs go without.
"""

import shutil
import sys
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from safetensors import SafetensorError, safe_open

from wasp_pose.core.cache import cache_folder, cached
from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.extras import import_extra
from wasp_pose.core.files import digest, file_digest
from wasp_pose.prediction.loading import open_model, read_card
from wasp_pose.runtime.card import CARD, ONNX, WEIGHTS, network_digest, runtime_of
from wasp_pose.runtime.engines import Engine, OnnxEngine, OpenVinoEngine
from wasp_pose.runtime.model import BoxFinder, PoseModel

FEW_IMAGES = 50  # for which ONNX Runtime's quicker start outweighs OpenVINO's speed
MANY_IMAGES = 1000  # in one job, which then saves about the time that exporting takes
MAX_BF16_ERROR = 0.06  # as a share of an output's norm. OpenVINO uses bf16 where PyTorch would.
TENSORS_PER_START = 150  # exporting so many takes about as long as one start of PyTorch


def open_fastest(
    folder: Path,
    precision: str = "auto",
    detector: str | BoxFinder | None = None,
    images: int | None = None,
) -> PoseModel:
    """As `open_model`. `images` is the size of the job, if it is known."""
    read_card(folder)
    engine = None
    if runtime_of(folder) == "torch" and precision == "auto" and not _has_gpu():
        # A read-only or damaged cache costs only time. PyTorch reports a damaged model.
        with suppress(OSError, SafetensorError, UserError):
            engine = _cached_engine(folder, images)
    model = open_model(folder, precision, detector, engine)
    model.reopen = partial(open_fastest, folder.absolute(), precision, detector, images)
    return model


def keep_export(folder: Path) -> None:
    """Export the model into the cache, if this machine would use that."""
    import_extra("torch", "train")
    if find_spec("onnxscript") and not _has_gpu():
        with suppress(OSError):  # such as a full disk, so a later job tries again
            cached(_key(folder), partial(_export, folder))


def _cached_engine(folder: Path, images: int | None) -> Engine | None:
    export = cache_folder() / digest(_key(folder))
    if not export.exists() and ((images or 0) >= MANY_IMAGES or _is_often_started(folder, export)):
        keep_export(folder)
    if not (export / ONNX).exists():
        return None
    is_short = images is not None and images <= FEW_IMAGES
    return (OnnxEngine if is_short or not find_spec("openvino") else OpenVinoEngine)(export, "auto")


def _key(folder: Path) -> list[str]:
    return ["export", network_digest(folder), file_digest(folder / CARD)]


def _has_gpu() -> bool:
    """Importing PyTorch to ask it would take the time that the export is there to save."""
    if torch := sys.modules.get("torch"):
        return bool(torch.cuda.is_available())
    return shutil.which("nvidia-smi") is not None


def _is_often_started(folder: Path, export: Path) -> bool:
    """Counts this start. The tally has a byte for each, since appending needs no lock."""
    if "torch" in sys.modules:
        return False
    export.parent.mkdir(parents=True, exist_ok=True)
    with (
        export.with_suffix(".starts").open("ab", buffering=0) as tally,
        safe_open(folder / WEIGHTS, "numpy") as weights,
    ):
        tally.write(b".")
        return tally.tell() > max(2, len(weights.keys()) / TENSORS_PER_START)


def _export(folder: Path, out: Path) -> None:
    """If `out` stays empty, the model keeps to PyTorch and is not tried again."""
    from wasp_pose.prediction.exporting import checked_error, write_checked

    tell("Keeping a faster form of this model in the cache. This is done once.")
    try:
        _, reference = write_checked(folder, out, "onnx")
        if find_spec("openvino"):
            checked_error(OpenVinoEngine(out, "auto"), reference, MAX_BF16_ERROR)
    except OSError:
        raise
    except Exception as error:  # the exporter has types of its own, and the job can go on
        (out / ONNX).unlink(missing_ok=True)
        tell(f"The export failed, so the model runs in PyTorch: {str(error)[:200]}")
