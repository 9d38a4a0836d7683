# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Switches forward without an SM, so what worked keeps working, and the SA is not swamped."""

import pytest

from lab.load import traffic
from lab.net import fabric, wire
from lab.net.fabric import Event
from lab.net.subnet import connect

pytestmark = [pytest.mark.icount, pytest.mark.light]

GROUP, GROUP6 = "239.1.2.3", "ff05::1:3"
IGMP_ROUTERS = "224.0.0.22"
MADS_PER_JOIN = 11
BUSY = 0x0001
CLASS_PORT_INFO = 0x0001
LONG_PING = "-M do -s 9000"


def ping_once(node, address, options=""):
    __tracebackhide__ = True
    node.run(f"ping -nq -c1 -w4 {options} {address}")


def logged(node, text):
    return [line for line in node.guest.kernel_log().splitlines() if "ib0: " in line
            and text in line]


def kill(subnet):
    subnet.sm.stop()


def silence(subnet):
    subnet.fabric.silence_sa()


def overload(subnet):
    subnet.fabric.mad_rule("reject", mgmt_class=fabric.CLASS_SA, status=BUSY)


@pytest.mark.parametrize("mode", ["datagram", "connected"])
def test_a_known_peer_answers_after_two_idle_minutes(subnet, a, b, mode):
    for node in a, b:
        node.ib0.set_mode(mode)
    for address in b.ip, b.ip6:
        a.ping(address)

    subnet.sm.stop()
    a.guest.sleep(120)

    for address in b.ip, b.ip6:
        ping_once(a, address, LONG_PING if mode == "connected" else "")


@pytest.mark.stock_falls_short("cannot join the groups again that it has left")
@pytest.mark.parametrize("idle_first", [False, True], ids=["sm_stops_first", "groups_left_first"])
def test_known_groups_serve_after_two_idle_minutes(subnet, a, b, idle_first):
    a.ping(b.ip6)
    # OpenSM routes no group that has one member.
    c, = subnet.add_nodes("c")
    c.run("ip address add 2001:db8:1::2/128 dev ib0")
    traffic.Listener(c, GROUP)
    stream = traffic.Stream(a, b, GROUP, join=True)
    stream.abandon()

    if idle_first:
        a.guest.wait_for(lambda: not any(group["send_only"] == "yes"
                                         for group in a.ib0.groups().values()), "the leaves", 100)
    subnet.sm.stop()
    a.guest.sleep(120)

    a.run("ip neigh flush dev ib0")
    ping_once(a, b.ip6)
    listener = traffic.Listener(b)
    traffic.send(a, GROUP, listener.port, count=3)
    listener.expect(3, timeout=4)


def test_a_group_rejoined_for_a_new_sm_outlasts_it(subnet, a, b):
    """A last record would not do here, since OpenSM routes no group that has one member."""
    a.ping(b.ip6)
    subnet.sm.restart()
    a.guest.sleep(120)
    subnet.sm.stop()

    a.run("ip neigh flush dev ib0")
    ping_once(a, b.ip6)


def test_a_rejoined_group_is_left_as_usual_after_its_next_use(subnet, a, b):
    traffic.send(a, GROUP)
    a.guest.wait_for(lambda: subnet.sm.group(wire.mgid(GROUP)), "the join")
    subnet.sm.restart()
    a.guest.wait_for(lambda: subnet.sm.group(wire.mgid(GROUP)), "the rejoin")

    traffic.send(a, GROUP)

    a.guest.wait_for(lambda: not subnet.sm.group(wire.mgid(GROUP)), "the leave", 100)


