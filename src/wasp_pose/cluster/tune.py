"""A search on Ray Tune, with Optuna's sampler and ASHA.

A trial trains from one ASHA check to the next and keeps its curve in storage. So a stopped trial
leaves no workers behind, and a killed search resumes by replaying the curves that it has.
"""

import io
import json
import signal
import time
import uuid
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, replace
from typing import Any

import optuna
import ray
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from ray import tune as ray_tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from wasp_pose.cluster.resources import Allocation, allocate
from wasp_pose.cluster.start import ray_scratch, restoring_signal
from wasp_pose.cluster.train import train_on_ray
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import digest
from wasp_pose.core.settings.run import RunSettings
from wasp_pose.core.settings.tune import Range, TuneSettings
from wasp_pose.training.job import Job
from wasp_pose.training.location import RunLocation
from wasp_pose.training.loop import Diverged
from wasp_pose.training.search import Choice, Trial, comparison_epochs, first_choices
from wasp_pose.training.worker import Worker

DIVERGED_SCORE = -1e9
RANDOM_TRIALS = 5  # before Optuna's model of the scores takes over


@dataclass(frozen=True)
class Search:
    key: str
    settings: RunSettings  # of a trial, before its choice
    tune: TuneSettings
    location: RunLocation

    @property
    def folder(self) -> str:
        return f"searches/{self.location.name_of(self.key)}"

    def record_of(self, choice: Choice) -> str:
        return f"{self.folder}/{digest(choice)}.json"

    def trial(self, choice: Choice) -> Trial:
        return Trial(**self.location.storage.read(self.record_of(choice), {"choice": choice}))

    def encode(self, choice: Choice) -> dict[str, Any]:
        """Optuna's categories must be plain values, so they are JSON text."""
        is_range = {key: isinstance(values, Range) for key, values in self.tune.space.items()}
        return {key: value if is_range[key] else json.dumps(value) for key, value in choice.items()}

    def decode(self, config: dict[str, Any]) -> Choice:
        """Three digits of a range are plenty, and read well in a params.yaml."""
        return {
            key: json.loads(f"{config[key]:.3g}" if isinstance(values, Range) else config[key])
            for key, values in self.tune.space.items()
        }


