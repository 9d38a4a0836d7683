# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What interfaces take from the guest's free memory, their queues in the HCA included."""

import re

from lab.net.interface import Interface
from lab.net.subnet import Node, ip
from lab.vm.guest import Guest

CHILDREN = 16
PAGE_KIB = 4


def free_kib(guest: Guest) -> int:
    """Free pages, with those on the CPU's own lists, once the slab caches have let go of theirs."""
    guest.run("sh -c 'echo 3 > /proc/sys/vm/drop_caches; "
              "for cache in /sys/kernel/slab/*/shrink; do echo 1 > $cache; done'")
    pages = re.findall(r"(?:pages free|count:) +(\d+)", guest.read("/proc/zoneinfo"))
    return PAGE_KIB * sum(map(int, pages))


def per_interface(node: Node) -> dict[str, float]:
    """KiB for an interface that is down, and for one that is up in datagram mode."""
    children = [Interface(node, f"child{n}", node.port) for n in range(CHILDREN)]
    # They share a P_Key, and would otherwise share a link-local address.
    node.write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1")
    before = free_kib(node.guest)
    ip(node, *(f"link add link ib0 name {child.name} type ipoib" for child in children))
    down = free_kib(node.guest)
    ip(node, *(f"link set {child.name} up" for child in children))
    for child in children:
        child.wait_for_carrier()
    up = free_kib(node.guest)
    return {"Down": (before - down) / CHILDREN, "Up": (before - up) / CHILDREN}
