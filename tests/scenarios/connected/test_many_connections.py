# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""One hub and a crowd of ports, with a connection each way between the hub and every one.

The crowd's interfaces stay in the initial namespace and have no addresses. Static
routes and neighbours make 198.18.0.n mean "from the hub to port n", and 198.19.0.n
the reverse, so that one socket reaches them all.
"""

import pytest

from lab.load import traffic
from lab.net.fabric import FOREVER
from lab.net.interface import Interface
from lab.net.subnet import connect, ip

pytestmark = [pytest.mark.icount, pytest.mark.ours_only]

HUGE = [pytest.mark.exhaustive, pytest.mark.kernel("6.12"),
        pytest.mark.boot_args("ibfabric.switch_ports=254")]


def gather_crowd(subnet, hub, size):
    guest = subnet.guest
    known = set(guest.listdir("/sys/class/net"))
    for _ in range(size // 2):
        subnet.add_hca("crowd", ports=2)
    names = sorted(set(guest.listdir("/sys/class/net")) - known)
    crowd = [Interface(guest, name, None) for name in names]
    for member in crowd:
        guest.write(f"/proc/sys/net/ipv6/conf/{member.name}/disable_ipv6", "1")
        member.set_mode("connected")

    ip(guest, f"address add 203.0.113.1/32 dev {names[0]}", *(
        command for n, name in enumerate(names, 1) for command in (
            f"link set {name} up", f"route add 198.19.0.{n} dev {name} src 203.0.113.1")))
    for member in crowd:
        member.wait_for_carrier(timeout=120)
    ip(guest, *(f"neigh add 198.19.0.{n} lladdr {hub.ib0.address.hex(':')} dev {name}"
                for n, name in enumerate(names, 1)))
    ip(hub, "route add 198.18.0.0/24 dev ib0", *(
        f"neigh add 198.18.0.{n} lladdr {member.address.hex(':')} dev ib0"
        for n, member in enumerate(crowd, 1)))


def connect_all(hub, size):
    def all_carry_data():
        traffic.send(hub, "198.18.0.1", spread=size, count=2)
        traffic.send(hub.guest, "198.19.0.1", spread=size, count=2)
        return all(sum(row["state"] == "established" and int(row["packets"]) > 1
                       for row in hub.ib0.connections(direction)) == size
                   for direction in ("out", "in"))

    hub.guest.wait_for(all_carry_data, f"{size} connections each way", 120)


@pytest.mark.light
@pytest.mark.parametrize("size", [20, pytest.param(200, marks=HUGE)])
@pytest.mark.fault("S3")
def test_all_connections_come_at_once_and_fail_at_once_on_the_smallest_rings(subnet, size):
    subnet.driver.load(send_queue_size=1, recv_queue_size=1)
    hub, = subnet.add_nodes("a")
    connect(hub)
    gather_crowd(subnet, hub, size)
    connect_all(hub, size)

    # The windows add up to more than the CQ holds, and an error completes every send.
    hub.port.stall_sends()
    traffic.send(hub, "198.18.0.1", spread=size, count=1400 // size)
    senders = [qp for qp in hub.port.connections() if not qp.srq]
    assert all(qp.sq_used for qp in senders)
    assert sum(qp.sq_used for qp in senders) < hub.hca.cq(senders[0].send_cq).size
    hub.port.fail_rc_send(FOREVER)
    hub.port.fail_rc_receive(FOREVER)
    hub.port.stall_sends(False)
    traffic.send(hub.guest, "198.19.0.1", spread=size)
    hub.guest.wait_for(lambda: hub.ib0.counters()["conn_failures"] >= 2 * size, "all to fail")

    subnet.fabric.clear_faults()
    connect_all(hub, size)
    assert hub.ib0.counters()["qp_rebuilds"] == 0


@pytest.mark.kernel("6.12")  # the debug kernel computes for as long as the resets would wait
@pytest.mark.parametrize("profile", ["rdmavt"])
def test_connections_end_together_where_each_reset_takes_a_grace_period(subnet):
    subnet.driver.load(recv_queue_size=1)
    hub, = subnet.add_nodes("a")
    connect(hub)
    gather_crowd(subnet, hub, 12)
    connect_all(hub, 12)
    started = hub.guest.now()

    hub.ib0.set_up(False)

    # One by one, at 15 ms each, either direction alone would take longer.
    assert hub.guest.now() - started < 0.15
    assert not hub.port.connections()