def search_on_ray(
    search: Search, plan: Callable[[Choice], Job], finished: Callable[[Trial], None]
) -> list[Trial]:
    """`plan` makes a choice's job here on the driver, which has the data and the first weights."""
    location, tune = search.location, search.tune
    runs = min(tune.concurrent, tune.trials)
    allocation = allocate(location.cluster, search.settings.train, location.folders is None, runs)
    cluster = location.cluster.model_copy(
        update={
            "workers": allocation.workers,
            "cpus_per_worker": allocation.cpus,
            "gpus_per_worker": allocation.gpus,
        }
    )
    search = replace(search, location=replace(location, cluster=cluster))

    first, started_name = first_choices(search.settings, tune), f"{search.folder}/started.json"
    # With one trial at a time, the seeded sampler repeats its choices when a search resumes.
    # With several, the order of their results varies, so the earlier choices are read back.
    earlier = location.storage.read(started_name, []) if allocation.runs > 1 else []
    started: list[Choice] = []
    monitor = _Monitor(search, finished)

    class Sampler(OptunaSearch):
        def suggest(self, trial_id: str) -> Any:
            config = super().suggest(trial_id)
            if not isinstance(config, dict):
                return config
            choice = search.decode(config)
            # Two trials with the same choice would share a checkpoint, so ask again later.
            if choice in monitor.running.values():
                self.on_trial_complete(trial_id, error=True)
                return None
            started.append(choice)
            location.storage.write(started_name, max(started, earlier, key=len))
            job = plan(choice)
            location.claim("runs", job.key)
            monitor.running[trial_id], monitor.job_keys[trial_id] = choice, job.key
            return config | {"job": ray.put(job)}

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = Sampler(
        {key: _distribution(values, [c[key] for c in first]) for key, values in tune.space.items()},
        metric="score",
        mode="max",
        points_to_evaluate=[search.encode(choice) for choice in max(first, earlier, key=len)],
        sampler=optuna.samplers.TPESampler(
            n_startup_trials=RANDOM_TRIALS, seed=search.settings.train.seed + len(earlier)
        ),
    )
    asha = ASHAScheduler(
        "epoch", "score", "max", tune.epochs, min(tune.first_check, tune.epochs), tune.reduction
    )
    # A trial with several workers only waits for them. If it held a CPU, they might not fit.
    alone: dict[str, float] = {"CPU": allocation.cpus, "GPU": allocation.gpus}
    reserved = ray_tune.PlacementGroupFactory(
        [alone if allocation.workers == 1 else {"memory": 2**20}]
    )

    def trial(config: dict[str, Any]) -> None:
        try:
            _run_trial(search, allocation, search.decode(config), ray.get(config["job"]))
        except UserError as mistake:  # as a result, so that Tune does not try it again
            ray_tune.report({"epoch": 0, "score": DIVERGED_SCORE, "mistake": str(mistake)})

    # The paper's setting may lie outside a range on purpose, and Tune's banner tells users nothing.
    with (
        ray_scratch() as scratch,
        restoring_signal(signal.SIGINT),
        redirect_stdout(io.StringIO()),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Fixed parameter .* is out of range")
        results = ray_tune.Tuner(
            ray_tune.with_resources(trial, reserved),
            tune_config=ray_tune.TuneConfig(
                search_alg=sampler, scheduler=asha, num_samples=tune.trials,
                max_concurrent_trials=allocation.runs, reuse_actors=True,
            ),
            run_config=ray_tune.RunConfig(
                uuid.uuid4().hex, str(scratch), verbose=0, callbacks=[monitor],
                stop=_StopOnProblem(monitor),
                failure_config=ray_tune.FailureConfig(location.cluster.retries),
            ),
        ).fit()  # fmt: skip
        errors = results.errors
    if monitor.problem or errors:
        raise UserError(f"{monitor.problem or errors[0]}\nThe same command resumes the search.")
    if (
        monitor.running or len(started) < tune.trials
    ):  # Tune answers Ctrl-C by returning what it has
        raise KeyboardInterrupt
    return [search.trial(choice) for choice in started]


class _Monitor(ray_tune.Callback):
    """Reports finished trials, and notes any problem that should end the search."""

    def __init__(self, search: Search, finished: Callable[[Trial], None]) -> None:
        self.search, self.finished = search, finished
        self.running: dict[str, Choice] = {}
        self.job_keys: dict[str, str] = {}
        self.problem: str | None = None
        self.busy_at = time.monotonic()

    def __reduce__(self) -> tuple[Any, ...]:
        return ray_tune.Callback, ()  # Tune pickles its callbacks, though we never restore them

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if any(trial.status == "RUNNING" for trial in trials):
            self.busy_at = time.monotonic()
        elif time.monotonic() - self.busy_at > 60 * self.search.location.cluster.wait_minutes:
            self.problem = "Ray found no room for a trial within cluster.wait_minutes."

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        choice = self.running.pop(trial.trial_id)
        self.problem = self.problem or trial.last_result.get("mistake")
        try:
            if not self.problem:
                self.finished(self.search.trial(choice))
                self.search.location.remove("runs", self.job_keys[trial.trial_id])
        except UserError as error:  # raised here, Tune would take it for the trial's own failure
            self.problem = str(error)


@dataclass
class _StopOnProblem(ray_tune.Stopper):
    monitor: _Monitor

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return "mistake" in result

    def stop_all(self) -> bool:
        return self.monitor.problem is not None


def _distribution(values: list[Any] | Range, always: list[Any]) -> BaseDistribution:
    if isinstance(values, Range):
        return FloatDistribution(values.low, values.high, values.log)
    return CategoricalDistribution(list(dict.fromkeys(map(json.dumps, [*always, *values]))))


def _run_trial(search: Search, allocation: Allocation, choice: Choice, job: Job) -> None:
    location, trial = search.location, search.trial(choice)
    for epoch in comparison_epochs(search.tune):
        if len(trial.history) < epoch and not trial.diverged:
            try:
                if allocation.workers == 1:
                    location.train(job, Worker(allocation.device(), allocation.cpus), epoch)
                else:
                    train_on_ray(job, location, lambda _: None, epoch)
                trial.history = location.checkpoint_after(job, epoch).state.history
            except Diverged:
                trial.diverged = True
            location.storage.write(search.record_of(choice), asdict(trial))
        if len(trial.history) < epoch:
            ray_tune.report({"epoch": epoch, "score": DIVERGED_SCORE})
            return
        ray_tune.report({"epoch": epoch, "score": Trial(choice, trial.history[:epoch]).score})
