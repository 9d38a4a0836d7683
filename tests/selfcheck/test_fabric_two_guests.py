# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The cable to a second guest, with the kernel's own IPoIB driver at both ends."""

import signal

import pytest

from lab.load import traffic

# Two emulated guests with every checker on starve each other until the cable discards packets.
pytestmark = [pytest.mark.driver("stock"), pytest.mark.kernel("6.12")]


def test_both_modes_cross_the_cable(near, far):
    near.ping("ff02::1%ib0", "-L")
    traffic.transfer(near, far, far.ip)
    traffic.transfer(far, near, near.ip6)

    for node in near, far:
        node.ib0.set_mode("connected")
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


def test_a_blocked_cable_holds_its_senders_back_for_a_time(two_guests, near, far):
    guest, fabric = near.guest, near.hca.fabric
    two_guests.near.expected_reports += ["NETDEV WATCHDOG", "dev_watchdog", "Call Trace"]
    near.ping(far.ip)

    two_guests.relays[0].signal(signal.SIGSTOP)
    started, before = guest.now(), near.port.counters()["tx_bytes"]
    flood = near.spawn(f"exec traffic udp-send to={far.ip} port=9 size=2000 interval_us=100")
    guest.wait_for(lambda: near.port.counters()["tx_bytes"] > before + 400_000,
                   "more to be sent than the cable takes without waiting")
    assert guest.now() - started >= 2
    guest.wait_for(lambda: int(fabric.records("uplink_counters")[0]["dropped"]), "a drop", 120)
    flood.stop()

    two_guests.relays[0].signal(signal.SIGCONT)
    near.ping(far.ip)
