"""From files to files: what `wasp-pose predict` and `wasp_pose.predict` do."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from wasp_pose.core.console import tell, with_progress
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import require_lasting
from wasp_pose.formats.writers import csv_writer, json_writer, require_results_file
from wasp_pose.media.video import stated_frames
from wasp_pose.pipeline.model_names import model_folder
from wasp_pose.prediction.batch import Options, Outcome, predict_files
from wasp_pose.prediction.inputs import Input, find_inputs
from wasp_pose.prediction.loading import open_model
from wasp_pose.runtime.card import ModelCard

PathLike = str | Path


def predict(
    model: PathLike,
    inputs: PathLike | Sequence[PathLike],
    *,
    boxes: PathLike | None = None,
    detector: str | None = None,
    out: PathLike | None = None,
    draw: PathLike | None = None,
    smooth: bool = True,
    detect_every: int = 1,
    workers: int | None = None,
) -> None:
    """Files that cannot be read are named in a `UserError`, after the others are done."""
    boxes, out, draw = (None if path is None else Path(path) for path in (boxes, out, draw))
    if boxes and detector:
        raise UserError("Give either --boxes or --detector.")
    if out is not None:
        require_results_file(out, boxes=boxes)
    if draw is not None:
        require_lasting(draw)
    sources = [inputs] if isinstance(inputs, str | Path) else inputs
    found, folder = find_inputs([*map(Path, sources)], boxes, draw), model_folder(model)
    card, options = ModelCard.read(folder), Options(draw and draw.absolute(), smooth, detect_every)

    with ExitStack() as stack:
        if workers:
            outcomes = _on_ray(stack, folder, detector, found, options, workers)
        else:
            loaded = open_model(folder, detector=detector)
            if boxes is None:
                loaded.detector  # noqa: B018 - so that it fails before anything is written
            outcomes = predict_files(loaded, found, options)
        if out is not None and out.suffix.lower() == ".csv":
            write = stack.enter_context(csv_writer(out, card, any(i.is_video for i in found)))
        else:
            write = stack.enter_context(json_writer(out))
        total = sum(stated_frames(each.path) if each.is_video else 1 for each in found)
        problems = []
        for outcome in with_progress(outcomes, "Predicting", total):
            if isinstance(outcome, str):
                problems.append(outcome)
            else:
                for record in outcome:
                    write(record)
    for saved in (path for path in (out, draw) if path and path.exists()):
        tell(f"Saved {saved}")
    if problems:
        count = f"{len(problems):,} of {len(found):,} files could not be read in full"
        raise UserError("\n".join([f"{count}:", *problems]))


def _on_ray(
    stack: ExitStack,
    folder: Path,
    detector: str | None,
    inputs: Iterable[Input],
    options: Options,
    workers: int,
) -> Iterator[Outcome]:
    from wasp_pose.cluster.start import connected
    from wasp_pose.core.settings.cluster import ClusterSettings

    cluster = ClusterSettings(workers=workers)
    stack.enter_context(connected(cluster))
    from wasp_pose.cluster.predict import predict_on_ray

    return predict_on_ray(folder, detector, list(inputs), options, cluster)
