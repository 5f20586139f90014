import pytest

from support import REPOSITORY, write_json
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.recipe import read_recipe, read_run
from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.pipeline.standard_boxes import with_standard_boxes
from wasp_pose.training.optimisers import learning_rate

RECIPES = [REPOSITORY / "params.yaml", *sorted(REPOSITORY.glob("pipelines/*/params.yaml"))]


def settings_from(tmp_path, text, *overrides, encoding="utf-8"):
    (tmp_path / "params.yaml").write_text(text, encoding=encoding)
    recipe, name = read_run(tmp_path / "params.yaml", None, overrides)
    return recipe.runs[name]


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.parent.name)
def test_every_recipe_is_valid_and_uses_the_one_graph(path):
    read_recipe(path).require_complete()
    assert (path.parent / "dvc.yaml").resolve() == (REPOSITORY / "dvc.yaml").resolve()


def runs_of(name):
    return read_recipe(REPOSITORY / "pipelines" / name / "params.yaml").runs


def test_the_coco_control_differs_only_in_its_model():
    (control,), (omnipose,) = runs_of("hrnet-coco").values(), runs_of("omnipose-coco").values()
    model = omnipose.model.model_copy(
        update={"name": "hrnet-w48", "wasp": "none", "modulation": "output", "revision": 1}
    )
    assert control == omnipose.model_copy(update={"model": model, "registry": control.registry})


def test_the_3d_recipe_keeps_to_zhous_epoch_and_hrnets_sigma():
    runs, (hrnet,) = runs_of("unipose3d-h36m"), runs_of("omnipose-mpii").values()
    in_pixels = {run.model.target_sigma * run.model.heatmap_stride for run in runs.values()}
    assert in_pixels == {hrnet.model.target_sigma * hrnet.model.heatmap_stride}
    depth, geometric = runs["h36m"].train, runs["geometric"].train
    assert depth.samples_per_epoch == geometric.samples_per_epoch == 2 * 22_246
    assert learning_rate(geometric, 0, 1) == pytest.approx(learning_rate(depth, depth.epochs, 1))


def test_the_standard_boxes_are_used_if_they_are_there(tmp_path):
    text = "data: {coco: coco}\nruns: {a: {data: [coco], boxes: standard}, b: {boxes: own.json}}"
    (tmp_path / "params.yaml").write_text(text)

    def boxes():
        recipe = with_standard_boxes(read_recipe(tmp_path / "params.yaml"))
        return [run.boxes for run in recipe.runs.values()]

    assert boxes() == [None, "own.json"]
    file = "coco/person_detection_results/COCO_val2017_detections_AP_H_56_person.json"
    write_json(tmp_path / file, [])
    assert boxes() == [file, "own.json"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    run = settings_from(tmp_path, "# σ\r\ntrain:\r\n  lr: 1e-3\r\n", encoding=encoding)  # noqa: RUF001
    assert run.train.lr == 0.001


def test_overrides_take_short_and_full_keys(tmp_path):
    text = "runs: {a: {train: {epochs: 3}}}"
    run = settings_from(tmp_path, text, "train.lr=5e-4", "runs.a.model.rates=[2,4]")
    assert (run.train.epochs, run.train.lr, run.model.rates) == (3, 0.0005, (2, 4))


def test_an_override_leaves_runs_that_share_an_anchor(tmp_path):
    (tmp_path / "params.yaml").write_text("runs: {a: {train: &t {epochs: 3}}, b: {train: *t}}")
    runs = read_recipe(tmp_path / "params.yaml", ["runs.a.train.epochs=9"]).runs
    assert (runs["a"].train.epochs, runs["b"].train.epochs) == (9, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {epoch: 3}", "no key 'train.epoch'. Did you mean 'epochs'"),
        ("runs: {a: {model: {rate: [1]}}}", "'runs.a.model.rate'. Did you mean 'rates'"),
        ("trian: {}", "Did you mean 'train'"),
        ("model: {name: omnipose-48}", "Did you mean 'omnipose-w48'"),
        ("model: {name: omnipose-w48, input_size: [368, 368]}", "multiples of 32"),
        ("train: {lr: -1}", "train.lr: .*greater than 0"),
        ("train: {mix: [100, 1]}", "leaves a data set no sample"),
        ("train: {lr: .nan}", "train.lr"),
        ("train: {lr: 1}\ntrain: {epochs: 2}", "duplicate key"),
        ("train:\n\tlr: 1", "not valid YAML"),
        ("runs: {a: {}, b: {}}", "--run"),
        ("data: {lsp: x}\nruns: {a: {data: [lps]}}", "Did you mean 'lsp'"),
        ("runs: {'a; rm': {}}", "should match pattern"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        settings_from(tmp_path, text)


@pytest.mark.parametrize(("size", "sigma"), [((384, 288), 3), ((256, 192), 2), ((128, 96), 1)])
def test_sigma_follows_the_heatmap(size, sigma):
    assert ModelSettings(name="omnipose-w48", input_size=size).target_sigma == sigma
