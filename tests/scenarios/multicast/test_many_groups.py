# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Sending to as many groups as the table holds."""

import pytest

from lab.load import traffic
from lab.net import fabric, wire

GROUP = "239.1.2.3"
MAX_SEND_ONLY_GROUPS = 4096


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.ours_only
@pytest.mark.fault("F6d")
def test_send_only_groups_are_capped_and_the_oldest_make_room(subnet, a, b):
    groups = wire.link_address(fabric.MULTICAST_QPN, wire.mgid("239.2.0.0"))
    known = traffic.Stream(a, b, GROUP, join=True, interval_us=100000)
    subnet.sm.stop()

    traffic.send_frame(a, b"hello", to=groups, type=wire.TIPC, spread=MAX_SEND_ONLY_GROUPS + 50)

    a.guest.wait_for(lambda: wire.mgid("239.2.0.0") not in a.ib0.groups(), "the oldest to go", 5)
    send_only = [mgid for mgid, group in a.ib0.groups().items() if group["send_only"] == "yes"]
    assert MAX_SEND_ONLY_GROUPS * 3 // 4 < len(send_only) <= MAX_SEND_ONLY_GROUPS
    assert a.ib0.counters()["tx_drop_table_full"] >= 50
    assert known.stop() == 0


@pytest.mark.light
@pytest.mark.icount
def test_a_group_in_use_outlasts_a_flood_of_others_just_as_the_sa_falls_silent(a, b):
    groups = wire.link_address(fabric.MULTICAST_QPN, wire.mgid("239.2.0.0"))
    known = traffic.Stream(a, b, GROUP, join=True, interval_us=500000)
    a.guest.sleep(0.1)  # so that every other group has been used more recently

    with a.port.silence_sa():
        traffic.send_frame(a, b"hello", to=groups, type=wire.TIPC, spread=MAX_SEND_ONLY_GROUPS)
        known.wait_for_more(4, timeout=10)

    assert known.stop() == 0


@pytest.mark.icount
@pytest.mark.kernel("6.12")  # The wait must stay below the 2 s for which groups are spared.
@pytest.mark.ours_only
def test_groups_that_the_sa_refuses_make_room_at_once(a, b):
    absent = wire.link_address(fabric.MULTICAST_QPN, wire.mgid("ff02::1:ff01:0"))
    scan = [fabric.Bytes(fabric.MCMEMBER_MGID + 12, b"\xff\x01")]
    listener = traffic.Listener(b, GROUP)

    with a.port.mad_rule("reject", mgmt_class=fabric.CLASS_SA, match=scan,
                         status=fabric.SA_REQUEST_INVALID):
        traffic.send_frame(a, b"hello", to=absent, type=wire.TIPC, spread=MAX_SEND_ONLY_GROUPS)
        a.guest.wait_for(lambda: traffic.send(a, GROUP, listener.port)
                         or listener.report().received, "room for another group", 1.5)


@pytest.mark.light
@pytest.mark.icount
def test_a_neighbour_is_found_at_once_after_a_scan_for_absent_ones(rig, a, b, c):
    c.ping(b.ip6)  # OpenSM routes no group that has one member
    absent = wire.link_address(fabric.MULTICAST_QPN, wire.mgid("ff02::1:ff01:0"))
    # Refused, as they are once the SM is out of MLIDs
    scan = [fabric.Bytes(fabric.MCMEMBER_MGID + 12, b"\xff\x01")]

    with a.port.mad_rule("reject", mgmt_class=fabric.CLASS_SA, match=scan,
                         status=fabric.SA_REQUEST_INVALID):
        traffic.send_frame(a, b"hello", to=absent, type=wire.TIPC, spread=1100)
        a.run(f"ping -nq -c1 -W{0.5 * rig.boot.slowdown} {b.ip6}")


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.exhaustive
def test_a_slow_publisher_joins_each_of_many_groups_once(a):
    def publish():
        traffic.send(a, "239.2.0.1", spread=900)
        a.guest.sleep(5)

    a.guest.wait_for(lambda: publish() or sum(
        group["complete"] == "yes" for group in a.ib0.groups().values()) > 900, "the joins", 120)
    before = a.port.counters()["sa_send_only_joins"]

    for _ in range(3):
        publish()

    assert a.port.counters()["sa_send_only_joins"] == before


