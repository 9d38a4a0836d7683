# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Makes the compiler and kbuild tools of a newer Debian run where they were unpacked."""

import os
from pathlib import Path

from lab import host

LIBRARIES = "usr/lib/x86_64-linux-gnu"
PROGRAMS = ["usr/bin/*-linux-gnu-*", "usr/bin/pahole", "usr/libexec/gcc*/**/*",
            "usr/lib/linux-kbuild-*/**/*"]
VARIABLES = """\
lab-bin := $(dir $(realpath $(lastword $(MAKEFILE_LIST))))../../bin
override CROSS_COMPILE := $(lab-bin)/$(notdir $(CROSS_COMPILE))
PAHOLE = $(lab-bin)/pahole
"""

# They need a newer C library than the host's, and so its loader. gcc and Debian's
# modpost find their other parts from argv[0].
WRAPPER = """\
#!/bin/sh
self=$(readlink -f "$0")
lib=${{self%/*}}/{lib}
exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib" --argv0 "$self" "$self.elf" "$@"
"""


def adopt(root: Path, headers: Path) -> None:
    """Afterwards "make -C headers" uses the tools under root, wherever root is moved."""
    wrap_programs(root)
    with (headers / ".kernelvariables").open("a") as variables:
        variables.write(VARIABLES)


def wrap_programs(root: Path) -> None:
    for program in [path for pattern in PROGRAMS for path in root.glob(pattern)]:
        if _needs_loader(program):
            program.rename(f"{program}.elf")
            program.write_text(WRAPPER.format(lib=os.path.relpath(root / LIBRARIES,
                                                                  program.parent)))
            program.chmod(0o755)


def _needs_loader(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or not os.access(path, os.X_OK):
        return False
    return "program interpreter" in host.run("readelf", "-l", path, check=False)
