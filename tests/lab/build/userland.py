# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The guest's programs: a few from Debian, with the libraries that they need, and our tools."""

import re
import shutil
from pathlib import Path

from lab import host
from . import debian

# Debian's packages, and the programs taken from each. Busybox stands in for the rest.
PROGRAMS = {
    "bash": "bash",
    "busybox": "busybox",
    "dash": "dash",
    "ethtool": "ethtool",
    "infiniband-diags": "ibstat ibnetdiscover iblinkinfo ibportstate ibroute ibaddr saquery "
                        "sminfo smpquery",
    "iperf3": "iperf3",
    "iproute2": "ip ss tc nstat rdma",
    "iputils-arping": "arping",
    "iputils-ping": "ping",
    "kmod": "kmod",
    "net-tools": "ifconfig arp netstat route",
    "opensm": "opensm",
    "tcpdump": "tcpdump",
    "util-linux": "chrt",
}
# Only for scenarios marked admin_tools, because they make a guest slower to boot
ADMIN_PROGRAMS = {
    "coreutils": "printenv",
    "dbus-daemon": "dbus-daemon",
    "debianutils": "run-parts",
    "dnsmasq-base": "dnsmasq",
    "ifenslave": "",
    "ifupdown": "ifup ifdown ifquery",
    "iperf": "iperf",
    "network-manager": "NetworkManager nmcli",
    "openssh-client": "scp ssh ssh-keygen",
    "openssh-server": "sshd",
    "prometheus-node-exporter": "prometheus-node-exporter",
    "rdma-core": "",
    "strace": "strace",
    "systemd": "networkctl",
    "udev": "udevadm",
}
# Files of those packages that keep their places
ADMIN_FILES = [
    "etc/network/if-*.d/ifenslave",
    "etc/rdma/modules/*.conf",
    "lib/systemd/system/rdma-load-modules@.service",
    "lib/systemd/network/9?-*.link",
    "lib/systemd/systemd-modules-load",
    "lib/systemd/systemd-networkd",
    "lib/udev/rules.d/75-*-description.rules",
    "lib/udev/rules.d/80-*.rules",
    "lib/udev/rules.d/90-rdma-*-modules.rules",
    "usr/share/dbus-1/system.conf",
    "usr/share/dbus-1/system.d/org.freedesktop.NetworkManager.conf",
    "usr/share/dbus-1/system.d/org.freedesktop.network1.conf",
]
# Only for guests that hold cards
CARD_PROGRAMS = {"kexec-tools": "kexec", "pciutils": "lspci"}
CARD_FILES = ["usr/share/misc/pci.ids"]
# Loaded at run time, so no ELF header names it: OpenSM cancels threads with it.
EXTRA_LIBRARIES = ["libgcc_s.so.1"]
ALIASES = {"sh": "dash"}
ALIASES |= dict.fromkeys("modprobe insmod rmmod lsmod modinfo".split(), "kmod")
LOADER = "ld-linux-x86-64.so.2"

# Each is made of tools/<name>*.c.
TOOLS = ["add_alias", "agent", "probe", "queues", "set_pkeys", "start_udevd", "traffic",
         "workload"]


def debian_programs(admin_tools: bool, cards: bool = False) -> Path:
    """A root directory with the programs in /bin and their libraries in /lib."""
    programs = PROGRAMS | (ADMIN_PROGRAMS if admin_tools else {}) | (CARD_PROGRAMS if cards else {})
    files = ADMIN_FILES * admin_tools + CARD_FILES * cards
    key = host.digest(f"{programs} {files} {EXTRA_LIBRARIES} {ALIASES}")
    return host.cached(f"userland-{key}", lambda root: _assemble(root, programs, files))


def _assemble(root: Path, programs: dict[str, str], files: list[str]) -> None:
    host.say(f"unpacking into {host.CACHE}: {' '.join(programs)}")
    unpacked = root / "unpacked"
    for directory in (unpacked, root / "bin", root / "lib", root / "lib64"):
        directory.mkdir()
    debian.GUEST.unpack(debian.GUEST.closure(programs), unpacked)
    for program in " ".join(programs.values()).split():
        _install(unpacked, _find(unpacked, "*bin", program), root, f"bin/{program}")
    for pattern in files:
        _install_in_place(unpacked, pattern, root)
    for library in EXTRA_LIBRARIES:
        _install_library(unpacked, library, root)
    shutil.rmtree(unpacked)

    (root / "lib64" / LOADER).symlink_to(f"../lib/{LOADER}")
    applets = host.run(root / "lib" / LOADER, "--library-path", root / "lib",
                       root / "bin/busybox", "--list").split()
    for name, target in (dict.fromkeys(applets, "busybox") | ALIASES).items():
        if not (root / "bin" / name).exists():
            (root / "bin" / name).symlink_to(target)


def _find(unpacked: Path, directory: str, name: str) -> Path:
    for prefix in (unpacked, unpacked / "usr"):
        for path in prefix.glob(f"{directory}/{name}"):
            # An absolute link would lead to the host's own file.
            if path.resolve().is_relative_to(unpacked.resolve()):
                return path
    raise host.LabError(f"no package provides {name}")


def _install(unpacked: Path, source: Path, root: Path, target: str | Path) -> None:
    (root / target).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, root / target)
    if not source.read_bytes().startswith(b"\x7fELF"):
        return
    for library in re.findall(r"\(NEEDED\).*\[(.*)\]", host.run("readelf", "-d", source)):
        _install_library(unpacked, library, root)


def _install_in_place(unpacked: Path, pattern: str, root: Path) -> None:
    sources = list(unpacked.glob(pattern))
    if not sources:
        raise host.LabError(f"no package provides {pattern}")
    for source in sources:
        _install(unpacked, source, root, source.relative_to(unpacked))


def _install_library(unpacked: Path, name: str, root: Path) -> None:
    if not (root / "lib" / name).exists():
        _install(unpacked, _find(unpacked, "lib/x86_64-linux-gnu/**", name), root, f"lib/{name}")


def tools() -> Path:
    """A directory of our own programs. Static, they start faster under emulation."""
    directory = host.LAB / "tools"

    def compile_all(into: Path) -> None:
        for name in TOOLS:
            host.run("gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-static", "-s",
                     "-o", into / name, *directory.glob(f"{name}*.c"))

    text = "".join(file.read_text() for file in sorted(directory.glob("*.[ch]")))
    return host.cached(f"tools/{host.digest(f'{TOOLS} {text}')}", compile_all)
