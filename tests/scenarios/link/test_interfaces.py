# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Interfaces, their addresses and the frames that they carry."""

from ipaddress import IPv6Address

import pytest

from lab.load import traffic
from lab.load.traffic import Kind
from lab.net import wire
from lab.net.interface import interfaces


def test_each_port_has_an_interface_for_as_long_as_its_hca_is_there(subnet):
    guest = subnet.guest
    early = subnet.add_hca("early", ports=2)
    subnet.driver.load()
    late = subnet.add_hca("late")

    ports = [*early.ports(), late.port()]
    (first,), (second,), (third,) = (interfaces(guest, port) for port in ports)
    assert [first.name, second.name, third.name] == ["ib1", "ib2", "ib3"]  # ib0 is the SM's
    for name in "dev_port", "dev_id":
        assert [int(each.sysfs(name), 0) for each in (first, second, third)] == [0, 1, 0]

    early.remove()
    assert guest.listdir("/sys/class/net") == ["ib0", "ib3", "lo"]
    third.up()
    third.wait_for_carrier()


@pytest.mark.light
def test_both_ports_of_an_hca_carry_traffic(subnet, a):
    for port in subnet.add_hca("dual", ports=2).ports():
        (interface,) = interfaces(subnet.guest, port)
        address = f"192.0.2.10{port.number}"
        subnet.guest.run(f"ip address add {address}/24 dev {interface.name}")
        interface.up()
        a.ping(address)
        assert interface.address.hex(":") in a.run(f"ip neigh show {address}").out
        subnet.guest.run(f"ip address flush {interface.name}; ip link set {interface.name} down")


@pytest.mark.light(but=["create_qp"])
@pytest.mark.parametrize("verb", ["alloc_pd", "create_cq", "create_qp"])
def test_an_hca_that_refuses_a_resource_gets_no_interface_and_harms_no_other(subnet, verb):
    broken, sound = subnet.add_hca("broken"), subnet.add_hca("sound")
    broken.fail_verb(verb, count=100)

    subnet.driver.load()

    assert interfaces(subnet.guest, broken.port()) == []
    assert len(interfaces(subnet.guest, sound.port())) == 1


@pytest.mark.light
def test_a_new_interface_is_a_down_infiniband_link(subnet):
    (a,) = subnet.add_nodes("a", up=False)

    link = a.run("ip link show ib0").out
    assert "<BROADCAST,MULTICAST>" in link
    assert "link/infiniband" in link
    assert a.ib0.sysfs("addr_len") == "20"
    assert "driver: ib_ipoib" in a.run("ethtool -i ib0").out


@pytest.mark.light
def test_the_link_address_is_the_qpn_and_the_port_gid(a):
    (qp,) = (qp for qp in a.port.qps() if qp.type in ("UD", "underlay"))
    address = a.ib0.address
    assert address[1:] == wire.link_address(qp.qpn, a.port.gid)[1:]
    assert a.ib0.sysfs("broadcast") == "00:ff:ff:ff:ff:12:40:1b:ff:ff:00:00:00:00:00:00:ff:ff:ff:ff"
    link_local = IPv6Address(0xFE80 << 112 | a.port.guid | 0x02 << 56)
    assert f"{link_local}/64" in a.run("ip -6 address show ib0").out

    a.ib0.down()
    a.ib0.up()
    a.ib0.wait_for_carrier()
    assert a.ib0.address == address


@pytest.mark.light
@pytest.mark.ours_only
def test_the_link_address_does_not_offer_connected_mode(a):
    assert a.ib0.address[0] == 0x80


@pytest.mark.light
def test_nodes_answer_unicast_and_broadcast_pings(a, b):
    a.ping(b.ip)
    a.ping(b.ip6)
    b.write("/proc/sys/net/ipv4/icmp_echo_ignore_broadcasts", "0")

    a.spawn("ping -n -i0.2 -b 192.0.2.255").wait_for_output(f"from {b.ip}")
    assert b.ib0.address.hex(":") in a.run(f"ip neigh show {b.ip6}").out


@pytest.mark.light
def test_a_received_frame_has_an_empty_address_and_the_kind_of_its_destination(a):
    capture = traffic.Capture(a, wire.TIPC)
    frame = wire.frame(wire.TIPC, b"payload")

    for dgid in (None, a.port.gid, a.ib0.broadcast_mgid, wire.mgid("224.0.0.1")):
        a.port.inject(a.ib0.qpn, frame, dgid=dgid)

    kinds = [Kind.HOST, Kind.HOST, Kind.BROADCAST, Kind.MULTICAST]
    assert capture.wait_for(4) == [(kind, bytes(wire.ADDRESS_LENGTH) + frame) for kind in kinds]


def test_packet_sockets_send_with_and_without_a_header(a, b):
    capture = traffic.Capture(b, wire.TIPC)

    traffic.send_frame(a, b"cooked", to=b.ib0.address, type=wire.TIPC)
    traffic.send_frame(a, b.ib0.address + wire.frame(wire.TIPC, b"raw"), type=wire.TIPC)

    assert [data[wire.ADDRESS_LENGTH:] for _, data in capture.wait_for(2)] == [
        wire.frame(wire.TIPC, b"cooked"), wire.frame(wire.TIPC, b"raw")]


@pytest.mark.light
def test_a_frame_of_a_foreign_ethertype_is_dropped_and_counted(a, b):
    dropped = a.ib0.statistic("tx_dropped")

    traffic.send_frame(a, b"lldp", to=b.ib0.address, type=0x88CC)

    a.guest.wait_for(lambda: a.ib0.statistic("tx_dropped") == dropped + 1, "the drop to count")


@pytest.mark.stock_falls_short("does not count runts")
@pytest.mark.fault("F6e")
@pytest.mark.light
@pytest.mark.plain_verbs
def test_malformed_frames_are_dropped_and_counted(a, b):
    def bad():
        return a.ib0.statistic("rx_dropped") + a.ib0.statistic("rx_errors")

    runts = [b"", b"\x08", b"\x08\x00\x00"]
    before, counters = bad(), a.ib0.counters()

    for runt in runts:
        a.port.inject(a.ib0.qpn, runt)

    a.guest.wait_for(lambda: bad() >= before + len(runts), "the runts to be counted")
    causes = [name for name, n in list(a.ib0.counters().items())[8:] if n == counters[name] + 3]
    assert causes, "ethtool -S names no cause"
    b.ping(a.ip)


@pytest.mark.light
def test_garbage_behind_a_valid_header_harms_nothing(a, b):
    received = a.ib0.statistic("rx_packets")
    frames = [wire.frame(ethertype, b"\xff" * length)
              for ethertype in (wire.IPV4, wire.ARP, wire.IPV6, 0) for length in (1, 9, 41, 1500)]

    for frame in frames:
        a.port.inject(a.ib0.qpn, frame)

    a.guest.wait_for(lambda: a.ib0.statistic("rx_packets") >= received + len(frames), "them all")
    b.ping(a.ip)
