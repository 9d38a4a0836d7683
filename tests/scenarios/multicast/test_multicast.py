# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Joining, leaving and sending to multicast groups."""

from ipaddress import IPv6Address, ip_address

import pytest

from lab.load import traffic
from lab.net import fabric, wire
from lab.net.opensm import FULL_MEMBER, SEND_ONLY_FULL_MEMBER

GROUP, OTHER, THIRD = "239.1.2.3", "239.1.2.4", "239.1.2.5"


def join_state(subnet, node, group):
    return subnet.sm.memberships(node.port).get(wire.mgid(group))


def wait_for_attach(node, group, timeout=30):
    __tracebackhide__ = True
    node.guest.wait_for(lambda: wire.mgid(group) in node.ib0.attached(), f"{group}", timeout)


def join(node, group):
    listener = traffic.Listener(node, group)
    wait_for_attach(node, group)
    return listener


@pytest.mark.light
@pytest.mark.parametrize("group, mgid", [
    ("239.129.2.3", "ff12:401b:ffff::f81:203"),
    ("ff05:1:2:3:4:5:6:7", "ff12:601b:ffff:3:4:5:6:7"),
], ids=["ipv4", "ipv6"])
def test_a_group_is_joined_under_its_mgid_and_left_again(subnet, a, b, group, mgid):
    mgid = IPv6Address(mgid)

    stream = traffic.Stream(a, b, group, join=True)
    assert subnet.sm.memberships(b.port)[mgid] == FULL_MEMBER
    assert mgid in b.ib0.attached()
    stream.wait_for_more()
    assert stream.stop() == 0

    b.guest.wait_for(lambda: mgid not in b.ib0.attached(), "the detach")
    b.guest.wait_for(lambda: mgid not in subnet.sm.memberships(b.port), "the leave")


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.stock_falls_short("joins one group at a time")
def test_joins_run_in_parallel(a):
    groups = {wire.mgid(str(ip_address(GROUP) + index)) for index in range(20)}

    with a.port.delay_sa(1000):
        traffic.Listener(a, GROUP, spread=len(groups))
        a.guest.wait_for(lambda: groups <= a.ib0.attached(), "20 joins of a second each", 5)


@pytest.mark.light
@pytest.mark.icount
def test_a_sender_joins_send_only_and_its_first_datagrams_wait(subnet, a, b):
    listener = join(b, GROUP)

    with a.port.slow_joins():
        traffic.send(a, GROUP, listener.port, count=20)
        listener.expect(20)

    assert join_state(subnet, a, GROUP) == SEND_ONLY_FULL_MEMBER
    assert wire.mgid(GROUP) not in a.ib0.attached()
    record = a.ib0.groups()[wire.mgid(GROUP)]
    assert (record["complete"], record["send_only"], record["queuelen"]) == ("yes", "yes", "0")


def test_a_sender_that_starts_to_listen_becomes_a_full_member(subnet, a, b):
    outward = traffic.Stream(a, b, GROUP, join=True)

    traffic.Stream(b, a, GROUP, join=True)

    assert join_state(subnet, a, GROUP) & FULL_MEMBER
    assert a.ib0.groups()[wire.mgid(GROUP)]["send_only"] == "no"
    outward.wait_for_more()


@pytest.mark.icount
def test_a_send_only_group_is_left_after_60_to_90_idle_seconds(subnet, a, b):
    busy = traffic.Stream(a, b, OTHER, join=True, interval_us=1000000)
    traffic.send(a, GROUP)

    a.guest.watch(lambda: wire.mgid(GROUP) in a.ib0.groups(), "the idle group is kept", 59)
    a.guest.wait_for(lambda: wire.mgid(GROUP) not in a.ib0.groups(), "it to be dropped", 33)

    a.guest.wait_for(lambda: not join_state(subnet, a, GROUP), "the SA to see the leave")
    assert join_state(subnet, a, OTHER) == SEND_ONLY_FULL_MEMBER
    assert busy.stop() == 0


@pytest.mark.icount
@pytest.mark.stock_falls_short("has no fallback")
@pytest.mark.fault("F2d")
@pytest.mark.light
def test_a_sender_joins_in_full_if_the_sa_refuses_send_only(subnet, a, b):
    listener = join(b, GROUP)

    with a.port.refuse_joins(join_state=SEND_ONLY_FULL_MEMBER) as refusal, a.port.slow_joins():
        traffic.send(a, GROUP, listener.port, count=5)
        listener.expect(5)
        assert refusal.hits

    assert join_state(subnet, a, GROUP) == FULL_MEMBER
    assert wire.mgid(GROUP) not in a.ib0.attached()


