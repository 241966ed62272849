"""Run a compiler's commands side by side.

No thread is used, since none may be available: at a limit on memory, or once the main thread has ended.
"""

import collections
import os
import shlex
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tessrun.errors import BuildError

from . import forks, scratch

# As a process reports Ctrl-C, and as a shell script around it does.
_INTERRUPTED = (-signal.SIGINT, 128 + signal.SIGINT)
_SECONDS_TO_STOP = 2


def run(commands: Sequence[Sequence[str]], folder: Path) -> None:
    """Run in `folder`, one for each core at a time. None is still running when this returns or raises."""
    running: collections.deque[tuple[subprocess.Popen[bytes], Sequence[str], Path]] = collections.deque()

    def finish_oldest() -> None:
        process, command, log = running[0]
        if code := process.wait():
            raise _failure(command, code, log.read_text(errors="replace"), folder)
        running.popleft()

    try:
        for index, command in enumerate(commands):
            if len(running) == (os.cpu_count() or 1):
                finish_oldest()
            log = folder / f"command{index}.log"
            running.append((_start(command, folder, log), command, log))
        while running:
            finish_oldest()
    finally:
        for process, _, _ in running:
            _stop(process)


def _start(command: Sequence[str], folder: Path, log: Path) -> subprocess.Popen[bytes]:
    # A file needs no reader while the command runs, as a pipe would.
    with forks.GUARD, log.open("wb") as file:
        try:
            return subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        except OSError as error:
            raise BuildError(
                f"the compiler {command[0]} cannot be started: {error}. Check CC, or run tessgen doctor."
            ) from error


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()  # which lets a compiler remove its own temporary files
    try:
        process.wait(_SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _failure(command: Sequence[str], code: int, log: str, folder: Path) -> BuildError:
    if code in _INTERRUPTED:  # Python raises KeyboardInterrupt only in the main thread
        return BuildError("the compiler was interrupted. Try again.")
    ending = f"killed by signal {-code}" if code < 0 else f"exit {code}"
    return BuildError(
        f"the compiler failed. Check CC, or run tessgen doctor.\n$ {shlex.join(command)}\n"
        f"{log.lstrip()}({ending})\n{scratch.keep(folder)}"
    )
