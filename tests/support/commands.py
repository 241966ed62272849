"""Run tessgen, Python and other programs as a user would."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

from tessgen.cli import main

WITH_TESSGEN = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def run(*command, check=True, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0 or not check, f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done


def python(code, *arguments, **options):
    """Run code in a new interpreter."""
    return run(sys.executable, "-c", code, *arguments, **options)


def tessgen(*arguments):
    """Run the command in this process, and return its exit status."""
    return main(list(map(str, arguments)))


def followed(page, folder, before=""):
    """What the commands of a page's one `console` block print, when a shell runs them as they are written."""
    (block,) = re.findall(r"^```console\n(.*?)^```", page.read_text(), re.M | re.S)
    script = "\n".join([before, *re.findall(r"^\$ (.*)", block, re.M)])
    return run("bash", "-ec", script, cwd=folder, env=WITH_TESSGEN).stdout


def imported(folder):
    """A generated package, imported without entering it in `sys.modules`."""
    spec = importlib.util.spec_from_file_location(folder.name, folder / "__init__.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
