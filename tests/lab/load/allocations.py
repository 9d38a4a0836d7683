# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Makes allocations fail, but only those with the driver on the stack. Needs the debug kernel."""

import weakref

from lab.vm.guest import Guest

KINDS = ("failslab", "fail_page_alloc")
# The kernel reports these for its own allocations on the driver's behalf.
REPORTS = ["vmalloc error", "page allocation failure"]
PLENTY = 1_000_000
SLAB = "/sys/kernel/slab"

# The kernel fails every allocation whose running count is a multiple of "interval",
# and never shows or resets that count.
_counts: weakref.WeakKeyDictionary[Guest, dict[str, int]] = weakref.WeakKeyDictionary()


def _driver_text(guest: Guest) -> tuple[int, int]:
    start = int(guest.read("/sys/module/ib_ipoib/sections/.text"), 16)
    return start, start + guest.image.driver_text_size


def _dma_debug_text(guest: Guest) -> tuple[int, int]:
    """It turns itself off for good if it cannot record a mapping."""
    symbols = (guest.image.kernel.headers / "System.map").read_text().split()
    indexes = [symbols.index(name) for name in ("dma_entry_alloc", "add_dma_entry")]
    return int(symbols[min(indexes) - 2], 16), int(symbols[max(indexes) + 1], 16)


def _choose_caches(guest: Guest) -> None:
    """All but kmemleak's, whose record of an allocation is no second one of the driver's."""
    guest.run(f"for cache in {SLAB}/*; do echo 1 >$cache/failslab; done; "
              f"echo 0 >{SLAB}/kmemleak_object/failslab")


class Allocations:
    """One kind of allocation by the driver that is loaded now. Leaving the block ends failures."""

    def __init__(self, guest: Guest, kind: str) -> None:
        self.guest = guest
        self.kind = kind
        self._allowed = 0
        (start, end), (spared, spared_end) = _driver_text(guest), _dma_debug_text(guest)
        self._set(verbose=0, ignore_gfp_wait="N", require_start=start, require_end=end,
                  reject_start=spared, reject_end=spared_end)
        if kind == "fail_page_alloc":
            self._set(min_order=0, ignore_gfp_highmem="N")
        else:
            _choose_caches(guest)
            self._set(cache_filter="Y")

    def _path(self, name: str) -> str:
        return f"/sys/kernel/debug/{self.kind}/{name.replace('_', '-')}"

    def _set(self, **values: object) -> None:
        for name, value in values.items():
            self.guest.write(self._path(name), f"{value}")

    def fail(self, percent: int, count: int = PLENTY, **settings: int) -> None:
        self._allowed = count
        self._set(probability=0, interval=1, times=count, **{"space": 0, **settings})
        self._set(probability=percent)

    def fail_nth(self, nth: int) -> None:
        """Counting from 1. The caller must see to it that it strikes before the next call."""
        counts = _counts.setdefault(self.guest, dict.fromkeys(KINDS, 0))
        counts[self.kind] += nth
        self._allowed = 1
        self._set(probability=0, interval=counts[self.kind], times=1, space=0)
        self._set(probability=100)
        if counts[self.kind] == 1:
            counts[self.kind] = 0  # an interval of 1 counts nothing

    @property
    def failures(self) -> int:
        """Since the last call of fail() or fail_nth()"""
        return self._allowed - int(self.guest.read(self._path("times")))

    def stop(self) -> None:
        self._set(probability=0)

    def __enter__(self) -> "Allocations":
        return self

    def __exit__(self, *_: object) -> None:
        if self.guest.machine.alive:
            self.stop()
