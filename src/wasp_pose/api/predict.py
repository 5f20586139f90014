"""`wasp_pose.predict`: from images, videos or a live source to a results file and drawings."""

import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from pathlib import Path

from wasp_pose.core.console import progress_bar, tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.extras import import_extra
from wasp_pose.core.files import require_lasting
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.formats.predicted import Write
from wasp_pose.formats.writers import require_results_file, results_writer
from wasp_pose.media.live import refuse_url
from wasp_pose.media.video import stated_frames
from wasp_pose.pipeline.model_names import model_folder
from wasp_pose.prediction.batch import Options, Outcome, predict_inputs
from wasp_pose.prediction.cached_export import open_fastest
from wasp_pose.prediction.inputs import Input, find_inputs
from wasp_pose.prediction.loading import read_card
from wasp_pose.runtime.model import require_detect_every, require_subjects


@dataclass
class PredictionCounts:
    """What one call of `predict` found."""

    images: int = 0  # a video's frames count too
    images_with_subject: int = 0  # those with at least one confident joint
    poses: int = 0
    dropped_frames: int = 0  # of a live source, to keep up with it


def predict(
    model: str | Path,
    inputs: int | str | Path | Sequence[int | str | Path],
    *,
    boxes: str | Path | None = None,
    detector: str | Path | None = None,
    out: str | Path | None = None,
    format: str | None = None,
    draw: str | Path | None = None,
    smooth: bool = True,
    detect_every: int | None = None,
    subjects: int | None = None,
    workers: int | None = None,
) -> PredictionCounts:
    """Find poses, and write them as they come. To get them as arrays, use `wasp_pose.load`.

    Args:
        model: A model's folder, a registered model such as `models:/NAME@champion`, or "people".
        inputs: Images, videos and folders. Or one live source: a camera's number, or the URL of
            an RTSP or HTTP stream. Ctrl-C ends a live source and saves its results.
        boxes: A JSON file with the subjects' boxes, in COCO's results format.
        detector: The hub name or folder of an object detector that finds the boxes.
        out: The results file: .json, .csv, .h5 (DeepLabCut) or .slp (SLEAP). By default, JSON
            goes to standard output.
        format: "dlc" writes a .csv in DeepLabCut's layout. By default the suffix decides.
        draw: A folder for the images and videos with the poses drawn on them.
        smooth: Whether to smooth the joints in a video over time.
        detect_every: Search the whole picture on every Nth frame of a video. By default that is
            twice a second, and sooner where a subject may have come or gone.
        subjects: How many subjects each video has, if you know. It then never has more tracks.
        workers: Spread the files over this many Ray workers. It needs the `train` extra.

    Returns:
        The numbers of images, of images with a subject, of poses and of dropped frames.

    Raises:
        UserError: It names the files that could not be read, after the others are saved.

    Example:
        >>> wasp_pose.predict("runs/a", ["photos", "clip.mp4"], out="poses.csv", draw="drawn")
    """
    for option, value in {"--boxes": boxes, "--out": out, "--draw": draw}.items():
        refuse_url(option, value)
    boxes, out, draw = (None if path is None else Path(path) for path in (boxes, out, draw))
    detector = str(detector) if detector else None
    if boxes and detector:
        raise UserError("Give either --boxes or --detector.")
    require_detect_every(detect_every, has_boxes=boxes is not None)
    require_subjects(subjects)
    require_results_file(out, format, boxes)
    if draw is not None:
        require_lasting(draw)
    found = find_inputs([inputs] if isinstance(inputs, int | str | Path) else inputs, boxes, draw)
    live = next((each.live for each in found), None)
    if live and workers:
        raise UserError(f"--workers spreads files, and {live} is live. Leave --workers out.")
    folder = model_folder(model)
    card, total = read_card(folder), _stated_images(found)

    with ExitStack() as stack:
        stop = threading.Event() if live else None
        options = Options(draw and draw.absolute(), smooth, detect_every, stop, subjects)
        if workers:
            outcomes = _on_ray(stack, folder, detector, found, options, workers)
        else:
            loaded = open_fastest(folder, "auto", detector, total)
            if boxes is None:
                loaded.detector  # noqa: B018 - so that it fails before anything is written
            outcomes = predict_inputs(loaded, found, options)
        if stop is not None:
            stack.enter_context(_set_on_interrupt(stop))
            stack.callback(stop.set)
            now = datetime.now().astimezone().isoformat(timespec="seconds")
            tell(f"Opening {live} at {now}. Press Ctrl-C to stop and save.")
        if len(found) == 1:
            outcomes = _require_a_result(outcomes, found[0])
        with results_writer(out, format, card, [each.source for each in found]) as write:
            counts, problems = _write_all(outcomes, write, total)

    had_boxes = bool(boxes or detector or card.model.detect)
    _tell_counts(counts, had_boxes, smooth and any(each.source.is_video for each in found))
    for saved in (path for path in (out, draw) if path and path.exists()):
        tell(f"Saved {saved}")
    if problems:
        count = f"{len(problems):,} of {len(found):,} files could not be read in full"
        raise UserError("\n".join([f"{count}:", *problems]))
    return counts


