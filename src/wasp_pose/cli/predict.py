from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wasp_pose.cli.options import Boxes, Model


def predict(
    model: Model,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Images, videos or folders.")],
    boxes: Boxes = None,
    detector: Annotated[
        str | None, Option(metavar="NAME", help="An object detector's hub name or folder.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help=".json or .csv; by default standard output.")
    ] = None,
    draw: Annotated[
        Path | None, Option(metavar="DIR", help="Save pictures and videos with the poses.")
    ] = None,
    smooth: Annotated[bool, Option(help="Filter the joints in a video.")] = True,
    detect_every: Annotated[
        int, Option(metavar="N", min=1, help="Run the detector on every Nth frame.")
    ] = 1,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Spread the files over Ray workers.")
    ] = None,
) -> None:
    """Find poses. UniPose+ takes the whole image as the box, and OmniPose runs a detector."""
    from wasp_pose.api.predict import predict

    predict(
        model, inputs, boxes=boxes, detector=detector, out=out, draw=draw, smooth=smooth,
        detect_every=detect_every, workers=workers,
    )  # fmt: skip
