# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Traffic returns unaided after each thing that a subnet does to its ports."""

import pytest

from lab.load import traffic
from lab.net.fabric import Event

GROUP = "239.1.2.3"
UNUSED_LID = 0x300


def pull_cable(subnet, node):
    node.port.cable_out()
    node.ib0.wait_for_carrier(False)
    subnet.sm.sweep()  # the SM forgets the port's memberships
    node.port.cable_in()


def reboot_switch(subnet, node):
    subnet.fabric.switch_off()
    node.ib0.wait_for_carrier(False)
    subnet.fabric.switch_on()


def restart_sm(subnet, node):
    subnet.sm.restart()


def change_lid(subnet, node):
    subnet.sm.move(node.port, UNUSED_LID)


def assert_recovered(subnet, a, b, streams):
    __tracebackhide__ = True
    a.ib0.wait_until_ready()
    a.guest.wait_for(lambda: a.ib0.wanted() <= subnet.sm.memberships(a.port).keys(),
                     "the SA to list every group again")
    for stream in streams:
        stream.wait_for_more()
    # A node that is deaf to broadcast passes everything above.
    b.run("ip neigh flush dev ib0")
    b.ping(a.ip)


@pytest.mark.light(but=["change_lid"])
@pytest.mark.parametrize("event", [
    pull_cable, reboot_switch, restart_sm,
    pytest.param(change_lid, marks=pytest.mark.stock_falls_short("keeps a peer's old LID")),
])
def test_traffic_returns_after(subnet, a, b, event):
    streams = [traffic.Stream(a, b, b.ip6), traffic.Stream(b, a, GROUP, join=True)]
    address = a.ib0.address

    event(subnet, a)

    assert_recovered(subnet, a, b, streams)
    assert a.ib0.address == address


@pytest.mark.light
@pytest.mark.parametrize("moves", [3, pytest.param(20, marks=pytest.mark.exhaustive)])
def test_moving_one_port_keeps_the_newest_memberships_of_the_others(subnet, a, b, moves):
    """Nothing would tell them to join again, so every LID change scenario relies on this."""
    for number in range(1, moves + 1):
        traffic.Listener(a, f"239.9.0.{number}")
        a.ib0.wait_until_ready()

        subnet.sm.move(b.port, UNUSED_LID + number)

        assert a.ib0.wanted() <= subnet.sm.memberships(a.port).keys()


@pytest.mark.light
@pytest.mark.stock_falls_short("keeps a peer's old LID")
@pytest.mark.fault("F4c")
def test_a_peer_that_announces_its_new_lid_is_reached_there(subnet, a, b):
    stream = traffic.Stream(a, b, b.ip)
    losses = a.ib0.carrier_losses

    change_lid(subnet, b)

    a.guest.wait_for(lambda: a.ib0.paths().get(b.port.gid, {}).get("DLID") == f"{UNUSED_LID:#06x}",
                     "the path to lead to the new LID")
    stream.wait_for_more()
    assert a.ib0.carrier_losses == losses


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.stock_falls_short("keeps a peer's old LID")
@pytest.mark.fault("F4c")
def test_a_peer_whose_new_lid_went_unheard_is_found_again(subnet, a, b):
    stream = traffic.Stream(a, b, b.ip, interval_us=200000)

    a.port.silence()
    change_lid(subnet, b)
    b.ib0.wait_until_ready()
    a.guest.watch(lambda: a.ib0.carrier, "a has carrier while b announces itself", 5)
    a.port.silence(False)

    stream.wait_for_more(timeout=90)


@pytest.mark.icount
@pytest.mark.stock_falls_short("stops sending until the SA has answered")
@pytest.mark.fault("F4b")
def test_reregistration_with_a_silent_sa_loses_nothing(subnet, a, b):
    streams = [traffic.Stream(a, b, to, join=to == GROUP, interval_us=100000)
               for to in (b.ip, b.ip6, GROUP)]

    with subnet.fabric.silence_sa() as silence:
        for node in (a, b):
            node.port.raise_event(Event.CLIENT_REREGISTER)
        a.guest.watch(lambda: a.ib0.carrier and b.ib0.carrier, "both have carrier", 20)
        assert silence.hits

    joins = a.port.counters()["sa_joins"]
    a.guest.wait_for(lambda: a.port.counters()["sa_joins"] > joins, "a to ask again")
    assert_recovered(subnet, a, b, streams)
    assert [stream.stop() for stream in streams] == [0, 0, 0]


@pytest.mark.light
@pytest.mark.stock_falls_short("drops its paths and groups")
def test_events_that_change_nothing_lose_nothing(a, b):
    a.ping(b.ip)
    streams = [traffic.Stream(a, b, b.ip), traffic.Stream(b, a, GROUP, join=True)]
    losses = a.ib0.carrier_losses

    for event in (Event.PKEY_CHANGE, Event.SM_CHANGE, Event.GID_CHANGE, Event.CLIENT_REREGISTER):
        a.port.raise_event(event)
        streams[0].wait_for_more()

    assert [stream.stop() for stream in streams] == [0, 0]
    assert a.ib0.carrier_losses == losses


@pytest.mark.fault("F4a")
@pytest.mark.light
@pytest.mark.icount
def test_an_sm_handover_loses_no_unicast(subnet, a, b):
    streams = [traffic.Stream(a, b, b.ip), traffic.Stream(b, a, a.ip6)]
    group = traffic.Stream(a, b, GROUP, join=True)

    with subnet.standby_sm() as standby:
        subnet.sm.stop()

        standby.wait_for_mastery()
        a.guest.wait_for(lambda: b.ib0.wanted() <= standby.memberships(b.port).keys(),
                         "the new SM to learn every group")
        group.wait_for_more()
        assert [stream.stop() for stream in streams] == [0, 0]