def test_a_group_that_returns_with_another_mlid_loses_nothing(subnet, a, b):
    """Its last record must not be used while the SA can give a new one."""
    first = traffic.Stream(a, b, GROUP, join=True)
    mlid = subnet.sm.group(wire.mgid(GROUP))["mlid"]
    first.stop()
    a.guest.wait_for(lambda: not subnet.sm.group(wire.mgid(GROUP)), "the group to end", 100)
    traffic.Listener(b, "239.2.0.1", spread=8)
    b.ib0.wait_until_ready()
    listener = traffic.Listener(b, GROUP)
    b.ib0.wait_until_ready()
    assert subnet.sm.group(wire.mgid(GROUP))["mlid"] != mlid

    # OpenSM answers a join before it programs the switch.
    with a.port.delay_sa(200, attribute=fabric.ATTR_MCMEMBER_RECORD):
        traffic.send(a, GROUP, listener.port, count=3)
        listener.expect(3)


@pytest.mark.parametrize("mode", ["datagram", "connected"])
def test_a_peer_that_was_silent_is_back_at_once(subnet, a, b, mode):
    a.ib0.set_mode(mode)
    a.ping(b.ip)
    stream = traffic.Stream(a, b, b.ip, interval_us=200000)
    subnet.sm.stop()

    b.port.silence()
    a.guest.sleep(45)
    b.port.silence(False)

    stream.wait_for_more(1, timeout=8 if mode == "connected" else 2)


@pytest.mark.stock_falls_short("drops its paths and groups, and cannot get them back")
@pytest.mark.parametrize("outage", [kill, silence, overload])
def test_a_rejoin_that_cannot_succeed_loses_nothing(subnet, a, b, outage):
    a.ping(b.ip)
    streams = [traffic.Stream(a, b, to, join=to != b.ip, interval_us=1000000)
               for to in (b.ip, GROUP, GROUP6)]
    losses = a.ib0.carrier_losses

    outage(subnet)
    for node in a, b:
        node.port.raise_event(Event.CLIENT_REREGISTER)
    a.guest.sleep(130)

    a.run("ip neigh flush dev ib0")
    ping_once(a, b.ip)
    assert [stream.stop() for stream in streams] == [0, 0, 0]
    assert a.ib0.carrier_losses == losses


@pytest.mark.parametrize("status", [BUSY, fabric.SA_REQUEST_INVALID], ids=["busy", "invalid"])
def test_the_carrier_and_known_peers_outlast_rejoins_that_are_answered(subnet, a, b, status):
    a.ping(b.ip)
    losses = a.ib0.carrier_losses

    with a.port.refuse_joins(status=status) as refusal:
        a.port.raise_event(Event.CLIENT_REREGISTER)
        a.guest.wait_for(lambda: refusal.hits >= 3, "the rejoin to be repeated")
        ping_once(a, b.ip)

    a.ib0.wait_until_ready()
    assert a.ib0.carrier_losses == losses
    assert not logged(a, "ipoib flag")


@pytest.mark.ours_only
def test_a_busy_sa_is_not_hurried_for_a_new_peer_or_a_new_link(subnet, a, b):
    def requests(kind, action, seconds):
        before = a.port.counters()[f"sa_{kind}"]
        action()
        a.guest.sleep(seconds)
        return a.port.counters()[f"sa_{kind}"] - before

    def replug():
        a.port.cable_out()
        a.port.cable_in()
        a.port.wait_for_state()

    a.pin_neighbour(b)
    overload(subnet)

    assert 3 <= requests("path_queries", lambda: traffic.Tool(
        a, "udp-send", to=b.ip, port=9, count=200, interval_us=100000), 20) <= 12
    assert 1 <= requests("other", replug, 0.3) <= 3


