# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""On the kernel's real rdmavt, no datagram is lost or written to a buffer that was let go."""

import pytest

pytestmark = [pytest.mark.modules("rvtstub"), pytest.mark.icount]

RING = 256


class Stub:
    """tests/rvtstub and its interface, which is up."""

    def __init__(self, rig):
        self.guest = rig.guest
        self.guest.run("modprobe rvtstub")
        rig.driver.load(recv_queue_size=RING)
        self.up()

    def set(self, name, value=1):
        self.guest.write(f"/sys/module/rvtstub/parameters/{name}", str(value))

    def get(self, name):
        return int(self.guest.read(f"/sys/module/rvtstub/parameters/{name}"))

    def up(self):
        self.guest.run("ip link set ib0 up")
        self.wait_for_buffers()

    def wait_for_buffers(self, count=RING // 2):
        self.guest.wait_for(lambda: self.get("receive") >= count, f"{count} receive buffers")

    def received(self):
        return int(self.guest.read("/sys/class/net/ib0/statistics/rx_packets"))

    def deliver(self, bursts=8, size=50):
        for _ in range(bursts):
            goal = self.received() + size
            self.set("receive", size)
            self.guest.wait_for(lambda: self.received() >= goal, "every datagram", 2)


@pytest.fixture
def stub(rig, guest):
    stub = Stub(rig)
    stub.deliver(1)
    return stub


def test_every_datagram_arrives_after_a_port_flap_on_rdmavt(guest, stub):
    address = guest.read("/sys/class/net/ib0/address")

    stub.set("cable", 0)
    guest.wait_for_value(lambda: guest.read("/sys/class/net/ib0/carrier"), "0\n", 1)
    guest.watch(lambda: guest.read("/sys/class/net/ib0/carrier") == "0\n", "no carrier", 1)
    stub.set("cable", 1)

    stub.wait_for_buffers()
    stub.deliver()
    assert guest.read("/sys/class/net/ib0/address") == address


@pytest.mark.parametrize("eager", [
    0, pytest.param(1, marks=pytest.mark.ours_only)], ids=["quiet", "busy"])
def test_rdmavt_overwrites_no_freed_page_after_down_and_up(guest, stub, eager):
    address = guest.read("/sys/class/net/ib0/address")
    guest.run("ip link set ib0 down")
    stub.set("canaries")
    stub.set("eager", eager)

    stub.up()

    stub.set("receive", RING // 2)
    assert stub.get("canaries") == 0
    stub.wait_for_buffers(RING * 3 // 4)
    stub.deliver()
    assert guest.read("/sys/class/net/ib0/address") == address


@pytest.mark.ours_only
def test_a_burst_does_not_run_past_a_ring_that_has_shrunk_on_rdmavt(guest, stub):
    guest.run("ip link set ib0 down")
    stub.set("canaries")
    guest.run("ethtool -G ib0 rx 32")
    guest.run("ip link set ib0 up")
    stub.wait_for_buffers(32)

    stub.set("receive", RING)

    assert stub.get("canaries") == 0
    stub.wait_for_buffers(32)
    stub.deliver(size=16)
