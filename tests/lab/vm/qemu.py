# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""One QEMU process: its command line, its console, and the socket to its agent."""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import NoReturn, Sequence

from lab import host
from lab.build import puppets
from lab.build.image import Image
from lab.build.kernels import Kernel
from lab.net import cards

# The default machine computes its interrupt routing in AML, which takes the debug kernel 30 s.
QEMU = ["qemu-system-x86_64", "-machine", "q35", "-nodefaults", "-no-user-config", "-no-reboot",
        "-display", "none", "-nic", "none", "-m", "1024"]
KVM = ["-accel", "kvm", "-cpu", "host", "-smp", "2"]
# Without RDRAND the guest runs short of entropy, and random numbers become expensive.
TCG = ["-accel", "tcg,thread=multi", "-cpu", "qemu64,+rdrand", "-smp", "2"]
# Debian's kernels patch their own code all the time, and QEMU 7.2 now and then leaves a second
# CPU running the stale translation, which ends in an int3 oops. The debug kernel does not.
TCG_ALONE = ["-accel", "tcg", "-cpu", "qemu64,+rdrand", "-smp", "1"]
ICOUNT = ["-accel", "tcg", "-icount", "shift=0,sleep=off", "-cpu", "qemu64,+rdrand", "-seed", "1"]
# QEMU 7.2 leaves garbage in the flags after cmpxchg16b. If a CPU's turn ends just there and an
# interrupt comes, the kernel dies of a double fault.
TAKING_TURNS = ["-cpu", "qemu64,+rdrand,-cx16"]

# The serial console is slow, so it gets only warnings and worse. An emulated timer
# can be late enough on a busy host to fail the boot-time check. Short grace periods
# speed up every teardown, and leave less time for a use after free to go unnoticed.
COMMAND_LINE = ("console=ttyS0 loglevel=5 log_buf_len=4M printk.devkmsg=on oops=panic panic=-1 "
                "mitigations=off no_timer_check tsc=reliable nokaslr rcupdate.rcu_expedited=1")
# The benchmarks do without these, to measure the kernel as Debian sets it up.
THRIFT = (
    "norandmaps",  # or QEMU translates a program anew each time that it is run
    # Work and timers that would take a good part of a scenario's time
    "init_on_alloc=0", "randomize_kstack_offset=off", "noautogroup", "psi=0",
    "cgroup_disable=memory", "transparent_hugepage=never", "cryptomgr.notests")
# The kernel shuts devices down from the last to the first, and cards need the puppeteer.
PUPPETEER = ["-device", "puppeteer,addr=0xf"]
FIRST_PUPPET = 0x10
IOMMU = ["-device", "intel-iommu,intremap=off"]
STRICT_IOMMU = ("intel_iommu=on", "iommu.strict=1")
KVM_PROBE_SECONDS = 10
PR_SET_PDEATHSIG = 1
STAT_PROCESSOR = 38  # the field of /proc/PID/stat that says where it last ran


class GuestDied(host.LabError):
    """The guest crashed or hung."""


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def _kvm_boots(kernel: Path) -> bool:
    """With no root file system, a kernel that gets through its boot panics and QEMU exits."""
    command = [*QEMU, *KVM, "-serial", "stdio", "-kernel", str(kernel), "-append", COMMAND_LINE]
    try:
        probe = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True,
                               timeout=KVM_PROBE_SECONDS, preexec_fn=_die_with_parent)
    except subprocess.TimeoutExpired:
        return False
    return b"Unable to mount root fs" in probe.stdout


def _accelerator(kernel: Kernel) -> list[str]:
    """/dev/kvm can exist and still hang every guest, as it does in some virtual machines."""
    def probe(into: Path) -> None:
        host.say("checking whether KVM works")
        works = _kvm_boots(kernel.image)
        host.say("using KVM" if works else "it does not: using emulation")
        (into / "verdict").write_text("kvm" if works else "tcg")

    emulation = TCG if kernel.name == "debug" else TCG_ALONE
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return emulation
    # The verdict holds for this boot of this host; the cache may travel.
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text()
    verdict = host.cached(f"kvm-{host.digest(boot_id)}", probe) / "verdict"
    return KVM if verdict.read_text() == "kvm" else emulation


def card_slots(iommu: bool) -> list[str]:
    """The devices that let a guest plug cards in."""
    slots = [word for slot in range(cards.SLOTS)
             for word in ("-device", f"puppet,addr={FIRST_PUPPET + slot:#x}")]
    return ["-plugin", str(puppets.plugin()), *IOMMU * iommu, *PUPPETEER, *slots]


class Machine:
    """devices is more of QEMU's command line. Port 1 of the virtio-serial bus is the agent's."""

    def __init__(
        self, image: Image, icount: bool, boot_args: Sequence[str], devices: Sequence[str]
    ) -> None:
        accelerator = ICOUNT if icount else _accelerator(image.kernel)
        arguments = [COMMAND_LINE, *boot_args, *(["lab_spin=1"] if icount else [])]
        self._console = tempfile.TemporaryFile("a+", errors="replace")
        self._socket, theirs = socket.socketpair()
        command = [
            *QEMU, *accelerator,
            "-kernel", str(image.kernel.image), "-initrd", str(image.initramfs),
            "-append", " ".join(arguments),
            "-serial", "stdio",
            "-device", "virtio-serial-pci,max_ports=4",
            "-chardev", f"socket,id=agent,fd={theirs.fileno()}",
            "-device", "virtserialport,nr=1,chardev=agent",
            *devices,
        ]
        with theirs:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=self._console, stderr=self._console,
                pass_fds=[theirs.fileno()], start_new_session=True, preexec_fn=_die_with_parent)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def keep_to_one_cpu(self) -> None:
        """Under icount QEMU's threads take turns at every timer, which is slow between CPUs."""
        process = Path(f"/proc/{self._process.pid}")
        cpu = int((process / "stat").read_text().split()[STAT_PROCESSOR])
        for thread in (process / "task").iterdir():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), {cpu})

    def console(self) -> str:
        self._console.seek(0)
        return self._console.read()

    def wait_for_end(self, timeout: float = 150) -> None:
        try:
            self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            self._died(f"hung for {timeout:g} s", "shutting down")

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()

    def send(self, data: bytes, doing: str) -> None:
        try:
            self._socket.sendall(data)
        except OSError:
            self._died("is gone", doing)

    def receive(self, length: int, timeout: float, doing: str) -> bytes:
        data = bytearray()
        self._socket.settimeout(timeout)
        while len(data) < length:
            try:
                chunk = self._socket.recv(length - len(data))
            except TimeoutError:
                self._died(f"hung for {timeout:g} s", doing)
            except ConnectionError:
                chunk = b""
            if not chunk:
                self._died("crashed", doing)
            data += chunk
        return bytes(data)

    def _died(self, how: str, doing: str) -> NoReturn:
        self.kill()
        console = host.tail(self.console(), 120)
        raise GuestDied(f"the guest {how} ({doing}). Its console ends:\n{console}") from None
