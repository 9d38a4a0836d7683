# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Downloads Debian packages and unpacks them. Nothing here installs anything or needs root."""

import functools
import re
import tempfile
from pathlib import Path
from typing import Iterable

from . import host

APT = host.CACHE / "apt"

# The host's sources, keys and proxies, but lists of our own: kernel packages are
# replaced weekly, so the host's may be stale. With an empty status file apt resolves
# dependencies as for a bare machine.
APT_CONF = f"""\
Dir::State::Lists "{APT}/lists";
Dir::State::status "{APT}/status";
Dir::Cache "{APT}";
Dir::Cache::pkgcache "pkgcache.bin";
APT::Install-Recommends "false";
APT::Sandbox::User "root";
Acquire::Languages "none";
Acquire::Retries "3";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


@functools.cache
def _update() -> None:
    host.say("reading Debian's package lists")
    for directory in ("lists/partial", "archives/partial"):
        (APT / directory).mkdir(parents=True, exist_ok=True)
    (APT / "status").touch()
    (APT / "apt.conf").write_text(APT_CONF)
    host.run("apt-get", "-c", APT / "apt.conf", "update")


def _apt(tool: str, *arguments: str, cwd: Path | None = None) -> str:
    with host.lock("apt"):
        _update()
        return host.run(tool, "-c", APT / "apt.conf", *arguments, cwd=cwd)


def depends(package: str, prefix: str) -> list[str]:
    """The direct dependencies of a package whose names start with prefix."""
    listing = _apt("apt-cache", "depends", package)
    names = re.findall(rf"Depends: ({re.escape(prefix)}\S*)", listing)
    if not names:
        raise host.LabError(f"{package} depends on no {prefix}* package:\n{listing}")
    return names


def closure(packages: Iterable[str]) -> list[str]:
    """The packages with everything that they need."""
    return re.findall(r"^Inst (\S+)", _apt("apt-get", "--simulate", "install", *packages), re.M)


def unpack(packages: Iterable[str], into: Path) -> None:
    with tempfile.TemporaryDirectory(dir=into) as downloads:
        _apt("apt-get", "download", *packages, cwd=Path(downloads))
        for deb in sorted(Path(downloads).glob("*.deb")):
            host.run("dpkg-deb", "--extract", deb, into)
