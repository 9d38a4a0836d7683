# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Module parameters, debug output and the journal."""

import re

import pytest

from lab.load import traffic
from lab.net import wire
from lab.net.driver import SYSFS

GROUP = "239.1.2.3"


def names(gid, text):
    """Whether a GID is in the text, in any of the kernel's notations."""
    uncompressed = ":".join(f"{int(group, 16):x}" for group in gid.exploded.split(":"))
    return any(form in text for form in (gid.compressed, gid.exploded, uncompressed))


def logged(guest, action):
    """What the interfaces log during an action."""
    start = len(guest.kernel_log())
    action()
    return "\n".join(re.findall(r"\bib0: .*", guest.kernel_log()[start:]))


def flap(node):
    node.port.cable_out()
    # The carrier goes off before the driver has read the port, and it logs what it reads.
    node.guest.wait_for(lambda: "the port is down" in node.ib0.status()["carrier"], "the reason")
    node.port.cable_in()
    node.ib0.wait_until_ready()


def join(node, group):
    traffic.Listener(node, group)
    node.ib0.wait_until_ready()


@pytest.mark.light
def test_parameters_have_the_established_defaults_and_modes(subnet):
    subnet.driver.load()

    listing = subnet.guest.run(f"cd {SYSFS}/parameters; stat -c '%n %a' *").out
    modes = dict(map(str.split, listing.splitlines()))
    for name, default, mode in [("send_queue_size", 128, "444"), ("recv_queue_size", 256, "444"),
                                ("max_nonsrq_conn_qp", 128, "444"), ("debug_level", 0, "644"),
                                ("mcast_debug_level", 0, "644")]:
        assert (subnet.driver.parameter(name), modes[name]) == (default, mode), name


@pytest.mark.light
@pytest.mark.parametrize("asked, granted", [
    ((300, 1, 5000), (512, 2, 4096)),
    ((1, 300, -1), (128, 512, 0)),
    # The stock driver would take 512 MiB for each interface, which the guest lacks.
    pytest.param((9000, 9000, 7), (8192, 8192, 7),
                 marks=[pytest.mark.exhaustive, pytest.mark.ours_only]),
], ids=["smallest_receive", "smallest_send", "largest"])
def test_queue_sizes_are_corrected_and_used(subnet, profile, asked, granted):
    parameters = ["send_queue_size", "recv_queue_size", "max_nonsrq_conn_qp"]
    subnet.driver.load(**dict(zip(parameters, asked)))
    a, b = subnet.add_nodes("a", "b")

    assert tuple(map(subnet.driver.parameter, parameters)) == granted
    send, receive, _ = granted
    assert a.ib0.sysfs("tx_queue_len") == str(2 * send)
    # mlx5 limits a send queue to 2 MiB, and a datagram's request takes more than 256 bytes.
    assert a.ib0.verbs_qp.sq_size >= (min(send, 4096) if profile == "mlx5" else send)
    a.guest.wait_for(lambda: receive / 2 < a.ib0.verbs_qp.rq_ready <= receive, "a full ring")
    a.ping(b.ip)


@pytest.mark.ours_only
@pytest.mark.light
def test_debug_level_logs_state_changes_and_paths_from_the_moment_it_is_set(subnet, a, b, c):
    def contact(peer):
        # An ARP probe that fell into a flap would earn a warning, at any level.
        a.pin_neighbour(peer)
        traffic.deliver(a, peer, peer.ip)

    subnet.driver.set_parameter("debug_level", 1)
    assert names(b.port.gid, logged(a.guest, lambda: contact(b)))
    assert "port event" in logged(a.guest, lambda: flap(a))

    subnet.driver.set_parameter("debug_level", 0)
    assert logged(a.guest, lambda: (contact(c), flap(a))).splitlines() == [
        "ib0: no carrier: the port is down; check the cable and the switch", "ib0: carrier on"]


@pytest.mark.light
def test_mcast_debug_level_logs_joins_from_the_moment_it_is_set(subnet, a):
    subnet.driver.set_parameter("mcast_debug_level", 1)
    assert names(wire.mgid(GROUP), logged(a.guest, lambda: join(a, GROUP)))

    subnet.driver.set_parameter("mcast_debug_level", 0)
    assert logged(a.guest, lambda: join(a, "239.1.2.4")) == ""


@pytest.mark.light
def test_debug_levels_can_be_set_by_modprobe(subnet):
    subnet.driver.load(debug_level=1, mcast_debug_level=1)

    a, b = subnet.add_nodes("a", "b")
    a.ping(b.ip)

    log = a.guest.kernel_log()
    assert names(a.ib0.broadcast_mgid, log)
    assert names(b.port.gid, log)


@pytest.mark.ours_only
@pytest.mark.light
@pytest.mark.plain_verbs
def test_the_journal_tells_what_happened_with_debugging_off(a, b):
    def journaled(action):
        before = a.ib0.journal().splitlines()
        action()
        return "\n".join(line for line in a.ib0.journal().splitlines() if line not in before)

    def fail_a_send():
        a.port.fail_send()
        a.ping(b.ip)

    assert names(b.port.gid, journaled(lambda: a.ping(b.ip)))
    assert names(wire.mgid(GROUP), journaled(lambda: join(a, GROUP)))
    assert "carrier" in journaled(lambda: flap(a))
    assert "local QP operation error" in journaled(fail_a_send)


@pytest.mark.ours_only
def test_interfaces_of_one_name_each_have_their_debugfs_files_and_renames_follow(subnet, a, b):
    second = f"ib0@{b.hca.device}.1.{b.ib0.qpn:x}"
    assert set(subnet.driver.journals()) == {"sm0_journal", "ib0_journal", f"{second}_journal"}

    b.run("ip link set ib0 down; ip link set ib0 name storage")

    assert set(subnet.driver.journals()) == {"sm0_journal", "ib0_journal", "storage_journal"}
