# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Finding the path to a peer, and forgetting it."""

import pytest

from lab.load import traffic
from lab.net import fabric, wire

MAX_PEERS = 16
LARGEST_DATAGRAM = 65507


def slow_paths(node):
    """Long enough for all that is sent to have to wait, and short of the query's timeout."""
    return node.port.delay_sa(300, attribute=fabric.ATTR_PATH_RECORD)


@pytest.mark.light(but=["64_KiB_datagram-ip"])
@pytest.mark.stock_falls_short("lets three packets wait")
@pytest.mark.icount
@pytest.mark.parametrize("family", ["ip", "ip6"])
@pytest.mark.parametrize("count, size", [(1, LARGEST_DATAGRAM), (50, 1000)],
                         ids=["64_KiB_datagram", "burst_of_50"])
@pytest.mark.fault("F9a")
def test_a_new_peer_gets_all_of_a(a, b, family, count, size):
    assert b.port.gid not in a.ib0.paths()

    with slow_paths(a) as delay:
        traffic.deliver(a, b, getattr(b, family), count, size=size)
        assert delay.hits


@pytest.mark.light
def test_a_path_is_asked_for_once_and_listed(a, b):
    a.ping(b.ip)
    path = a.ib0.paths()[b.port.gid]
    assert (path["complete"], path["DLID"], path["SL"]) == ("yes", f"{b.port.lid:#06x}", "0")
    assert path["rate"].endswith(" Gb/sec")

    with a.port.refuse_paths() as queries:
        a.ping(b.ip6)
        assert queries.hits == 0


@pytest.mark.light
@pytest.mark.icount
def test_answered_probes_for_a_peers_two_addresses_cause_no_query(a, b):
    for address in b.ip, b.ip6:
        a.ping(address)
    queries = a.port.counters()["sa_path_queries"]

    for address in b.ip, b.ip6:
        a.run(f"ip neigh change {address} dev ib0 nud probe")
        a.guest.sleep(1)

    assert a.port.counters()["sa_path_queries"] == queries


@pytest.mark.light
def test_only_a_routed_path_gets_a_grh(a, b, c):
    def sent_with_grh(peer):
        a.pin_neighbour(peer)
        before = a.port.counters()["tx_unicast_grh"]
        traffic.deliver(a, peer, peer.ip, 3, size=2016)
        return a.port.counters()["tx_unicast_grh"] - before

    assert sent_with_grh(b) == 0
    with a.port.route_paths():
        assert sent_with_grh(c) == 3


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.stock_falls_short("asks again for every packet")
def test_a_peer_without_a_path_costs_counted_drops_and_few_queries(a, b, c):
    a.pin_neighbour(c)
    healthy = traffic.Stream(a, b, b.ip, interval_us=100000)

    with a.port.refuse_paths(dgid=c.port.gid) as refusal:
        traffic.send(a, c.ip, count=200, interval_us=50000)
        assert 1 <= refusal.hits <= 20
        a.guest.wait_for(lambda: a.ib0.statistic("tx_dropped") >= 200, "the drops to count")

    a.ping(c.ip)
    assert healthy.stop() == 0


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.stock_falls_short("gives none")
@pytest.mark.parametrize("mode, to", [("datagram", "ip"), ("connected", "ip6"),
                                      ("datagram", "group")])
def test_a_packet_that_has_waited_gets_its_send_timestamp(a, b, mode, to):
    a.ib0.set_mode(mode)
    a.pin_neighbour(b)

    with a.port.delay_sa(300) as delay:
        sender = traffic.Tool(a, "udp-send", to=getattr(b, to, "239.1.2.3"), port=319, count=1,
                              size=1000 if mode == "datagram" else 9000, stamps=1)
        assert sender.wait()["stamps"] == 1 and delay.hits


@pytest.mark.icount
@pytest.mark.stock_falls_short("keeps both for ever")
def test_an_idle_path_is_kept_and_one_that_was_never_found_is_not(a, b, c):
    for peer in (b, c):
        a.pin_neighbour(peer)
    traffic.deliver(a, b, b.ip)

    with a.port.refuse_paths(dgid=c.port.gid):
        traffic.send(a, c.ip)
        a.guest.watch(lambda: c.port.gid in a.ib0.paths(), "it is listed", 59)
        a.guest.wait_for(lambda: c.port.gid not in a.ib0.paths(), "it to be dropped", 33)

    assert a.ib0.paths()[b.port.gid]["complete"] == "yes"
    traffic.deliver(a, c, c.ip)


@pytest.mark.icount
@pytest.mark.ours_only
@pytest.mark.fault("F6d")
@pytest.mark.light
def test_peers_and_paths_are_capped_and_idle_ones_make_room(subnet):
    subnet.driver.load(max_peers=MAX_PEERS)
    a, b, c = subnet.add_nodes("a", "b", "c")
    known = traffic.Stream(a, b, b.ip, interval_us=100000)
    strangers = wire.link_address(0x100, "fe80::dead:0")

    traffic.send_frame(a, b"hello", to=strangers, type=wire.TIPC, spread=100)

    assert len(a.ib0.paths()) == MAX_PEERS
    assert a.ib0.counters()["tx_drop_table_full"] == 100 - (MAX_PEERS - 1)
    a.ping(c.ip)
    assert known.stop() == 0


@pytest.mark.icount
@pytest.mark.ours_only
@pytest.mark.fault("F6d")
def test_the_longest_idle_peers_make_room_for_new_ones(subnet):
    subnet.driver.load(max_peers=MAX_PEERS)
    a, b, c = subnet.add_nodes("a", "b", "c")
    a.pin_neighbour(c)
    traffic.deliver(a, c, c.ip)
    a.guest.sleep(30)

    for qpn in range(0x1000, 0x1000 + 2 * MAX_PEERS):
        traffic.send_frame(a, b"hello", to=wire.link_address(qpn, b.port.gid), type=wire.TIPC)
        a.guest.sleep(0.5)

    assert a.ib0.paths().keys() == {b.port.gid}
    assert a.ib0.tx_drops() == 0
    traffic.deliver(a, c, c.ip)
