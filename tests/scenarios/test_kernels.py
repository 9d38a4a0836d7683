# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Debian's own kernels, which are also fast enough for long transfers."""

import pytest

from lab import kernels, traffic
from lab.fabric import PROFILES
from lab.traffic import MIB

BOUNCED = pytest.mark.boot_args("swiotlb=force")
QUICK = {("mlx4", "ip", False), ("generic", "ip6", False), ("tavor", "ip", True)}


def transfers():
    for profile in PROFILES:
        for family in ("ip", "ip6"):
            for bounced in (False, True):
                marks = [BOUNCED] if bounced else []
                if (profile, family, bounced) not in QUICK:
                    marks.append(pytest.mark.exhaustive)
                name = f"{profile}-{family}{'-swiotlb' if bounced else ''}"
                yield pytest.param(profile, family, bounced, marks=marks, id=name)


@pytest.mark.parametrize("release", [
    *(pytest.param(name, marks=pytest.mark.kernel(name)) for name in kernels.DEBIAN),
    pytest.param(kernels.NEWEST, marks=[pytest.mark.kernel(kernels.NEWEST), pytest.mark.apart,
                                        pytest.mark.exhaustive])])
def test_smoke(a, b, release):
    assert a.read("/proc/sys/kernel/osrelease") == f"{kernels.get(release).release}\n"

    traffic.transfer(a, b, b.ip)
    traffic.transfer(b, a, a.ip6)
    stream = traffic.Stream(a, b, "239.1.2.3", join=True)

    b.port.cable_out()
    b.ib0.wait_for_carrier(False)
    b.port.cable_in()
    b.ib0.wait_until_ready()
    stream.wait_for_more()


@pytest.mark.kernel("6.12")
@pytest.mark.parametrize("profile, family, bounced", transfers())
def test_100_mib_arrive_intact(a, b, profile, family, bounced):
    traffic.transfer(a, b, getattr(b, family), 100 * MIB)

    if bounced and profile not in ("rdmavt", "generic"):  # which map nothing
        assert int(a.read("/sys/kernel/debug/swiotlb/io_tlb_used"))
