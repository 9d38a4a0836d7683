# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Our driver in one guest, and the stock driver in another."""

import itertools

import pytest

from lab import traffic
from lab.subnet import connect

MODES = ("datagram", "connected")
GROUP = "239.1.2.3"

# Two emulated guests with every checker on would starve each other.
on_debian = pytest.mark.kernel("6.12")


@on_debian
@pytest.mark.parametrize("our_mode, stock_mode", itertools.product(MODES, MODES))
def test_traffic_crosses_to_the_stock_driver_and_back(near, far, our_mode, stock_mode):
    near.ib0.set_mode(our_mode)
    far.ib0.set_mode(stock_mode)

    for sender, receiver, mode in (near, far, our_mode), (far, near, stock_mode):
        sender.ping(receiver.ip, "-s 60000")
        sender.ping(receiver.ip6, "-s 60000")
        for group in GROUP, "ff05::1:3":
            traffic.Stream(sender, receiver, group, join=True).stop()
        traffic.transfer(sender, receiver, receiver.ip, 8 * traffic.MIB)
        traffic.transfer(sender, receiver, receiver.ip6)
        assert bool(receiver.port.counters()["rc_receives"]) == (mode == "connected")


@on_debian
@pytest.mark.exhaustive
def test_a_stock_peer_is_reached_again_after_its_reboot(two_guests, near, far):
    connect(near, far)
    near.ping(far.ip, "-M do -s 60000")

    two_guests.reboot_far()
    far = two_guests.add_far_node()
    connect(far)

    near.ping(far.ip, "-s 60000", timeout=90)
    near.guest.wait_for(lambda: len(near.port.connections()) == len(far.port.connections()) == 2,
                        "one connection each way, and no stale one", 90)
