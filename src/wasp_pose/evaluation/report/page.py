"""One self-contained HTML page about a score."""

from pathlib import Path

from jinja2 import Environment, StrictUndefined

from wasp_pose.core.files import replacing
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.bootstrap import CONFIDENCE, interval
from wasp_pose.evaluation.report.analysis import Analysis
from wasp_pose.evaluation.report.pictures import drawn_cases
from wasp_pose.evaluation.result import Predictions, Result
from wasp_pose.evaluation.score import score

TEMPLATE = Path(__file__).with_suffix(".html")


def score_and_report(
    data: Annotations, split: str, predictions: Predictions, report: Path | None
) -> Result:
    result = score(data, split, predictions)
    if report is None:
        return result
    analysis = Analysis(data, result)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    page = environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        split=split, skeleton=data.skeleton, result=result, analysis=analysis,
        confidence=CONFIDENCE, interval=interval(result.tally),
        units="clips" if (data.instances.tracks[analysis.errors.rows] >= 0).any() else "images",
        cases=drawn_cases(analysis, predictions),
    )  # fmt: skip
    with replacing(report) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")
    return result
