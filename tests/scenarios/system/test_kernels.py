# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A smoke test on every kernel, and long transfers on Debian's, which are fast enough."""

import pytest

from lab.build import kernels
from lab.load import traffic
from lab.load.traffic import MIB
from lab.net.fabric import PROFILES, Fabric
from lab.net.subnet import connect

# A card behind the IOMMU would use no bounce buffers.
BOUNCED = [pytest.mark.boot_args("swiotlb=force"), pytest.mark.iommu("off")]
QUICK = {("mlx4", "ip", False), ("generic", "ip6", False), ("tavor", "ip", True)}


def transfers():
    for profile in PROFILES:
        for family in ("ip", "ip6"):
            for bounced in (False, True):
                marks = [*BOUNCED] if bounced else []
                if (profile, family, bounced) not in QUICK:
                    marks.append(pytest.mark.exhaustive)
                name = f"{profile}-{family}{'-swiotlb' if bounced else ''}"
                yield pytest.param(profile, family, bounced, marks=marks, id=name)


@pytest.mark.parametrize("release", [
    *(pytest.param(name, marks=pytest.mark.kernel(name)) for name in ("debug", *kernels.DEBIAN)),
    pytest.param(kernels.NEWEST, marks=[pytest.mark.kernel(kernels.NEWEST), pytest.mark.apart,
                                        pytest.mark.exhaustive])])
def test_smoke(rig, a, b, release):
    assert rig.boot.kernel == release or kernels.is_own(rig.boot.kernel)
    assert a.read("/proc/sys/kernel/osrelease") == f"{kernels.get(rig.boot.kernel).release}\n"

    traffic.transfer(a, b, b.ip)
    traffic.transfer(b, a, a.ip6)
    stream = traffic.Stream(a, b, "239.1.2.3", join=True)

    b.port.cable_out()
    b.ib0.wait_for_carrier(False)
    b.port.cable_in()
    b.ib0.wait_until_ready()
    stream.wait_for_more()

    connect(a, b)
    a.ping(b.ip, "-M do -s 65492")
    traffic.transfer(b, a, a.ip6)
    assert a.port.counters()["rc_receives"] and b.port.counters()["rc_receives"]


@pytest.mark.kernel("6.12")
@pytest.mark.parametrize("profile, family, bounced", transfers())
def test_100_mib_arrive_intact(a, b, profile, family, bounced):
    traffic.transfer(a, b, getattr(b, family), 100 * MIB)

    if bounced and profile not in ("rdmavt", "generic"):  # which map nothing
        assert int(a.read("/sys/kernel/debug/swiotlb/io_tlb_used"))


@pytest.mark.exhaustive
@pytest.mark.parametrize("follows", [
    pytest.param(False, marks=pytest.mark.kernel("6.12")),
    pytest.param(True, marks=[pytest.mark.kernel(kernels.NEWEST), pytest.mark.apart])])
def test_on_newer_kernels_an_interface_is_made_in_the_namespace_of_its_hca(rig, guest, follows):
    def has_interface(command=""):
        return "ib0" in guest.run(f"ip {command} -brief link").out

    Fabric(guest).load()
    Fabric(guest).add_hca("roamer")
    rig.driver.load()
    # The mode changes only while there is no other namespace, and those of nodes go slowly.
    guest.wait_for(lambda: not guest.run("rdma system set netns exclusive", check=False).rc,
                   "exclusive namespaces")
    guest.run("ip netns add tenant")
    try:
        guest.run("rdma dev set roamer netns tenant")
        assert (has_interface("-n tenant"), has_interface()) == (follows, not follows)
    finally:
        guest.run("ip netns delete tenant")
        guest.wait_for(lambda: not guest.run("rdma system set netns shared", check=False).rc,
                       "shared namespaces")
    guest.wait_for(has_interface, "the interface to return with its HCA")
