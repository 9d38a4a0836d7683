# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The checks that every scenario must survive. Each returns its findings, one string apiece."""

import contextlib
import re
from collections import Counter
from typing import Iterable

from .net.fabric import Fabric
from .vm.guest import Guest, Timeout

DMA_DEBUG = "/sys/kernel/debug/dma-api"
KMEMLEAK = "/sys/kernel/debug/kmemleak"
KMEMLEAK_MIN_AGE = 5.1  # seconds: it never reports a younger object
RELEASE_SECONDS = 5  # for what is freed after a grace period

# The first line of each kind of report, and for any other kind its stack trace
REPORT = re.compile(
    r"WARNING:|BUG:|UBSAN:|Oops|Call Trace:|INFO: (task|rcu|trying)|NETDEV WATCHDOG|hw csum failure"
    r"|vmalloc error|page allocation failure|DMAR: \[DMA"
    r"|DMA-API: (?!preallocated|debugging enabled|dma_debug_entry pool)|swiotlb buffer is full"
    r"|unregister_netdevice: waiting|stalled pool shutdown|[Kk]ernel memory leak detector disabled")


class GuardError(AssertionError):
    """A scenario left damage behind, whatever its own assertions said."""


def arm(guest: Guest) -> None:
    if guest.exists(DMA_DEBUG):
        guest.write(f"{DMA_DEBUG}/all_errors", "1")
    if guest.exists(KMEMLEAK):
        guest.write(KMEMLEAK, "scan=off")


def kernel_reports(log: str, expected: Iterable[str] = ()) -> list[str]:
    """The stack trace of an expected report is expected too."""
    findings, excused = [], False
    for line in filter(REPORT.search, log.splitlines()):
        own_trace = excused and "Call Trace:" in line
        excused = any(re.search(pattern, line) for pattern in expected)
        if not excused and not own_trace:
            findings.append(f"the kernel reported: {line}")
    return findings


def bugs_of_others(log: str, driver: str) -> list[str]:
    """Patterns of known reports in the log. The check that made one makes no more afterwards."""
    known = []
    # The stock driver takes a lock that is not ready if a port's event comes while it is starting.
    if driver == "stock" and re.search(r"non-static key(.*\n){1,9}.*Workqueue: ipoib_flush ", log):
        known.append("trying to register non-static key")
    # Its QPs for sending have no receive ring, and mthca reads the entry before that ring's first.
    if driver == "stock" and re.search(r"out-of-bounds in get_recv_wqe.*ib_mthca", log):
        known.append("BUG: KASAN: slab-out-of-bounds in get_recv_wqe")
    # mthca removes a failed card, and so its interfaces, on a workqueue for memory reclaim.
    if re.search(r"WQ_MEM_RECLAIM mthca_catas:.* events_highpri:flush_backlog", log):
        known.append("WARNING: .* check_flush_dependency")
    return known


def broken_rules(fabric: Fabric, driver: str) -> list[str]:
    violations = fabric.violations()
    # If its last datagram was an LSO request, the stock driver posts the same on its connections.
    if driver == "stock" and violations.keys() == {"lso_on_connection"}:
        fabric.clear_violations()
        return []
    return [f"broken verbs rule: {rule} ({count} times)" for rule, count in violations.items()]


def live_objects(fabric: Fabric) -> list[str]:
    """For when every client of the HCAs has been unloaded."""
    return [f"left after unload: {count} {kind}" for kind, count in fabric.objects().items()]


def mapped(guest: Guest) -> int:
    """How many DMA mappings there are on the debug kernel."""
    total, free = (int(guest.read(f"{DMA_DEBUG}/{file}"))
                   for file in ("nr_total_entries", "num_free_entries"))
    return total - free


def mapped_buffers(guest: Guest) -> Counter[str]:
    """Counts by length. Coherent memory and page lists are left out: a provider pools them."""
    return Counter(re.findall(r" single idx .* (L=\w+)", guest.read(f"{DMA_DEBUG}/dump")))


def dma_mappings(guest: Guest) -> list[str]:
    """For when no HCA with real DMA is left. Only the debug kernel can tell."""
    if not guest.exists(DMA_DEBUG):
        return []
    if guest.read(f"{DMA_DEBUG}/disabled").strip() != "N":
        return ["DMA-API debugging has turned itself off"]
    with contextlib.suppress(Timeout):
        guest.wait_for(lambda: not mapped(guest), "DMA mappings to go", RELEASE_SECONDS)
    return [f"left after unload: {count} DMA mappings"] if (count := mapped(guest)) else []


def leaked_memory(guest: Guest) -> list[str]:
    """Takes many seconds. Only the debug kernel can tell."""
    if not guest.exists(KMEMLEAK):
        return []
    # An object is reported once two scans have found it unreferenced and unchanged.
    old_enough = guest.now() + KMEMLEAK_MIN_AGE
    guest.write(KMEMLEAK, "scan")
    guest.sleep(old_enough - guest.now())
    guest.write(KMEMLEAK, "scan")
    if not (report := guest.read(KMEMLEAK)):
        return []
    guest.write(KMEMLEAK, "clear")
    return [f"kmemleak found memory leaked since its last scan:\n{report[:8000]}"]
