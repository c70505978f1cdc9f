"""Follow a page of the manual as its reader would. It needs only the standard library, so any install can run it.

Usage: python pages.py PAGE, in the folder that the page works in.
"""

import os
import re
import subprocess
import sys
from pathlib import Path


def follow(page):
    """Run each command and make each edit, and hold the output to what the page shows. Gives all that was printed."""
    everything, latest = "", ""
    text = re.sub(r"(?s)<!-- set-up -->.*?<!-- end -->", "", Path(page).read_text())
    for language, block in re.findall(r"(?s)```(\w+)[^\n]*\n(.*?)```", text):
        lines = block.splitlines()
        if language == "sh":
            latest = "".join(map(_run, lines))
            everything += latest
        elif language == "yaml":
            (spec,) = Path().glob("*.reward.yaml")
            spec.write_text(re.sub(r"(?m)^objective:\n(  .*\n)+", block, spec.read_text()))
        elif language == "diff":
            old, new = ("".join(f"{line[1:]}\n" for line in lines if line[0] == mark) for mark in "-+")
            (file,) = [one for one in (*Path().glob("*.py"), *Path().glob("*.yaml")) if old in one.read_text()]
            file.write_text(file.read_text().replace(old, new))
        elif language == "python":
            assert all(any(line in file.read_text() for file in Path().glob("*.py")) for line in lines), block
        elif language == "text":
            assert _without_figures(block) in _without_figures(latest), (block, latest)
    return everything


def _run(line):
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    ran = subprocess.run(line, shell=True, env=variables, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert ran.returncode == ("exits with 1" in line), (line, ran.stdout)
    return ran.stdout


def _without_figures(text):
    """Another processor rounds differently, and each record has a new id."""
    return " ".join(re.sub(r"\b[0-9a-fp]{12}\b|-?\d[\d,.]*", "#", text).split())


if __name__ == "__main__":
    print(follow(sys.argv[1]))
