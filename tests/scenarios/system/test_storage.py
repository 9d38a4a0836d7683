# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The kernel's RDS and NFS/RDMA between two guests.

Their data bypasses the driver, but they find their peers through its addresses, and RDMA-CM
accepts a connection only if the driver names the interface that it is for.
"""

import contextlib
import re

import pytest

from lab.load import nfs, rds, traffic
from lab.net.interface import Interface
from lab.net.opensm import Partition
from lab.net.subnet import bond, connect, ip

pytestmark = [pytest.mark.kernel("6.12"), pytest.mark.kernel_modules(*nfs.MODULES, *rds.MODULES),
              pytest.mark.not_on_card("the cards have no registered memory and no RDMA")]
exhaustive = pytest.mark.exhaustive

TRANSFER = 300_000  # many pages, and the last of them in part
SPARE, WRITTEN = 32 * traffic.MIB, 128 * traffic.MIB


@pytest.fixture
def profile():
    """The older profiles have no fast registration."""
    return "mlx4"


@pytest.fixture
def far_driver(request):
    return request.config.getoption("driver")


@pytest.fixture(autouse=True)
def connections_end(two_guests):
    """NFS frees a connection some time after the unmount, and the guards would count it."""
    yield
    for subnet in two_guests.subnet, two_guests.far_subnet:
        subnet.guest.wait_for(
            lambda: all(name.startswith("ib_ipoib.") for name in subnet.fabric.objects()),
            f"RDS and NFS to free their verbs objects: {subnet.fabric.objects()}")


@pytest.fixture
def service(near, far):
    with rds.loaded(near), rds.loaded(far):
        yield rds.Service(near)


def streams(one, other, one_ip, other_ip):
    one.run(f"ping -c1 -w30 {other_ip}")
    return [traffic.Stream(one, other, other_ip, interval_us=50000),
            traffic.Stream(other, one, one_ip, interval_us=50000)]


def losses(running):
    for stream in running:
        stream.wait_for_more()
    return [stream.stop() for stream in running]


def mount_and_check(server, client):
    with server.mounted_by(client) as share:
        share.check_both_ways()


def mount_each_way(one, other):
    with nfs.serving(one) as first, nfs.serving(other) as second:
        mount_and_check(first, other)
        mount_and_check(second, one)
    for node in one, other:
        counters = node.port.counters()
        assert counters["rc_reads"] and counters["rc_writes"] and counters["mr_registrations"]


def move_address(node, name, address):
    """From now on the node is known by an address on this interface."""
    node.ip = address
    ip(node, "link set lo up", f"address add {address}/24 dev {name}", f"link set {name} up")
    Interface(node, name, node.port).wait_until_ready()


@contextlib.contextmanager
def short_of_memory(guest, spare):
    available = int(re.search(r"MemAvailable: +(\d+)", guest.read("/proc/meminfo"))[1]) * 1024
    guest.run("mkdir -p /tmp/hog && mount -t tmpfs -o size=100% hog /tmp/hog")
    try:
        guest.run(f"fallocate -l {available - spare} /tmp/hog/all")
        yield
    finally:
        guest.run("umount /tmp/hog")


def limit_writeback(node, mounted):
    """The cable between the guests needs memory itself, so some must remain reclaimable."""
    device, = re.findall(rf"(\d+:\d+) \S+ {mounted} ", node.run("cat /proc/self/mountinfo").out)
    node.guest.write(f"/sys/class/bdi/{device}/strict_limit", "1")


def reclaimed_pages(guest):
    return sum(map(int, re.findall(r"pgsteal_(?:kswapd|direct) (\d+)", guest.read("/proc/vmstat"))))


def test_rds_carries_messages_and_rdma(service, near, far):
    service.check(far, "message", 100, count=20)
    service.check(far, "message", 20000)
    service.check(far, "read", TRANSFER)
    service.check(far, "write", TRANSFER)
    rds.Service(far).check(near, "write", TRANSFER)

    sent = near.port.counters()
    assert sent["rc_reads"] >= 3 and sent["rc_writes"] >= 3
    assert far.port.counters()["mr_registrations"] == 6


@exhaustive
@pytest.mark.parametrize("by", ["read", "write"])
def test_rds_reconnects_after_a_remote_access_error(service, near, far, by):
    running = streams(near.guest, far.guest, near.ip, far.ip)
    service.check(far, by, TRANSFER)
    connected = far.port.counters()["cm_rtu"] + near.port.counters()["cm_rtu"]

    far.port.deny_remote_access()
    victim = service.start(far, by, TRANSFER)
    far.guest.wait_for(lambda: far.port.counters()["rc_access_errors"], "the error to strike")
    # RDS does not let go of a connection while a region is still registered through it.
    assert victim.stop()["failed"] == 1
    near.guest.wait_for(lambda: service.tool.latest()["failed"], "RDS to report the failure")

    service.check(far, by, TRANSFER)
    assert far.port.counters()["rc_access_errors"] == 1
    assert far.port.counters()["cm_rtu"] + near.port.counters()["cm_rtu"] > connected
    assert losses(running) == [0, 0]


@exhaustive
def test_nfs_mounts_over_ib0_in_both_directions(near, far):
    mount_each_way(near, far)

    assert far.port.counters()["mr_remote_invalidations"]


@exhaustive
def test_nfs_reconnects_after_a_remote_access_error(near, far):
    running = streams(near, far, near.ip, far.ip)
    with nfs.serving(near) as server, server.mounted_by(far) as share:
        connected = far.port.counters()["cm_rtu"]
        far.port.deny_remote_access()

        share.check_both_ways()

        assert far.port.counters()["rc_access_errors"] == 1
        assert far.port.counters()["cm_rtu"] > connected
    assert losses(running) == [0, 0]


@exhaustive
def test_nfs_mounts_over_a_child(two_guests, near, far):
    two_guests.subnet.sm.reconfigure(Partition(), Partition(0x0001))
    for number, node in enumerate((near, far), 1):
        node.write("/sys/class/net/ib0/create_child", "0x8001\n")
        move_address(node, "ib0.8001", f"198.51.100.{number}")

    mount_each_way(near, far)


def test_nfs_mounts_over_a_child_in_a_namespace_that_shares_its_p_key(two_guests, near, far):
    """Only the IP address in a request tells the child from its parent."""
    container = two_guests.subnet.add_container("c", near)
    ip(near, "link add link ib0 name inner type ipoib", "link set inner netns c")
    move_address(container, "inner", container.ip)

    with nfs.serving(near) as beside:
        mount_each_way(container, far)
        mount_and_check(beside, far)


@exhaustive
def test_nfs_mounts_over_a_bond_and_survives_a_failover(two_guests, far):
    near, = two_guests.subnet.add_nodes("a", up=False, ports=2)
    first, second = near.parents()
    bond(near, [first, second], "miimon 100")
    near.run("ip link set bond0 type bond primary ib0")
    near.ping(far.ip)

    with nfs.serving(near) as bonded, nfs.serving(far) as plain:
        mount_and_check(bonded, far)
        with plain.mounted_by(near) as share:
            share.check_both_ways()
            assert not second.port.counters()["rc_sends"]

            first.port.cable_out()

            share.check_both_ways()
        assert second.port.counters()["mr_registrations"]
        mount_and_check(bonded, far)
        assert second.port.counters()["rc_reads"]
        # Lets the two ends of the abandoned connection take leave of each other.
        first.port.cable_in()
        first.port.wait_for_state()


@exhaustive
@pytest.mark.fault("F6b")
def test_writeback_under_reclaim_gets_through_a_connection_that_must_be_remade(near, far):
    connect(near, far)
    far.ping(near.ip, "-s 9000")
    near.ping(far.ip, "-s 9000")
    enough = f"{far.run('mktemp -d').out.strip()}/enough"
    with nfs.serving(near, rdma=False) as server, server.mounted_by(far) as share, \
            short_of_memory(far.guest, SPARE):
        limit_writeback(far, share.mounted)
        writer = far.spawn(f"cd {share.mounted}; until [ -e {enough} ]; do dd if=/dev/zero of=big "
                           f"bs=64k count={WRITTEN // 65536} conv=fsync || exit; done")
        for _ in range(3):
            reclaimed, connections = reclaimed_pages(far.guest), far.port.counters()["cm_rtu"]
            far.guest.wait_for(lambda: reclaimed_pages(far.guest) > reclaimed, "reclaim", 300)
            far.port.fail_rc_send()
            far.guest.wait_for(lambda: far.port.counters()["cm_rtu"] > connections,
                               "a new connection", 60)

        far.run(f"touch {enough}")
        writer.wait(timeout=600)
        assert near.run(f"stat -c %s {share.exported}/big").out == f"{WRITTEN}\n"
