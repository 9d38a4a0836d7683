# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The cable to a second guest, with the kernel's own IPoIB driver at both ends."""

import pytest

from lab import traffic
from lab.two_guests import MODE

pytestmark = [pytest.mark.driver("stock"), pytest.mark.light]


def test_both_modes_cross_the_cable(near, far):
    near.ping("ff02::1%ib0", "-L")
    traffic.transfer(near, far, far.ip)
    traffic.transfer(far, near, near.ip6)

    for node in near, far:
        node.write(MODE, "connected\n")
    far.ping(near.ip, "-s 60000 -M do")
    traffic.transfer(near, far, far.ip, 4 * traffic.MIB)
    traffic.transfer(far, near, near.ip6, 4 * traffic.MIB)
    for node in near, far:
        counters = node.port.counters()
        assert counters["rc_receives"] and not counters["rc_retransmits"]
        uplink, = node.hca.fabric.records("uplink_counters")
        assert (uplink["dropped"], uplink["malformed"]) == ("0", "0")


def test_each_end_sees_the_other_go_and_return(two_guests, near, far):
    fabric = two_guests.subnet.fabric

    fabric.switch_off()
    far.port.wait_for_state("DOWN")
    fabric.switch_on()
    near.ping(far.ip)

    far.port.cable_out()
    near.guest.wait_for(lambda: fabric.records("uplink_counters")[0]["up"] == "0", "the link to go")
    far.port.cable_in()
    near.ping(far.ip)

    gid = far.port.gid
    two_guests.reboot_far()
    far = two_guests.add_far_node()
    assert far.port.gid == gid
    far.ping(near.ip)


def test_a_flood_is_held_back_and_not_dropped(near, far):
    near.ping(far.ip)
    before = far.port.counters()

    def arrived():
        counters = far.port.counters()
        return sum(counters[name] - before[name] for name in ("rx_packets", "drop_no_buffer"))

    # Three times what the cable's queue holds
    traffic.send(near, far.ip, count=6000, size=2000)
    near.guest.wait_for(lambda: arrived() >= 6000, "every datagram to reach the far port")
