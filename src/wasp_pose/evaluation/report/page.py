"""One self-contained HTML page about a score."""

from pathlib import Path

from jinja2 import Environment, StrictUndefined

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import replacing
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.bootstrap import CONFIDENCE, interval
from wasp_pose.evaluation.report.analysis import Analysis
from wasp_pose.evaluation.report.pictures import drawn_cases
from wasp_pose.evaluation.result import Predictions, Result
from wasp_pose.evaluation.score import score

TEMPLATE = Path(__file__).with_suffix(".html")
MARK = b"<h2>The score against its threshold</h2>"  # every report has this heading


def require_report_file(report: Path) -> None:
    """Refuse, before the work, a name that is not a page's or that holds someone else's page."""
    if report.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--report takes a file that ends in .html, not {report}.")
    if report.exists() and not (report.is_file() and MARK in report.read_bytes()):
        raise UserError(f"{report} is not a report of ours, and would be lost. Name another file.")


def score_and_report(
    data: Annotations, split: str, predictions: Predictions, report: Path | None
) -> Result:
    result = score(data, split, predictions)
    if report is None:
        return result
    analysis = Analysis(data, result)
    has_clips = (data.instances.tracks[analysis.errors.rows] >= 0).any()
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    page = environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        split=split, skeleton=data.skeleton, result=result, analysis=analysis,
        confidence=CONFIDENCE, interval=interval(result.tally),
        units="clips" if has_clips and data.metric != "oks" else "images",
        cases=drawn_cases(analysis, predictions),
    )  # fmt: skip
    with replacing(report) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")
    return result
