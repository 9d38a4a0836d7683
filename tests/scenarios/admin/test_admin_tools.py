# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""An administrator's everyday commands, with Debian's own tools."""

import json
import re
from ipaddress import IPv6Address

import pytest

from lab.load import traffic
from lab.net.driver import DEBUGFS, SYSFS
from lab.net.subnet import connect

pytestmark = [pytest.mark.kernel("6.12"), pytest.mark.admin_tools]

IB0 = "/sys/class/net/ib0"
GROUP = "239.1.2.3"


def iperf3(client, server, options=""):
    """The summary of a run."""
    server.spawn("iperf3 -s -1 --forceflush").wait_for_output("listening")
    return json.loads(client.run(f"iperf3 -J -c {server.ip} {options}", timeout=120).out)["end"]


def members(guest, port):
    """Every (MGID, port GID) that saquery -m lists. The SA tells only those who know its key."""
    listing = guest.run(f"saquery -C {port.hca.device} -t 10000 --smkey 1 -m", check=False).out
    return {(IPv6Address(mgid), IPv6Address(gid))
            for mgid, gid in re.findall(r"MGID\.+(\S+).*?PortGid\.+(\S+)", listing, re.S)}


def test_modprobe_options_show_in_sysfs_and_ip_link(subnet):
    guest = subnet.guest

    guest.run("modprobe ib_ipoib send_queue_size=300 recv_queue_size=1")

    assert guest.run(f"cat {SYSFS}/parameters/????_queue_size").out.split() == ["2", "512"]
    link = guest.run("ip -d link show ib0").out
    assert "qlen 1024" in link
    assert "link/infiniband 80:" in link
    assert re.search(r"ipoib pkey +0xffff mode +datagram", link)


def test_udev_and_ethtool_identify_the_interface(a):
    properties = a.run(f"udevadm test-builtin net_setup_link {IB0}").out
    rate = re.search(r"Rate: (\d+)", a.run(f"ibstat {a.hca.device} 1").out)[1]

    assert "ID_NET_DRIVER=ib_ipoib" in properties
    assert f"/{a.hca.device}" in a.run(f"ls -d {IB0}/device/infiniband/*").out
    assert f"Speed: {rate}000Mb/s" in a.run("ethtool ib0").out


def test_an_interface_raised_before_the_sm_needs_no_further_command(subnet):
    subnet.sm.stop()
    (a,) = subnet.add_nodes("a", up=False)
    a.run("ip link set ib0 up")
    a.guest.wait_for(lambda: "NO-CARRIER" in a.run("ip link show ib0").out, "NO-CARRIER")

    subnet.sm.start()

    a.guest.wait_for(lambda: "UP,LOWER_UP> mtu 2044" in a.run("ip link show ib0").out, "the link")


def test_ping_fills_a_datagram_and_no_more(a, b):
    a.run(f"ping -c1 -W20 -M do -s 2016 {b.ip}")  # the very first packet

    assert "too long" in a.run(f"ping -c1 -M do -s 2017 {b.ip}", check=False).out
    link_local = re.search(r"fe80::[\w:]+", b.run("ip -6 address show ib0").out)[0]
    a.spawn("ping -n -i0.2 ff02::1%ib0").wait_for_output(f"from {link_local}")
    assert a.run("ip link set ib0 mtu 65520", check=False).rc
    assert a.ib0.mtu == 2044


def test_connected_mode_carries_the_longest_ping_and_iperf3_both_ways(a, b):
    for node in a, b:
        node.run(f"echo connected > {IB0}/mode")

    assert "mtu 65520" in a.run("ip link show ib0").out
    a.run(f"ping -c1 -W20 -M do -s 65492 {b.ip}")
    summary = iperf3(a, b, "--bidir -t3")
    assert summary["sum_received"]["bytes"] and summary["sum_received_bidir_reverse"]["bytes"]
    # How much iperf3 moves depends on the host's speed. These two end unless one stalls.
    for transfer in [traffic.Transfer(a, b, b.ip, 8 * traffic.MIB),
                     traffic.Transfer(b, a, a.ip, 8 * traffic.MIB)]:
        transfer.finish()


@pytest.mark.exhaustive
@pytest.mark.parametrize("connected", ["a", "b"])
def test_scp_copies_both_ways_when_only_one_node_is_connected(nodes, a, b, scratch, connected):
    connect(nodes[connected])
    b.run(f"mkdir -p /run/sshd; ssh-keygen -q -t ed25519 -N '' -f {scratch}/key")
    b.spawn(f"exec /bin/sshd -De -f /dev/null -h {scratch}/key -o StrictModes=no "
            f"-o AuthorizedKeysFile={scratch}/key.pub -o 'Subsystem sftp internal-sftp'"
            ).wait_for_output("listening")
    a.run(f"dd if=/dev/urandom of={scratch}/original bs=1M count=32")
    scp = (f"scp -S /bin/ssh -i {scratch}/key -o StrictHostKeyChecking=no "
           "-o UserKnownHostsFile=/dev/null -o KexAlgorithms=curve25519-sha256")

    a.run(f"{scp} {scratch}/original {b.ip}:{scratch}/there", timeout=300)
    a.run(f"{scp} {b.ip}:{scratch}/there {scratch}/back", timeout=300)

    a.run(f"cmp {scratch}/original {scratch}/back")
    assert [bool(node.port.counters()["rc_sends"]) for node in (a, b)] == [
        connected == "a", connected == "b"]


