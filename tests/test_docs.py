import inspect
import re
import runpy
import shlex
import sys
from types import ModuleType

import pytest
import torch
import typer

import wasp_pose
from support import REPOSITORY, code_blocks, tiny_settings
from wasp_pose.cli import app
from wasp_pose.core.settings import architectures
from wasp_pose.core.settings.reading import read_yaml
from wasp_pose.core.settings.recipe import read_recipe
from wasp_pose.data.overrides import Overrides
from wasp_pose.tasks.build import load_network
from wasp_pose.training.finish import write_model
from wasp_pose.training.job import plan_job
from wasp_pose.training.loop import Trainer

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
SETTINGS = (REPOSITORY / "docs" / "settings.md").read_text(encoding="utf-8")


def test_the_settings_page_has_every_fields_own_description():
    """`make format` writes it anew."""
    assert (
        runpy.run_path(REPOSITORY / "docs/write_settings.py")["with_tables"](SETTINGS) == SETTINGS
    )


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_every_command_is_a_documented_function_with_the_same_options(name):
    function, command = getattr(wasp_pose, name), typer.main.get_command(app).commands[name]
    parameters = inspect.signature(function).parameters
    options = {p.opts[0].lstrip("-").replace("-", "_") for p in command.params if "--" in p.opts[0]}
    assert options - {"json"} <= set(parameters)
    assert name in wasp_pose.__all__ and "Example:" in function.__doc__
    assert [each for each in parameters if f" {each}: " not in function.__doc__] == []


def test_the_example_recipe_is_valid(tmp_path):
    (tmp_path / "params.yaml").write_text(
        re.search(r"```yaml\n(.*?)```", SETTINGS, re.S)[1], "utf-8"
    )
    assert list(read_recipe(tmp_path / "params.yaml").runs) == ["lsp"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./]+)[#)]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_example_skeleton_is_valid(tmp_path):
    ((_, text),) = code_blocks("docs/own-data.md", "yaml")
    (tmp_path / "skeleton.yaml").write_text(text, "utf-8")
    assert Overrides(**read_yaml(tmp_path / "skeleton.yaml")).model_fields_set == {
        *Overrides.model_fields
    }


def test_every_command_in_the_docs_parses():
    commands, parsed = typer.main.get_command(app).commands, set()
    for _, code in (block for page in PAGES for block in code_blocks(page, "sh", "shell")):
        for line in re.findall(r"wasp-pose ([a-z]+ .*)", code.replace("\\\n", "")):
            name, *arguments = shlex.split(line, comments=True)
            commands[name].make_context(name, arguments)
            parsed.add(name)
    assert parsed == set(commands) - {"stage", "models"}


def test_the_examples_of_a_new_trunk_and_task_train_and_predict(prepared, monkeypatch, tmp_path):
    *modules, entry = (code for _, code in code_blocks("docs/developing.md", "python"))
    for name, code in zip(("networks.trunks.mobilenet_v2", "tasks.robust"), modules, strict=True):
        monkeypatch.setitem(sys.modules, f"wasp_pose.{name}", module := ModuleType(name))
        exec(code, vars(module))
    monkeypatch.setitem(architectures.ARCHITECTURES, "unipose-robust-mobilenet", None)
    exec(entry, dict(vars(architectures)))

    settings = tiny_settings(model__name="unipose-robust-mobilenet", train__freeze="layer1")
    job = plan_job(settings, [prepared()])
    write_model(tmp_path, job, Trainer(job, [prepared()]).run(), prepared(), {})
    crops = torch.randint(0, 256, (2, 32, 32, 3), dtype=torch.uint8)
    with torch.no_grad():
        expected = load_network(tmp_path).eval()(crops).heatmaps
    found = wasp_pose.load(tmp_path, "fp32").estimator.engine(crops.numpy(), 1, None).heatmaps
    torch.testing.assert_close(torch.from_numpy(found), expected, atol=1e-4, rtol=1e-3)