@pytest.mark.ours_only
@pytest.mark.parametrize("fault", [
    lambda node: node.run("ethtool -G ib0 rx 1024"),
    lambda node: node.hca.fail_cq(node.ib0.verbs_qp.recv_cq),
], ids=["larger_rings", "a_cq_error"])
@pytest.mark.plain_verbs
def test_a_new_qp_needs_no_sm(subnet, a, b, fault):
    connect(a, b)
    streams = [traffic.Stream(a, b, b.ip, size=9000), traffic.Stream(b, a, a.ip),
               traffic.Stream(b, a, GROUP, join=True)]
    qpn, losses = a.ib0.qpn, a.ib0.carrier_losses
    subnet.sm.stop()

    fault(a)

    a.guest.wait_for(lambda: a.ib0.qpn != qpn, "a new QP")
    for stream in streams:
        stream.wait_for_more(timeout=3)
    assert a.ib0.carrier_losses == losses


@pytest.mark.stock_falls_short("names an errno, or nothing")
@pytest.mark.parametrize("outage, words", [
    (kill, "no subnet manager runs there"), (silence, "the SA does not answer;"),
    (overload, "the SA is busy"),
], ids=["kill", "silence", "overload"])
def test_the_log_blames_the_sm_once_and_nobody_else(subnet, a, b, outage, words):
    a.pin_neighbour(b)
    outage(subnet)
    a.guest.take_kernel_log()

    traffic.Listener(a, GROUP)
    traffic.send(a, f"{b.ip},239.1.2.4", count=20, interval_us=1000000)

    line, = logged(a, "")
    assert words in line
    assert words in a.ib0.status()["sa"]

    subnet.fabric.clear_faults()
    if outage is kill:
        subnet.sm.start()
    a.guest.wait_for(lambda: wire.mgid(GROUP) in a.ib0.attached(), "the join", 17)
    a.guest.wait_for(lambda: len(logged(a, "the SA answers again")) == 1, "the news", 5)


@pytest.mark.parametrize("what", [{}, {"attribute": fabric.ATTR_MCMEMBER_RECORD}],
                         ids=["all_requests", "joins_alone"])
@pytest.mark.parametrize("under_way", [0, 1], ids=["at_rest", "during_a_join"])
def test_a_silent_sa_gets_no_more_joins_than_from_the_stock_driver(subnet, a, what, under_way):
    """That sends 22 and 55, and a quarter more is allowed. Probes count against 60 s too.

    A join that is under way comes on top, because ib_core repeats it to the end. Our rejoin
    does not wait for it, so the first 10 s can see 33 requests where the stock driver sends 25.
    """
    traffic.Listener(a, GROUP, spread=20)
    a.ib0.wait_until_ready()
    # The stack reports the new groups a moment later, and its report needs a join too.
    a.guest.wait_for(lambda: a.ib0.groups().get(wire.mgid(IGMP_ROUTERS), {}).get("complete")
                     == "yes", "the join for IGMP reports")
    before = a.port.counters()

    def sent(*names):
        return sum(a.port.counters()[name] - before[name] for name in names)

    with a.port.mad_rule("drop", mgmt_class=fabric.CLASS_SA, **what):
        if under_way:
            traffic.send(a, "239.2.0.1")
            a.guest.wait_for(lambda: sent("sa_joins", "sa_send_only_joins"), "the join")
        earlier = under_way * MADS_PER_JOIN
        a.port.raise_event(Event.CLIENT_REREGISTER)
        a.guest.sleep(10)
        assert 0 < sent("sa_joins", "sa_send_only_joins") - earlier <= 27
        a.guest.sleep(50)
        assert sent("sa_joins", "sa_send_only_joins") - earlier <= 68
        assert sent("sa_requests") - earlier <= 68 + 55  # the core asks 44 times for ClassPortInfo

    joins = sent("sa_joins")
    a.guest.wait_for(lambda: sent("sa_joins") > joins + 20, "every group to be joined again", 20)


@pytest.mark.stock_falls_short("sends some 460 requests")
def test_many_new_groups_do_not_swamp_an_sa_that_has_fallen_silent(a):
    a.guest.sleep(5)

    with a.port.silence_sa() as requests:
        traffic.Listener(a, GROUP, spread=20)
        a.guest.sleep(10)
        assert requests.hits <= 41  # two joins of eleven MADs, and probes

    a.ib0.wait_until_ready(timeout=20)