def test_iperf3_and_long_pings_reach_a_peer_that_takes_only_datagrams(a, b):
    connect(a)
    a.pin_neighbour(b, flags=0)

    assert iperf3(a, b, "-n 2M")["sum_received"]["bytes"]

    a.ping(b.ip, "-s 8000")
    assert "mtu 2044" in a.run(f"ip route get {b.ip}").out


def multicasts(node, direction):
    return int(node.run(f"nstat -asz IpExt{direction}McastPkts").out.split()[2])


def test_iperf_multicast_arrives_once_from_a_send_only_member(subnet, a, b):
    mgid = IPv6Address("ff12:401b:ffff::f01:203")
    server = b.spawn(f"iperf -s -u -B {GROUP}%ib0")
    a.guest.wait_for(lambda: (mgid, b.port.gid) in members(b, b.port), "b to join")
    b.ib0.wait_until_ready()
    a.run("ip route add 239.0.0.0/8 dev ib0")
    # The SA can answer a join before the switch forwards the group.
    b.write("/proc/sys/net/ipv4/icmp_echo_ignore_broadcasts", "0")
    a.ping(GROUP)
    missed = multicasts(a, "Out") - multicasts(b, "In")

    a.run(f"iperf -u -c {GROUP} -l 1000 -n 50000 -b 400k")

    server.wait_for_output("Lost/Total")
    a.guest.wait_for(lambda: multicasts(a, "Out") - multicasts(b, "In") == missed,
                     "each datagram to arrive once")
    assert a.ib0.groups()[mgid]["send_only"] == "yes"
    assert (mgid, a.port.gid) in members(a, a.port)


def test_tracing_moderation_and_a_new_name_take_effect_at_once(a, b):
    before = len(a.guest.kernel_log())
    a.run(f"echo 1 > {SYSFS}/parameters/debug_level")
    a.ping(b.ip)
    a.guest.wait_for(lambda: "ib0: " in a.guest.kernel_log()[before:], "a line in the log", 5)

    if "Adaptive RX: on" in a.run("ethtool -c ib0").out:  # as mlx5's own path begins
        a.run("ethtool -C ib0 adaptive-rx off")
    a.run("ethtool -C ib0 rx-usecs 10 rx-frames 16")
    assert re.search(r"rx-usecs:\s+10\nrx-frames:\s+16\n", a.run("ethtool -c ib0").out)

    a.run("ip link set ib0 down; ip link set ib0 name storage")
    assert {"storage_mcg", "storage_path"} <= set(a.listdir(DEBUGFS))


def test_ifconfig_sets_up_an_interface_and_counts_its_packets(a, b):
    a.run("ifconfig ib0 down")
    assert "<BROADCAST,MULTICAST>" in a.run("ifconfig ib0").out

    a.run("ifconfig ib0 192.0.2.77 netmask 255.255.255.0 mtu 1500 up")
    a.ib0.wait_until_ready()
    b.run("ping -c5 -i0.2 -w30 -s1000 192.0.2.77")

    shown = a.run("ifconfig ib0").out
    assert "<UP,BROADCAST,RUNNING,MULTICAST>  mtu 1500" in shown
    assert "inet 192.0.2.77  netmask 255.255.255.0" in shown
    for direction in "RX", "TX":
        packets, size = re.search(rf"{direction} packets (\d+) +bytes (\d+)", shown).groups()
        assert 5 <= int(packets) <= a.ib0.statistic(f"{direction.lower()}_packets")
        assert 5000 < int(size) <= a.ib0.statistic(f"{direction.lower()}_bytes")


def test_arping_gets_answers_and_corrects_a_neighbours_entry(a, b):
    address = a.ib0.address.hex(":")
    assert address.upper() in b.run(f"arping -f -w20 -I ib0 {a.ip}").out
    b.run(f"ip neigh replace {a.ip} lladdr {address[:-5]}00:00 dev ib0 nud stale")

    a.spawn(f"arping -U -I ib0 {a.ip}")

    a.guest.wait_for(lambda: address in b.run(f"ip neigh show {a.ip}").out, "b's entry to change")


@pytest.mark.parametrize("mode", ["datagram", "connected"])
@pytest.mark.fault("F9d")
def test_tcpdump_decodes_both_directions(a, b, mode):
    for node in a, b:
        node.ib0.set_mode(mode)
    tcpdump = traffic.tcpdump(a, "-e")

    a.spawn(f"ping -i0.2 {b.ip}")

    tcpdump.wait_for_output("echo reply")
    for line in (f"Out .*ARP.*Request who-has {b.ip} tell {a.ip}",
                 f"In .*ARP.*Reply {b.ip} is-at {b.ib0.address.hex(':')}",
                 f"Out .*IPv4.*{a.ip} > {b.ip}: ICMP echo request",
                 f"In .*IPv4.*{b.ip} > {a.ip}: ICMP echo reply"):
        assert re.search(line, tcpdump.output())


@pytest.mark.exhaustive
def test_a_standby_sm_takes_over_under_load_and_learns_every_group(subnet, a, b):
    with subnet.standby_sm() as standby:
        stream = traffic.Stream(b, a, GROUP, join=True)
        transfer = traffic.Transfer(a, b, b.ip)
        transfer.wait_for_more()
        groups = {(mgid, node.port.gid) for node in (a, b) for mgid in node.ib0.wanted()}

        subnet.sm.stop()

        a.guest.wait_for(lambda: groups <= members(a, standby.port),
                         "the new SA to list every group", 120)
        stream.wait_for_more()
        transfer.wait_for_more()
        transfer.finish()
        b.run("ip neigh flush dev ib0")
        b.ping(a.ip)