@pytest.mark.icount
@pytest.mark.stock_falls_short("has no fallback")
@pytest.mark.light
def test_a_sender_seldom_tries_a_full_join_that_is_refused_too(subnet, a, b):
    listener, mgid = join(b, GROUP), wire.mgid(GROUP)

    with a.port.refuse_joins(mgid=mgid, join_state=SEND_ONLY_FULL_MEMBER) as send_only:
        with a.port.refuse_joins(mgid=mgid, join_state=FULL_MEMBER) as full:
            traffic.Tool(a, "udp-send", to=GROUP, port=listener.port, interval_us=1000000)
            a.guest.wait_for(lambda: send_only.hits >= 9, "nine refusals", 120)
            assert 2 <= full.hits <= 4

        a.guest.wait_for(lambda: listener.report().received, "the next full join", 70)


@pytest.mark.light
@pytest.mark.parametrize("profile", ["tavor", "mlx4"], ids=["looped_back", "blocked"])
def test_a_node_does_not_receive_its_own_multicast(subnet, a, b):
    join(a, GROUP)
    join(b, GROUP)
    subnet.sm.sweep()  # programs the switch
    at_a, at_b = (traffic.Capture(node, wire.TIPC) for node in (a, b))
    group = wire.link_address(fabric.MULTICAST_QPN, wire.mgid(GROUP))

    traffic.send_frame(a, b"from a", to=group, type=wire.TIPC)
    at_b.wait_for(1)
    traffic.send_frame(b, b"from b", to=group, type=wire.TIPC)

    assert [data[-6:] for _, data in at_a.wait_for(1)] == [b"from b"]


@pytest.mark.light
def test_multicast_that_only_resembles_our_own_is_received(a):
    capture = traffic.Capture(a, wire.TIPC)
    own = {"slid": a.port.lid, "source_qpn": a.ib0.qpn, "sgid": a.port.gid}
    differences = [
        {},
        {"slid": 0x777, "sgid": "fe80::777"},  # another host
        {"source_qpn": 0x777},  # another interface on this port
        {"sgid": "fe80::777"},  # a host on another subnet
    ]

    for number, difference in enumerate(differences):
        a.port.inject(a.ib0.qpn, wire.frame(wire.TIPC, bytes([number])),
                      dgid=a.ib0.broadcast_mgid, **own | difference)

    assert [data[-1] for _, data in capture.wait_for(3)] == [1, 2, 3]


@pytest.mark.light
def test_a_change_to_the_list_disturbs_no_other_group(a, b):
    stream = traffic.Stream(a, b, GROUP, join=True)
    before = b.hca.counters()

    with b.port.refuse_joins(mgid=wire.mgid(GROUP)) as rejoins:
        for group in (OTHER, THIRD):
            listener = traffic.Listener(b, group)
            b.ib0.wait_until_ready()
            listener.close()
            b.ib0.wait_until_ready()
        assert rejoins.hits == 0

    after = b.hca.counters()
    assert [after[name] - before[name] for name in ("attaches", "detaches")] == [2, 2]
    assert stream.stop() == 0


@pytest.mark.light
@pytest.mark.icount
def test_a_refused_group_backs_off_delays_no_other_and_is_joined_in_the_end(a):
    with a.port.refuse_joins(mgid=wire.mgid(GROUP)) as refusal:
        traffic.Listener(a, GROUP)
        a.guest.wait_for(lambda: refusal.hits, "the refusal")
        traffic.Listener(a, OTHER)
        wait_for_attach(a, OTHER, timeout=1)

        a.guest.watch(lambda: a.ib0.carrier, "carrier stays", 30)
        assert 2 <= refusal.hits <= 20

    wait_for_attach(a, GROUP)
    complaints = [line for line in a.guest.kernel_log().splitlines() if "f01:0203" in line
                  or "f01:203" in line]
    assert complaints, "the log does not name the group"


@pytest.mark.icount
@pytest.mark.ours_only
@pytest.mark.parametrize("refusals", [0, 3], ids=["detached_first", "detach_refused"])
@pytest.mark.plain_verbs
def test_groups_are_heard_after_a_qp_reset_without_the_sa(subnet, a, b, refusals):
    """A reset leaves the fabric's attachments deaf, since no provider promises otherwise."""
    stream = traffic.Stream(b, a, GROUP, join=True, interval_us=100000)
    subnet.fabric.silence_sa()
    a.hca.fail_verb("detach_mcast", refusals)

    a.hca.raise_qp_event(a.ib0.qpn)

    a.guest.wait_for(lambda: a.ib0.counters()["qp_resets"], "the reset")
    assert refusals or not any(group.deaf for group in a.hca.groups())
    a.ib0.wait_until_ready()
    stream.wait_for_more()
    assert a.ib0.carrier_losses == b.ib0.carrier_losses
