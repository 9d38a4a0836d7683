# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What configures a machine as it boots: rdma-core, ifupdown, NetworkManager and DHCP."""

import re

import pytest

from lab.net.interface import Interface
from lab.net.opensm import Partition
from lab.net.subnet import ip

pytestmark = [pytest.mark.kernel("6.12"), pytest.mark.admin_tools]

NET = "/sys/class/net"
LEASE = "192.0.2.50"

CONNECTED = """\
auto ib0
iface ib0 inet static
    address 192.0.2.77/24
    pre-up echo connected > /sys/class/net/ib0/mode
    mtu 65000
"""
BOND = """\
auto bond0
iface bond0 inet static
    address 192.0.2.77/24
    bond-mode active-backup
    bond-miimon 100
    bond-slaves ib0 ib1
"""


@pytest.mark.parametrize("technology", ["infiniband", "opa"])
def test_rdma_cores_module_list_loads_the_driver(subnet, technology):
    unit = subnet.guest.read("/lib/systemd/system/rdma-load-modules@.service")
    assert not subnet.driver.loaded

    subnet.guest.run(re.search(r"ExecStart=(.*)", unit)[1].replace("%I", technology))

    subnet.driver.check_identity()
    assert "ib0" in subnet.guest.listdir(NET)


def ifupdown(node, scratch, command):
    node.run(f"{command} -a -i {scratch}/interfaces --state-dir {scratch}")


def test_ifupdown_sets_the_mode_and_then_the_mtu(a, b, scratch):
    ip(a, "address flush ib0", "link set ib0 down")
    a.write(f"{scratch}/interfaces", CONNECTED)

    ifupdown(a, scratch, "ifup")

    assert (a.ib0.sysfs("mode"), a.ib0.mtu) == ("connected", 65000)
    a.ping(b.ip, "-I 192.0.2.77 -M do -s 60000")
    ifupdown(a, scratch, "ifdown")
    assert a.ib0.sysfs("operstate") == "down"


@pytest.mark.exhaustive
def test_ifupdown_and_ifenslave_make_a_bond_that_fails_over(subnet, a, b, c, scratch):
    ip(c, "link set ib0 netns a name ib1")
    ip(a, "address flush ib0", "link set ib0 down")
    a.write(f"{scratch}/interfaces", BOND)

    ifupdown(a, scratch, "ifup")

    assert a.read(f"{NET}/bond0/bonding/slaves").split() == ["ib0", "ib1"]
    b.ping("192.0.2.77")
    ports = {"ib0": a.port, "ib1": c.port}
    ports[a.read(f"{NET}/bond0/bonding/active_slave").strip()].cable_out()
    b.ping("192.0.2.77")
    ifupdown(a, scratch, "ifdown")
    assert not a.exists(f"{NET}/ib0/master") and not a.exists(f"{NET}/ib1/master")


@pytest.fixture
def network_manager(a, scratch):
    """Runs on node a, with the bus and the udev that it needs."""
    ip(a, "address flush ib0")
    a.run("rm -rf /run/dbus /run/udev /run/NetworkManager; mkdir -p /run/dbus "
          "/var/lib/NetworkManager; tr -d - < /proc/sys/kernel/random/boot_id > /etc/machine-id")
    a.write(f"{scratch}/conf", "[main]\nplugins=keyfile\nauth-polkit=false\ndns=none\n"
                               f"no-auto-default=*\n[keyfile]\npath={scratch}\n")
    a.spawn("dbus-daemon --system --nofork --nopidfile --print-address").wait_for_output("unix:")
    a.spawn("exec bash -c 'exec -a systemd-udevd udevadm'")  # one program with two names
    a.guest.wait_for(lambda: a.exists("/run/udev/control"), "udev")
    a.run("udevadm trigger --settle --action=add --subsystem-match=net")
    a.spawn(f"NetworkManager --debug --config={scratch}/conf").wait_for_output(
        "startup complete", 120)


@pytest.mark.exhaustive
def test_network_manager_makes_and_removes_a_connected_child(subnet, a, b, network_manager):
    subnet.sm.reconfigure(Partition(), Partition(0x0001))
    ip(b, "link add link ib0 name ib0.8001 type ipoib pkey 0x8001",
       "address add 198.51.100.2/24 dev ib0.8001", "link set ib0.8001 up")

    a.run("nmcli con add type infiniband con-name storage ifname ib0.8001 parent ib0 p-key 0x8001 "
          "transport-mode connected mtu 65520 ip4 198.51.100.1/24")
    a.run("nmcli con up storage", timeout=120)

    child = Interface(a, "ib0.8001", a.port)
    assert (child.sysfs("mode"), child.mtu) == ("connected", 65520)
    a.ping("198.51.100.2", "-M do -s 65492")
    a.run("nmcli con delete storage")
    a.guest.wait_for(lambda: "ib0.8001" not in a.listdir(NET), "the child to go")


@pytest.mark.fault("F9d")
def test_network_manager_gets_a_lease_from_dnsmasq(a, b, network_manager):
    server = b.spawn("dnsmasq -d -C /dev/null --port=0 --no-ping --leasefile-ro "
                     f"--interface=ib0 --dhcp-range={LEASE},{LEASE}")
    server.wait_for_output("DHCP, IP range")

    a.run("nmcli con add type infiniband con-name leased ifname ib0 ipv6.method disabled")
    a.run("nmcli con up leased", timeout=120)

    server.wait_for_output(f"DHCPACK(ib0) {LEASE}")
    b.ping(LEASE)
