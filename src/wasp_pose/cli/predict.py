from typing import Annotated

from typer import Argument, Option

import wasp_pose
from wasp_pose.cli.options import Boxes, Model, ResultsFormat

INPUT_HELP = "Images, videos or folders. Or one camera's number, or one RTSP or HTTP stream's URL."
OUT_HELP = (
    "The results file: .json, .csv, .h5 (DeepLabCut) or .slp (SLEAP). "
    "By default, JSON goes to standard output."
)
DETECT_HELP = (
    "Search the whole picture on every Nth frame of a video, and follow the subjects in between. "
    "By default that is twice a second, and sooner where a subject may have come or gone."
)


def predict(
    model: Model,
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help=INPUT_HELP)],
    boxes: Boxes = None,
    detector: Annotated[
        str | None,
        Option(metavar="NAME", help="Hub name or folder of an object detector that finds boxes."),
    ] = None,
    out: Annotated[str | None, Option(metavar="FILE", help=OUT_HELP)] = None,
    format: ResultsFormat = None,
    draw: Annotated[
        str | None,
        Option(metavar="DIR", help="Save the images and videos here, with the poses drawn."),
    ] = None,
    smooth: Annotated[bool, Option(help="Smooth the joints in a video over time.")] = True,
    detect_every: Annotated[int | None, Option(metavar="N", min=1, help=DETECT_HELP)] = None,
    subjects: Annotated[
        int | None,
        Option(metavar="N", min=1, help="A video has N subjects, and so never more tracks."),
    ] = None,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Spread the files over N Ray workers.")
    ] = None,
) -> None:
    """Find poses in images, videos or a live source. Ctrl-C ends a live source and saves."""
    wasp_pose.predict(
        model, inputs, boxes=boxes, detector=detector, out=out, format=format, draw=draw,
        smooth=smooth, detect_every=detect_every, subjects=subjects, workers=workers,
    )  # fmt: skip
