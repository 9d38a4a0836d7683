# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A guest that serves one scenario after another, and is checked and cleared between them."""

import contextlib
from dataclasses import dataclass
from typing import Sequence

from . import guards
from .build import kernels, modules
from .build.image import Image
from .net.driver import Driver
from .net.fabric import ROOT, Fabric
from .net.subnet import Subnet
from .vm.guest import Guest
from .vm.qemu import STRICT_IOMMU, TAKING_TURNS, THRIFT, GuestDied, card_slots


@dataclass(frozen=True, order=True)
class Boot:
    """Scenarios that agree on this share a guest."""

    kernel: str
    icount: bool = False
    arguments: tuple[str, ...] = ()
    admin_tools: bool = False
    thrifty: bool = False  # whether to spare the emulator work that tests nothing
    cards: bool = False  # whether it has slots for them
    iommu: bool = False  # a strict one, which checks their DMA
    cpus: int = 0  # if not the usual number; only for a guest with icount, where they take turns

    @property
    def slowdown(self) -> int:
        """Scales a bound on time that is spent computing: sanitizers multiply the instructions."""
        return 10 if kernels.get(self.kernel).has("KASAN") else 1


class Rig:
    driver: Driver

    def __init__(self, image: Image, boot: Boot, devices: Sequence[str] = ()) -> None:
        self.boot = boot
        arguments = [*THRIFT * boot.thrifty, *STRICT_IOMMU * boot.iommu, *boot.arguments]
        devices = [*(card_slots(boot.iommu) if boot.cards else ()), *devices]
        devices += ["-smp", f"{boot.cpus}", *TAKING_TURNS] * bool(boot.cpus)
        self.guest = Guest(image, icount=boot.icount, boot_args=arguments, devices=devices)
        self.expected_reports: list[str] = []  # patterns of log lines that are no failure
        self.reusable = True
        self._subnet: Subnet | None = None
        self._journals: dict[str, str] = {}
        guards.arm(self.guest)
        self._raise(guards.kernel_reports(self.guest.kernel_log()))

    def begin(self, driver: str) -> None:
        self.guest.take_kernel_log()
        self.expected_reports = []
        self._journals = {}
        self.driver = Driver(self.guest, driver)

    def switch_driver(self, driver: str) -> None:
        """From here on, the scenario loads the other one."""
        self.driver = Driver(self.guest, driver)
        if self._subnet:
            self._subnet.driver = self.driver

    def reboot_with(self, command: str) -> None:
        """Run a command that starts another kernel in the same machine, and wait for that."""
        self.guest.spawn(command)
        self.guest.await_boot()
        self._subnet = None

    def subnet(self, profile: str, card: str | None = None) -> Subnet:
        """Starting OpenSM is slow, so the subnet stays from one scenario to the next."""
        self._subnet = self._subnet or Subnet(self.guest)
        self._subnet.begin(self.driver, profile, card)
        return self._subnet

    def excuse_mlx4_deadlock(self) -> None:
        """Removing a reset ConnectX-3 ends lockdep: see Documentation/contributing/cards.md."""
        assert self._subnet
        self.guest.kill_processes()
        findings = self._unload_clients()
        self._raise(guards.kernel_reports(self.guest.take_kernel_log(), self.expected_reports)
                    + findings)
        self.expected_reports.append("possible circular locking dependency")
        self.reusable = not self.guest.image.kernel.has("PROVE_LOCKING")

    def drop_subnet(self) -> None:
        if self._subnet:
            self._subnet.sm.stop()
            self._subnet.fabric.unload()
            self._subnet = None

    def finish(self, scan_memory: bool = False) -> None:
        """Undo whatever the scenario did. Raises GuardError if it did damage."""
        self.guest.kill_processes()
        findings = self._clear_fabric() if self.guest.exists(ROOT) else self._unload_clients()
        findings += guards.dma_mappings(self.guest)
        if scan_memory:
            self.drop_subnet()
            findings += guards.leaked_memory(self.guest)
        log = self.guest.kernel_log()
        if excused := guards.bugs_of_others(log, self.driver.name):
            self.expected_reports += excused
            self.reusable = False
        self._raise(guards.kernel_reports(log, self.expected_reports) + findings)

    def evidence(self) -> dict[str, str]:
        """What a failed scenario prints, by title."""
        found: dict[str, str] = {}
        # The failure may have left an interface half deleted, or the guest dying.
        with contextlib.suppress(OSError, GuestDied):
            found["kernel log"] = self.guest.kernel_log()
            self._journals |= self.driver.journals()
        return found | self._journals

    def _clear_fabric(self) -> list[str]:
        fabric = Fabric(self.guest)
        fabric.clear_faults()
        findings = self._unload_clients() + guards.live_objects(fabric)
        if self._subnet:
            self._subnet.clear()
        findings += guards.broken_rules(fabric, self.driver.name)
        if not self._subnet:
            fabric.unload()
        return findings

    def _unload_clients(self) -> list[str]:
        if self.driver.loaded:
            self.driver.check_identity()
            self._journals = self.driver.journals()
        clients = [name for name in (*modules.DIRECTORIES, "bonding")
                   if name != "ibfabric" and self.guest.exists(f"/sys/module/{name}")]
        if not clients:
            return []
        result = self.guest.run(f"rmmod {' '.join(reversed(clients))}", check=False)
        return [f"cannot unload: {result.out}"] if result.rc else []

    @staticmethod
    def _raise(findings: list[str]) -> None:
        __tracebackhide__ = True
        if findings:
            raise guards.GuardError("\n".join(findings))