def with_joined_crowd(scenario):
    """For scenarios that need thousands of joins, which take minutes with checkers or on a card."""
    for mark in (pytest.mark.icount, pytest.mark.ours_only, pytest.mark.kernel("6.12"),
                 pytest.mark.not_on_card("the table of groups does not depend on the HCA")):
        scenario = mark(scenario)
    return scenario


def join_crowd(subnet, node, size):
    """Joins that many groups, and returns a function that sends to each of them again."""
    first = wire.link_address(fabric.MULTICAST_QPN, wire.mgid("ff02::1:ff01:0"))

    def use():
        traffic.send_frame(node, b"hello", to=first, type=wire.TIPC, spread=size)

    def joined():
        return sum(group["complete"] == group["send_only"] == "yes"
                   for group in node.ib0.groups().values())

    subnet.sm.restart(consolidate_ipv6_snm_req="TRUE")  # or it runs out of MLIDs
    node.ib0.wait_until_ready()
    node.guest.wait_for(lambda: use() or joined() >= size, "the joins", 60)
    return use


def keep_using(guest, use, seconds):
    for _ in range(seconds):
        use()
        guest.sleep(1)


@with_joined_crowd
def test_a_full_table_has_room_soon_after_its_groups_fall_idle(subnet, a, b):
    use = join_crowd(subnet, a, MAX_SEND_ONLY_GROUPS)
    listener = traffic.Listener(b, GROUP)
    a.port.slow_joins()
    keep_using(a.guest, use, 6)

    traffic.send(a, GROUP, listener.port)
    a.guest.sleep(0.5)
    assert not listener.report().received, "a group in use has given up its place"

    a.guest.sleep(1)  # The crowd has now been idle for 2.5 s.
    traffic.send(a, GROUP, listener.port)
    a.guest.wait_for(lambda: listener.report().received, "room for another group", 2)


@with_joined_crowd
@pytest.mark.parametrize("size", [MAX_SEND_ONLY_GROUPS - 50, MAX_SEND_ONLY_GROUPS],
                         ids=["crowded", "full"])
def test_a_group_without_room_is_joined_soon_after_the_sa_returns(subnet, a, b, size):
    use = join_crowd(subnet, a, size)
    listener = traffic.Listener(b, GROUP)

    def arrives():
        traffic.send(a, GROUP, listener.port)
        a.guest.sleep(0.3)
        return listener.report().received

    with a.port.silence_sa() as silence:
        keep_using(a.guest, use, 3)
        a.guest.sleep(40)
        before = silence.hits
        a.guest.sleep(30)
        probes = silence.hits
        assert probes - before <= 3, "the probes are frequent, although no packet wants room"
        a.guest.wait_for(lambda: arrives() or silence.hits > probes, "a request to be lost")
        assert not arrives()

    a.guest.wait_for(arrives, "the group to work", 5)


@with_joined_crowd
def test_a_refused_detach_backs_off_in_a_crowded_table(subnet, a):
    use = join_crowd(subnet, a, MAX_SEND_ONLY_GROUPS - 50)
    listener = traffic.Listener(a, GROUP)
    a.guest.wait_for(lambda: use() or wire.mgid(GROUP) in a.ib0.attached(), "the attach")
    a.hca.fail_verb("detach_mcast", fabric.FOREVER)

    listener.close()
    keep_using(a.guest, use, 5)

    subnet.fabric.clear_faults()
    assert 1 <= a.ib0.counters()["verb_failures"] <= 12
