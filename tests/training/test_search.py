import pytest

from support import tiny_settings
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.tune import TuneSettings
from wasp_pose.training.search import Trial, best_trial, comparison_epochs, first_choices


def trial(metric, *scores, diverged=False):
    return Trial({}, [{"epoch": n, metric: s} for n, s in enumerate(scores, start=1)], diverged)


def test_the_best_trial_ran_longest_and_wins_in_its_metrics_direction():
    errors = [trial("val_mpjpe", 50), trial("val_mpjpe", 90, 70), trial("val_mpjpe", 95, 60)]
    assert best_trial([*errors, trial("val_mpjpe", 1, 1, diverged=True)]) is errors[2]
    scores = [trial("val_pck", 90, 70), trial("val_pck", 95, 60)]
    assert best_trial(scores) is scores[0]


def test_the_papers_setting_comes_first_and_then_the_recipes():
    choices = first_choices(
        tiny_settings(model__name="omnipose-w18", model__rates=[1, 2]), TuneSettings()
    )
    assert [list(choice.values()) for choice in choices] == [[[1, 6, 12, 18], 3], [[1, 2], 1]]


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"model.sigm": [1]}, "Did you mean 'sigma'"),
        ({"train.lr": [-1]}, "greater than 0"),
        ({"init": ["a"]}, "cannot search"),
    ],
)
def test_a_bad_space_is_refused_before_any_trial(space, message):
    with pytest.raises(UserError, match=message):
        first_choices(tiny_settings(), TuneSettings(space=space))


def test_trials_keep_the_shape_of_the_schedule():
    settings = tiny_settings(
        train__epochs=210, train__milestones=[170, 200], train__validate_every=0
    )
    short = settings.shortened(21).train
    assert (short.epochs, short.milestones, short.validate_every) == (21, (17, 20), 1)
    assert comparison_epochs(TuneSettings(epochs=21, first_check=2, reduction=3)) == [2, 6, 18, 21]
