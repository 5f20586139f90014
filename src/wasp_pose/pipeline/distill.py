"""Training a fast student on labels, and on a teacher's poses in unlabelled footage."""

from collections.abc import Sequence
from pathlib import Path

from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.settings.data import PrepareSettings
from wasp_pose.core.settings.recipe import read_run
from wasp_pose.core.settings.run import FRESH_STARTS, RunSettings
from wasp_pose.data.annotations import Annotations, is_prepared
from wasp_pose.distillation.candidates import choose_candidates
from wasp_pose.distillation.model_labels import model_labelled
from wasp_pose.pipeline.choose_run import CPU, choose_student
from wasp_pose.pipeline.datasets import prepared_datasets, sized_for
from wasp_pose.pipeline.model_names import starting_model
from wasp_pose.pipeline.request import overrides_of
from wasp_pose.pipeline.train import train
from wasp_pose.prediction.cached_export import open_fastest
from wasp_pose.prediction.inputs import find_inputs
from wasp_pose.runtime.card import ModelCard, network_digest, runtime_of
from wasp_pose.training.finish import require_model_folder


def distill(
    teacher: Path,
    inputs: Sequence[str | Path],
    data: Annotations,
    out: Path,
    overrides: list[str],
    cluster: ClusterSettings,
    count: int,
    detector: str | None,
) -> None:
    """`overrides` are the student's KEY=VALUE settings, and win over the chosen ones."""
    require_model_folder(out)
    if out.resolve() == teacher.resolve():
        raise UserError(f"The student would replace its teacher in {out}. Use a new folder.")
    if is_prepared(data.root):
        raise UserError(f"{data.root} is prepared. Name the original labels, with their pictures.")
    if not len(data.rows("train")):
        raise UserError(f"{data.root} has no training split. Add one.")
    _student(teacher, data, count, overrides, cluster)  # a wrong setting fails before the long work
    extra = _taught(teacher, inputs, data, count, detector)
    settings, prepare, init = _student(teacher, data, len(extra.rows("train")), overrides, cluster)
    size = "×".join(map(str, settings.model.input_size))
    tell(f"The student is {settings.model.name} at {size}.")
    with prepared_datasets([data, extra], sized_for(settings, prepare), cluster) as datasets:
        train(settings, datasets, out, cluster, init, params=None)


def _taught(
    folder: Path, inputs: Sequence[str | Path], data: Annotations, count: int, detector: str | None
) -> Annotations:
    files, teacher = find_inputs(inputs), open_fastest(folder, detector=detector)
    if live := next((each.live for each in files), None):
        raise UserError(f"{live} is live. Record it to a file first.")
    if (teacher.skeleton.find(*data.skeleton.joints) < 0).all():
        raise UserError(f"The teacher shares no joint name with {data.root}.")
    if not (candidates := choose_candidates([each.path for each in files], data, count)):
        raise UserError("Every input is labelled, held out or unreadable. Name other footage.")
    extra = model_labelled(teacher, network_digest(folder), candidates, data)
    if not len(extra.images):
        raise UserError(
            f"The teacher is sure of no subject in {len(candidates):,} pictures. Check with "
            "`wasp-pose predict --draw` that it works on this footage."
        )
    subjects, pictures = len(extra.rows("train")), len(extra.images)
    tell(f"Model-labelled {subjects:,} subjects, in {pictures:,} of {len(candidates):,} pictures.")
    return extra


def _student(
    teacher: Path, data: Annotations, taught: int, overrides: list[str], cluster: ClusterSettings
) -> tuple[RunSettings, PrepareSettings, Path | None]:
    """Its settings, and the model that it starts from: the teacher, if that has its network."""
    slow = ModelCard.read(teacher).model
    (given,) = read_run(None, None, overrides)[0].runs.values()
    is_named = any(text.startswith(("model=", "model.name=")) for text in overrides)
    chosen = choose_student(
        slow, data, taught, CPU if cluster.gpus_per_worker == 0 else None,
        is_pretrained=given.init != "random", named=given.model if is_named else None,
    )  # fmt: skip
    recipe, name = read_run(None, None, [*overrides_of(chosen), *overrides])
    run = recipe.runs[name]
    start = run.pretrained if run.init in FRESH_STARTS else run.init
    is_same = (
        run.model.name == slow.name and run.init == "imagenet" and runtime_of(teacher) == "torch"
    )
    init = starting_model(start) if start else teacher if is_same else None
    return run.training(), recipe.prepare, init
