"""Run tessgen, Python and other programs as a user would."""

import importlib.util
import subprocess
import sys

from tessgen.cli import main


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


def imported(folder):
    """A generated package, imported without entering it in `sys.modules`."""
    spec = importlib.util.spec_from_file_location(folder.name, folder / "__init__.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
