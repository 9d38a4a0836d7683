# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The host's side of set-up: the cache, its locks, and commands that report progress."""

import contextlib
import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, Iterator

LAB = Path(__file__).resolve().parent
CHECKOUT = LAB.parents[1]
CACHE = Path(
    os.environ.get("IPOIB_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ib_ipoib"
).absolute()
JOBS = len(os.sched_getaffinity(0))
PROGRESS_SECONDS = 30


class LabError(Exception):
    """A failure whose message says all that there is to say."""


def say(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)


def exit_status(main: Callable[[], int | None]) -> int:
    """Run a command's main function, and end a failure with its message instead of a traceback."""
    try:
        return main() or 0
    except (LabError, AssertionError) as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        say("interrupted; run it again to carry on")
        return 130


def tail(text: str, lines: int = 60) -> str:
    return "\n".join(text.splitlines()[-lines:])


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def _environment() -> dict[str, str]:
    """Ours, less what an enclosing make would hand down to the kernel's Makefiles."""
    env = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")}
    return env | {"LC_ALL": "C", "PATH": env["PATH"] + ":/usr/sbin:/sbin"}


def run(*command: str | Path, cwd: Path | None = None, check: bool = True) -> str:
    """Run a command and return all its output. A slow one shows its latest line now and then."""
    started = time.monotonic()
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(
        command, cwd=cwd, env=_environment(), stdin=subprocess.DEVNULL, stdout=log, stderr=log
    ) as process:
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(PROGRESS_SECONDS)
            output = Path(log.name).read_text(errors="replace")
            if process.returncode is not None:
                break
            say(f"  {time.monotonic() - started:4.0f} s  {tail(output, 1).strip()[:70]}")
    if check and process.returncode:
        raise LabError(f"{shlex.join(map(str, command))} failed:\n{tail(output)}")
    return output


def copy_checkout(into: Path) -> Path:
    """The checkout as it is now, without git's files or anything that git is told to ignore."""
    ignored = [line.strip("/") for line in (CHECKOUT / ".gitignore").read_text().splitlines()]
    shutil.copytree(CHECKOUT, into, ignore=shutil.ignore_patterns(".git", *ignored))
    return into


@contextlib.contextmanager
def lock(name: str) -> Iterator[None]:
    """Keep other lab runs away from one part of the cache."""
    path = CACHE / "locks" / name.replace("/", "-")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another run to finish with {name}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """A directory of the cache, filled on first use. It appears whole or not at all."""
    path = CACHE / name
    with lock(name):
        if not path.exists():
            partial = CACHE / f"{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            fill(partial)
            partial.rename(path)
    return path
