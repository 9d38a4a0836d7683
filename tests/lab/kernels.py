# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The kernels that guests run: Debian's own two, and a small one with every checker on."""

import functools
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import debian, host

# The suffixes of Debian's linux-image-* and linux-headers-* meta packages
DEBIAN = {"6.1": "amd64", "6.12": "6.12-amd64"}
NAMES = ["debug", *DEBIAN]
SOURCE = "linux-source-6.12"
DEBUG_CONFIG = host.LAB / "debug.config"


@dataclass(frozen=True)
class Kernel:
    name: str
    release: str  # uname -r
    image: Path
    headers: Path  # what "make -C" takes
    modules: Path  # holds the kernel's own modules, at any depth


@functools.cache
def get(name: str) -> Kernel:
    """A kernel by name, downloaded or built if the cache lacks it."""
    return _debug() if name == "debug" else _debian(name)


def _debian(name: str) -> Kernel:
    root = host.cached(f"debian-{name}", lambda into: _unpack_debian(name, into))
    image = next(root.glob("boot/vmlinuz-*"))
    release = image.name.removeprefix("vmlinuz-")
    modules = next(root.glob(f"**/lib/modules/{release}/kernel"))
    return Kernel(name, release, image, root / f"usr/src/linux-headers-{release}", modules)


def _unpack_debian(name: str, into: Path) -> None:
    headers = debian.depends(f"linux-headers-{DEBIAN[name]}", "linux-headers-")[0]
    packages = [
        headers.replace("headers", "image"),
        headers,
        *debian.depends(headers, "linux-headers-"),
        *debian.depends(headers, "linux-kbuild-"),
    ]
    host.say(f"unpacking into {host.CACHE}: {' '.join(packages)}")
    debian.unpack(packages, into)
    _relocate(into / "usr/src" / headers)


def _relocate(headers: Path) -> None:
    """Debian's Makefile finds the common headers by an absolute path under /usr/src."""
    makefile = headers / "Makefile"
    here = "$(dir $(realpath $(dir $(lastword $(MAKEFILE_LIST)))))"
    makefile.write_text(makefile.read_text().replace("/usr/src/", here))


def source() -> Path:
    """The source tree of the debug kernel, which also provides checkpatch."""
    return host.cached("source", _unpack_source) / SOURCE


def _unpack_source(into: Path) -> None:
    host.say(f"unpacking into {host.CACHE}: {SOURCE}")
    debian.unpack([SOURCE], into)
    host.run("tar", "-xf", f"usr/src/{SOURCE}.tar.xz", cwd=into)
    shutil.rmtree(into / "usr")


def _settings(config: Path) -> list[str]:
    return re.findall(r"^CONFIG_.*", config.read_text(), re.M)


def _debug() -> Kernel:
    # Built in place, with a stamp, so that an interrupted build carries on where it was.
    build = host.CACHE / f"debug-{host.digest(str(sorted(_settings(DEBUG_CONFIG))))}"
    stamp = build / ".built"
    with host.lock(build.name):
        if not stamp.exists():
            _build_debug(build)
            stamp.touch()
    release = (build / "include/config/kernel.release").read_text().strip()
    return Kernel("debug", release, build / "arch/x86/boot/bzImage", build, build)


def _build_debug(build: Path) -> None:
    make = ["make", "-C", str(source()), f"O={build}", f"-j{host.JOBS}"]
    host.say(f"building the debug kernel in {build}, once: about 20 CPU-minutes")
    host.run(*make, f"KCONFIG_ALLCONFIG={DEBUG_CONFIG}", "allnoconfig")
    dropped = set(_settings(DEBUG_CONFIG)) - set(_settings(build / ".config"))
    if dropped:
        raise host.LabError(f"Kconfig dropped {' '.join(sorted(dropped))}")
    host.run(*make, "bzImage", "modules")
