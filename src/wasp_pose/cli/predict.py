from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wasp_pose.cli.options import Boxes, Model
from wasp_pose.errors import UserError


def predict(
    model: Model,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Images, or folders of them.")],
    boxes: Boxes = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .json file; by default standard output.")
    ] = None,
    draw: Annotated[
        Path | None, Option(metavar="DIR", help="Save pictures with the poses.")
    ] = None,
) -> None:
    """Find poses in images. Without --boxes, the whole image is one person's box."""
    from wasp_pose.api import load
    from wasp_pose.console import tell
    from wasp_pose.inference.batch import find_inputs, predict_files
    from wasp_pose.inference.results import require_apart, results_writer

    require_apart(out, boxes)
    found, loaded = find_inputs(inputs, boxes), load(model)
    with results_writer(out) as write:
        problems = predict_files(loaded, found, write, draw)
    for saved in filter(None, (out, draw)):
        tell(f"Saved {saved}")
    if problems:
        raise UserError(
            f"{len(problems):,} of {len(found):,} files were skipped:\n" + "\n".join(problems)
        )