def _require_a_result(outcomes: Iterator[Outcome], only: Input) -> Iterator[Outcome]:
    """If the only input cannot be opened, fail before an earlier results file is replaced."""
    first = next(outcomes, f"{only.source.name} gave no frame.")
    if isinstance(first, str):
        raise UserError(first)
    return chain([first], outcomes)


def _stated_images(inputs: list[Input]) -> int | None:
    if any(each.live for each in inputs):
        return None
    return sum(stated_frames(each.path) if each.source.is_video else 1 for each in inputs)


def _write_all(
    outcomes: Iterable[Outcome], write: Write, total: int | None
) -> tuple[PredictionCounts, list[str]]:
    """Returns what was written, and the messages about the files that could not be read."""
    counts, problems = PredictionCounts(), []
    with progress_bar() as bar:
        for outcome in bar.track(outcomes, total=total, description="Predicting"):
            if isinstance(outcome, str):
                problems.append(outcome)
                continue
            source, poses = outcome
            write(source, poses)
            counts.images += 1
            counts.images_with_subject += bool((poses.scores > 0).any())
            counts.poses += len(poses)
            if isinstance(source.path, str) and poses.frame is not None:
                counts.dropped_frames = poses.frame + 1 - counts.images
    return counts, problems


def _tell_counts(counts: PredictionCounts, had_boxes: bool, smoothed: bool) -> None:
    images = f"{counts.images:,} image(s) or frame(s)"
    if counts.images_with_subject:
        tell(f"Found {counts.poses:,} pose(s) in {counts.images_with_subject:,} of {images}.")
    else:
        cause = (
            "The model was not confident of any joint. Check that it was trained on such pictures."
            if counts.poses or not had_boxes
            else "There was no box. Check the file of --boxes, or that the detector knows them."
        )
        tell(f"No subject was found in any of the {images}. {cause}")
    if counts.dropped_frames:
        tell(f"Dropped {counts.dropped_frames:,} frame(s) to keep up with the live source.")
    if smoothed:
        tell("The joints in video are smoothed over time. --no-smooth gives them as predicted.")


@contextmanager
def _set_on_interrupt(stop: threading.Event) -> Iterator[None]:
    """The first Ctrl-C sets `stop`, so that every file is closed whole. A second one interrupts."""
    if threading.current_thread() is not threading.main_thread():  # only that one gets signals
        yield
        return

    def handle(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _on_ray(
    stack: ExitStack,
    folder: Path,
    detector: str | None,
    inputs: list[Input],
    options: Options,
    workers: int,
) -> Iterator[Outcome]:
    cluster = ClusterSettings(workers=workers)
    import_extra("torch", "train")
    from wasp_pose.cluster.start import connected

    stack.enter_context(connected(cluster))
    from wasp_pose.cluster.predict import predict_on_ray  # Ray reads its settings on import

    return predict_on_ray(folder, detector, inputs, options, cluster)
