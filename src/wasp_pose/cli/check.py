from pathlib import Path
from typing import Annotated

from typer import Option

from wasp_pose.cli.options import AsJson, Category, Data, SkeletonFile, print_json


def check(
    data: Data,
    draw: Annotated[
        Path | None, Option(metavar="FILE", help="Save a sheet of labels and augmented crops.")
    ] = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
    as_json: AsJson = False,
) -> None:
    """Tell what a data set holds, and what is wrong with it."""
    from wasp_pose.core.console import tell
    from wasp_pose.core.settings.data import LabelSettings
    from wasp_pose.formats.read import read_dataset
    from wasp_pose.pipeline.check import findings, print_findings, save_sheet, surveyed

    survey = surveyed(read_dataset(data, LabelSettings(category=category, skeleton=skeleton)))
    (print_json if as_json else print_findings)(findings(survey))
    if draw is not None:
        tell(f"Saved {save_sheet(survey.data, draw)}")
    survey.require_sound()
