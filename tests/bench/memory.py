# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What interfaces take from the guest's free memory, their queues in the HCA included."""

import re

from lab.net.interface import Interface, interfaces
from lab.net.subnet import Node, Subnet, ip
from lab.vm.guest import Guest

CHILDREN = 16
PARENTS = 4
PAGE_KIB = 4


def free_kib(guest: Guest) -> int:
    """Free pages, with those on the CPU's own lists, once the slab caches have let go of theirs."""
    guest.run("sh -c 'echo 3 > /proc/sys/vm/drop_caches; "
              "for cache in /sys/kernel/slab/*/shrink; do echo 1 > $cache; done'")
    pages = re.findall(r"(?:pages free|count:) +(\d+)", guest.read("/proc/zoneinfo"))
    return PAGE_KIB * sum(map(int, pages))


def per_interface(node: Node) -> dict[str, float]:
    """KiB for a child that is down, and for one that is up in datagram mode."""
    children = [Interface(node, f"child{n}", node.port) for n in range(CHILDREN)]
    # They share a P_Key, and would otherwise share a link-local address.
    node.write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1")
    before = free_kib(node.guest)
    ip(node, *(node.ib0.child_command(child.name) for child in children))
    down = free_kib(node.guest)
    ip(node, *(f"link set {child.name} up" for child in children))
    for child in children:
        child.wait_for_carrier()
    up = free_kib(node.guest)
    return {"Child, down": (before - down) / CHILDREN, "Child, up": (before - up) / CHILDREN}


def per_parent(subnet: Subnet) -> dict[str, float]:
    """Likewise for a parent: what loading the driver takes with more cards, less what it took."""
    guest = subnet.guest
    subnet.clear()
    subnet.driver.unload()
    unloaded = free_kib(guest)
    subnet.driver.load()
    module = unloaded - free_kib(guest)
    subnet.driver.unload()
    ports = [subnet.add_hca("p").port() for _ in range(PARENTS)]
    for port in ports:
        port.wait_for_state()
    before = free_kib(guest) - module
    subnet.driver.load()
    down = free_kib(guest)
    parents = [interfaces(guest, port)[0] for port in ports]
    for parent in parents:
        parent.up()
        parent.wait_for_carrier()
    up = free_kib(guest)
    return {"Parent, down": (before - down) / PARENTS, "Parent, up": (before - up) / PARENTS}
