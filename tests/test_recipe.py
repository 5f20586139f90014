import pytest

from support import REPOSITORY
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.recipe import read_recipe, read_run
from wasp_pose.core.settings.run import ModelSettings

RECIPES = [REPOSITORY / "params.yaml", *sorted(REPOSITORY.glob("pipelines/*/params.yaml"))]


def settings_from(tmp_path, text, *overrides, encoding="utf-8"):
    (tmp_path / "params.yaml").write_text(text, encoding=encoding)
    recipe, name = read_run(tmp_path / "params.yaml", None, overrides)
    return recipe.runs[name]


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.parent.name)
def test_every_recipe_is_valid_and_uses_the_one_graph(path):
    read_recipe(path).require_complete()
    assert (path.parent / "dvc.yaml").resolve() == (REPOSITORY / "dvc.yaml").resolve()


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
