import re

import pytest

from support import REPOSITORY
from wasp_pose.config.cluster import ClusterSettings
from wasp_pose.config.data import PrepareSettings, SyntheticSettings
from wasp_pose.config.recipe import read_recipe
from wasp_pose.config.run import AugmentSettings, ModelSettings, TrainSettings
from wasp_pose.config.tune import TuneSettings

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
