import re
import shlex

import pytest
import typer

from support import REPOSITORY, code_blocks
from wasp_pose.cli import app
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.settings.data import PrepareSettings, SyntheticSettings
from wasp_pose.core.settings.reading import read_yaml
from wasp_pose.core.settings.recipe import read_recipe
from wasp_pose.core.settings.run import AugmentSettings, ModelSettings, TrainSettings
from wasp_pose.core.settings.tune import TuneSettings
from wasp_pose.data.overrides import Overrides

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
SETTINGS = (REPOSITORY / "docs" / "settings.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "settings",
    [
        ModelSettings,
        AugmentSettings,
        TrainSettings,
        TuneSettings,
        PrepareSettings,
        SyntheticSettings,
        ClusterSettings,
    ],
)
def test_every_setting_is_documented(settings):
    heading = settings.__name__.removesuffix("Settings").lower()
    section = SETTINGS.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    assert [key for key in settings.model_fields if f"`{key}`" not in section] == []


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