@pytest.mark.stock_falls_short("has no record to send with, and keeps asking")
def test_a_sender_that_has_a_record_asks_a_silent_sa_seldom(a, b):
    """A new listener must not have to wait for the next of those rare probes."""
    traffic.Stream(a, b, GROUP, join=True).abandon()
    a.guest.wait_for(lambda: wire.mgid(GROUP) not in a.ib0.groups(), "the leave", 100)

    with a.port.silence_sa() as requests:
        traffic.Tool(a, "udp-send", to=GROUP, port=9, interval_us=1000000)
        a.guest.sleep(60)
        before = requests.hits
        a.guest.sleep(60)
        last = requests.hits
        assert last - before <= 6
        a.guest.wait_for(lambda: requests.hits > last, "a probe", 17)

    traffic.Listener(a, "239.2.0.1")
    a.guest.wait_for(lambda: wire.mgid("239.2.0.1") in a.ib0.attached(), "the join", 3)


@pytest.mark.stock_falls_short("rejoins at once")
def test_rejoins_are_spread_in_time(a):
    delays = []
    for _ in range(12):
        a.guest.sleep(1)
        joins, started = a.port.counters()["sa_joins"], a.guest.now()
        a.port.raise_event(Event.CLIENT_REREGISTER)
        a.guest.wait_for(lambda: a.port.counters()["sa_joins"] > joins, "a join")
        delays.append(a.guest.now() - started)

    assert max(delays) - min(delays) > 0.04 and max(delays) < 0.4


def test_an_sa_that_ignores_probes_is_still_used(subnet):
    with subnet.fabric.mad_rule("drop", mgmt_class=fabric.CLASS_SA,
                                attribute=CLASS_PORT_INFO):
        a, b = subnet.add_nodes("a", "b")
        a.guest.sleep(5)

        traffic.Listener(b, "239.2.0.1", spread=20)
        b.ib0.wait_until_ready(timeout=3)
        a.ping(b.ip6, timeout=3)
        traffic.Stream(a, b, GROUP, join=True)


@pytest.mark.ours_only
def test_a_full_table_keeps_its_paths_while_the_sm_is_away(subnet):
    subnet.driver.load(max_peers=16)
    a, b = subnet.add_nodes("a", "b")
    a.pin_neighbour(b)
    a.ping(b.ip)
    subnet.sm.stop()
    a.guest.sleep(10)

    traffic.send_frame(a, b"hello", to=wire.link_address(0x100, "fe80::dead:0"), type=wire.TIPC,
                       spread=100)
    a.guest.sleep(10)

    ping_once(a, b.ip)


def test_ibacm_gives_a_new_path_without_an_sm(subnet, a, b):
    a.pin_neighbour(b)
    subnet.sm.stop()
    traffic.Tool(a.guest, "path-receive", dlid=b.port.lid, slid=a.port.lid)
    a.guest.sleep(5)
    traffic.send(a, GROUP)  # which finds the SM gone

    traffic.deliver(a, b, b.ip)


@pytest.mark.stock_falls_short("keeps a peer's old LID")
def test_a_new_lid_is_found_although_ibacm_has_the_old_one(subnet, a, b):
    b.ping(a.ip)
    a.ib0.down()
    a.ib0.up()
    a.ib0.wait_until_ready()
    ibacm = traffic.Tool(a.guest, "path-receive", dlid=b.port.lid, slid=a.port.lid)
    stream = traffic.Stream(a, b, b.ip, interval_us=200000)
    a.guest.wait_for_value(lambda: ibacm.latest()["answered"], 1)

    subnet.sm.move(b.port, 0x300)

    a.guest.wait_for(lambda: a.ib0.paths()[b.port.gid]["DLID"] == "0x0300", "the new LID")
    stream.wait_for_more()
