"""What `stale-import` adds to a cold `rewardkg check`. Real environments are copied into a project, as its own code."""

import compileall
import contextlib
import importlib.util
import shutil
import statistics
import tempfile
from pathlib import Path

from bench_check import seconds
from targets import figure, finish

import rewardkg
from rewardkg.spec.models import sources_of


def folder_of(package):
    return Path(importlib.util.find_spec(package).origin).parent


def ratio():
    check = "-m", "rewardkg", "check"
    return statistics.median(seconds(*check, "with.yaml") / seconds(*check, "without.yaml") for _ in range(31))


def main():
    for folder in ("rewardkg", "validators", "shapes", "ontology"):
        compileall.compile_dir(Path(__file__).parent.parent / folder, quiet=1)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        shutil.copy(folder_of("gymnasium") / "envs/mujoco/humanoid_v5.py", "humanoid.py")
        shutil.copytree(folder_of("gymnasium_robotics"), "gymnasium_robotics")
        for source in ("humanoid.py:HumanoidEnv", "gymnasium:gymnasium_robotics:AntMaze_UMaze-v5"):
            seconds("-m", "rewardkg", "import", source, "-o", "with.yaml", "--force")
            Path("without.yaml").write_text(Path("with.yaml").read_text().partition("\nimported:")[0])
            code = sources_of(rewardkg.load("with.yaml")).imported.code
            lines = sum(file.read_text().count("\n") for file in code)
            print(f"{source}: {len(code)} files, {lines:,} lines")
            figure("with the record of the code / without", ratio(), at_most=1.1)
            for file in code:
                file.write_text(file.read_text() + "# A comment, after which the file must be parsed.\n")
            figure("the same, once every file has been touched", ratio(), at_most=1.1)
    finish()


if __name__ == "__main__":
    main()
