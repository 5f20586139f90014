import html
import os
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import wasp_pose
from support import labelled, layouts, poses_at, real_data
from support.servers import program
from wasp_pose.core.settings.recipe import Gate
from wasp_pose.core.skeleton import LSP, Skeleton
from wasp_pose.evaluation.bootstrap import difference_interval, interval
from wasp_pose.evaluation.evaluate import evaluate_model
from wasp_pose.evaluation.gate import judge
from wasp_pose.evaluation.report.analysis import Analysis
from wasp_pose.evaluation.report.page import score_and_report
from wasp_pose.evaluation.result import Predictions, Result
from wasp_pose.evaluation.score import score
from wasp_pose.formats.read import read_dataset

SPREAD = 100.0 * np.column_stack([np.arange(14) % 4, np.arange(14) // 4])  # a torso of 224


def scored(wrong):
    """PCK where (N, 14) `wrong` joints are far off."""
    truth = np.tile(SPREAD, (len(wrong), 1, 1))
    data, found = labelled(LSP, "pck", truth), poses_at(LSP, truth + 999 * wrong[..., None])
    return score(data, "test", Predictions(found, np.arange(len(wrong))))


def noisy(data, pixels, seed=0):
    rows, rng = data.rows(data.reported_split), np.random.default_rng(seed)
    poses = data.poses(rows)
    poses = replace(
        poses, keypoints=poses.keypoints + rng.normal(0, pixels, poses.keypoints.shape),
        scores=rng.random(len(rows)),
    )  # fmt: skip
    return Predictions(poses, data.instances.images[rows])


def test_the_interval_is_the_binomial_one_when_people_are_wholly_right_or_wrong():
    result = scored(np.tile(np.arange(400)[:, None] % 4 == 0, 14))
    half = 196 * (0.75 * 0.25 / 400) ** 0.5
    assert interval(result.tally) == pytest.approx((75 - half, 75 + half), abs=0.5)


def test_pairing_finds_a_gain_that_separate_intervals_hide():
    wrong = np.tile(np.arange(100)[:, None] % 2 == 0, 14)
    worse = scored(wrong | (np.arange(14) == 0))
    assert interval(worse.tally)[1] > interval(scored(wrong).tally)[0]
    assert 2.5 < difference_interval(scored(wrong).tally, worse.tally)[0] < 100 / 28


def test_a_stored_ap_tally_gives_pycocotools_score():
    data = read_dataset(real_data("coco"))
    result = score(data, "val", noisy(data, 6))
    tally = Result.from_record(result.as_record()).tally
    assert 10 < result.metrics["ap"] < 90
    assert tally.score(np.ones(len(tally.counts))) == pytest.approx(result.metrics["ap"])


@pytest.mark.parametrize(
    ("metric", "candidate", "champion", "gate", "passed"),
    [
        ("pck", 71, 70, {}, True), ("pck", 70, 70, {}, False),
        ("pck", 71, 70, {"margin": 2}, False),
        ("pck", 71, None, {"floor": 72}, False), ("pck", 71, None, {"floor": 71}, True),
        ("mpjpe", 60, 65, {"margin": 5}, True), ("mpjpe", 65, 60, {}, False),
        ("mpjpe", 60, 65, {"floor": 55}, False),
    ],
)  # fmt: skip
def test_the_gate(metric, candidate, champion, gate, passed):
    results = [v and Result({metric: v}, {}, 1, "", None) for v in (candidate, champion)]
    assert judge(*results, Gate(**gate)).passed == passed


def test_errors_are_sorted_into_kinds_by_hand():
    found = np.array([SPREAD, SPREAD])
    found[0, [0, 5]] = found[0, [5, 0]]  # the ankles
    found[1, 12:] += [[60, 0], [0, 500]]
    data = labelled(LSP, "pck", [SPREAD] * 3, visibility=[[2] * 13 + [1]] * 3)
    analysis = Analysis(data, score(data, "test", Predictions(poses_at(LSP, found), np.arange(2))))
    assert list(analysis.kinds_of_error().values()) == [2, 1, 1, 14]
    assert analysis.by_occlusion()[1] == ("hidden joints", 3, pytest.approx(100 / 3), 250)
    assert analysis.curve().y[20] == pytest.approx(analysis.result.metrics["pck"])
    assert analysis.cases(1)["Worst cases"].tolist() == [2]


def test_names_stay_text_and_the_page_needs_nothing_else(tmp_path):
    attack = '<script>alert("$x")</script>'
    data = labelled(
        Skeleton((attack, "b", "c")), "oks", np.random.rand(9, 3, 2) * 50, scales=900, boxes=9
    )
    data.images.files[:] = "<img src=x>.jpg"
    score_and_report(data, "test", noisy(data, 3), report := tmp_path / "report.html")
    page = report.read_text("utf-8")
    assert "<script" not in page and "<img src=x" not in page
    assert attack in html.unescape(page)
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}


def test_an_empty_predictions_file_has_a_report_too(tmp_path, synthetic):
    data = read_dataset(synthetic("scenes"))
    nobody = Predictions(wasp_pose.Poses.empty(data.skeleton), np.zeros(0, int))
    assert score_and_report(data, "test", nobody, tmp_path / "r.html").metrics["ap"] == 0
    assert "AP 0.0" in (tmp_path / "r.html").read_text("utf-8")


def test_3d_adds_actions_and_views(tmp_path, saved):
    layouts.human36m(tmp_path / "h36m")
    estimator = wasp_pose.load(saved("unipose3d-resnet18")).estimator
    evaluate_model(estimator, read_dataset(tmp_path / "h36m"), report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert all(text in page for text in ("By action", "<td>Walking</td>", "3D, truth in grey"))


@pytest.mark.slow
def test_the_page_fits_wide_and_narrow_browsers(tmp_path, synthetic):
    data = read_dataset(synthetic())
    score_and_report(data, "test", noisy(data, 3), report := tmp_path / "report.html")
    frames = "".join(
        f'<iframe width={width} srcdoc="{html.escape(report.read_text("utf-8"))}"></iframe>'
        for width in (360, 1400)
    )
    (tmp_path / "both.html").write_text(
        f"<meta charset=utf-8>{frames}<script>onload = () => document.body.textContent = "
        "[...document.querySelectorAll('iframe')].map(f => f.contentDocument).map(d => "
        "d.documentElement.scrollWidth <= d.documentElement.clientWidth && "
        "d.images.length > 0 && [...d.images].every(i => i.naturalWidth > 0))</script>",
        "utf-8",
    )
    flags = (
        "headless disable-gpu no-first-run disable-background-networking disable-component-update"
    )
    command = [program("chromium"), *(f"--{flag}" for flag in flags.split()), "--dump-dom"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += [f"--user-data-dir={tmp_path}/profile", (tmp_path / "both.html").as_uri()]
    assert (
        "<body>true,true"
        in subprocess.run(command, capture_output=True, text=True, timeout=90).stdout
    )
