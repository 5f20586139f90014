"""The learning rate, as a pure function of the step."""

from wasp_pose.core.settings.run import TrainSettings


def learning_rate(settings: TrainSettings, step: int, steps_per_epoch: int) -> float:
    """The rate for the step that follows `step` finished ones."""
    warmed = min((step + 1) / (settings.warmup_steps + 1), 1)
    if settings.schedule == "step":
        drops = sum(step >= epoch * steps_per_epoch for epoch in settings.milestones)
        return settings.lr * warmed * settings.gamma**drops
    share_left = 1 - step / (settings.epochs * steps_per_epoch)
    return settings.lr * warmed * min(share_left / settings.decay_share, 1)
