import subprocess
import sys
from pathlib import Path

import pytest

from wasp_pose.core.cache import scratch_folder
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import read_json, replacing, require_replaceable, write_json
from wasp_pose.core.settings.reading import read_yaml

OWN = ("record.json", "part-*")
OLD = {"record.json": "old", "part-0": "old", "part-1": "old"}
NEW = {"record.json": "new", "part-0": "new"}
HALF_DONE = """
from pathlib import Path
from wasp_pose.core.cache import scratch_folder
from wasp_pose.core.files import replacing

with replacing(Path("out/a.txt")) as draft, scratch_folder("prepared-") as scratch:
    draft.write_text("half")
    print(draft, scratch, sep="\\n", flush=True)
    input()
"""


def write(folder, files):
    with replacing(folder, OWN) as draft:
        draft.mkdir()
        for name, text in files.items():
            (draft / name).write_text(text)


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_only_our_own_files_are_replaced(tmp_path):
    write(Path(), OLD)
    require_replaceable(Path(), OWN)
    Path("mlflow.db").write_text("appeared after the check")
    write(Path(), NEW)
    assert contents(Path()) == contents(tmp_path) == NEW | {"mlflow.db": "appeared after the check"}


@pytest.mark.parametrize("failing", range(5))
def test_a_failure_at_any_move_leaves_the_old_folder(monkeypatch, failing):
    write(Path("out"), OLD)
    rename, calls = Path.rename, iter(range(100))

    def interrupted(source, target):
        if Path("out/record.json").exists():  # a folder with its marker is always whole
            assert {file.read_text() for file in Path("out").glob("part-*")} == {"old"}
        if next(calls) == failing:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(Path("out"), NEW)
    assert contents(Path("out")) == OLD


def test_what_a_killed_process_left_is_removed_and_what_a_live_one_uses_is_not():
    def start():
        child = subprocess.Popen(
            [sys.executable, "-c", HALF_DONE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return child, [Path(child.stdout.readline().strip()) for _ in range(2)]

    (live, used), (killed, left) = start(), start()
    with live, killed:
        killed.kill()
        killed.wait()
        assert all(path.exists() for path in used + left)
        require_replaceable(Path("out"), OWN)
        write_json(Path("out/b.json"), 1)
        with scratch_folder("other-") as scratch, scratch_folder("other-"):
            assert scratch.is_dir()
        assert all(path.exists() for path in used)
        assert not any(path.exists() for path in [*left, scratch])
        live.communicate("\n")
    assert contents(Path("out")) == {"a.txt": "half", "b.json": "1\n"}


@pytest.mark.parametrize("read", [read_json, read_yaml])
def test_deep_nesting_gets_a_message(read):
    Path("deep").write_text('{"a": ' * 20_000 + "1" + "}" * 20_000)
    with pytest.raises(UserError, match="deep is nested too deeply"):
        read(Path("deep"))
