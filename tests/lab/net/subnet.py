# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A subnet in one guest. Each node is a network namespace with an HCA of its own.

      OpenSM      node a         node b        ...
                  ib0            ib0
                  192.0.2.1      192.0.2.2
                  2001:db8::1    2001:db8::2
        |           |              |
      HCA sm      HCA a<n>       HCA b<n>
        |           |              |
      +-+-----------+--------------+-+
      |            switch            |
      +------------------------------+
"""

import contextlib
import itertools
import re
from typing import Iterable, Iterator, Sequence

from lab.vm.agent import Op
from lab.vm.guest import Guest, Namespace
from . import cards
from .driver import Driver
from .fabric import Fabric, Hca
from .interface import Interface, interfaces
from .opensm import OpenSm

UMADS = "/sys/class/infiniband_mad"

# Addresses are usable at once, survive down and up, and cause no traffic of their own.
IPV6_SETTINGS = {"accept_dad": 0, "keep_addr_on_down": 1, "router_solicitations": 0}


def ip(namespace: Namespace, *commands: str) -> None:
    """Several ip commands for the price of one process."""
    namespace.guest.write("/run/lab/ip", "".join(f"{command}\n" for command in commands))
    namespace.run("ip -batch /run/lab/ip")


class Node(Namespace):
    """Its name is a letter, whose place in the alphabet ends its addresses."""

    def __init__(self, guest: Guest, name: str, hca: Hca) -> None:
        super().__init__(guest, guest.agent.call(Op.NODE_ADD, path=f"/run/netns/{name}")[0])
        number = ord(name) - ord("a") + 1
        self.name = name
        self.ip = f"192.0.2.{number}"
        self.ip6 = f"2001:db8::{number}"
        self.hca = hca
        self.port = hca.port()
        self.ib0 = Interface(self, "ib0", self.port)
        for setting, value in IPV6_SETTINGS.items():
            self.write(f"/proc/sys/net/ipv6/conf/default/{setting}", f"{value}")

    def __repr__(self) -> str:
        return f"node {self.name}"

    def delete(self) -> None:
        self.guest.agent.call(Op.NODE_DEL, self.index, path=f"/run/netns/{self.name}")

    def pin_neighbour(self, other: "Node", flags: int | None = None) -> None:
        """Know the other's link address for good, so that ARP and ND play no part."""
        address = other.ib0.address if flags is None else bytes([flags]) + other.ib0.address[1:]
        ip(self, *(f"neigh replace {to} lladdr {address.hex(':')} dev ib0"
                   for to in (other.ip, other.ip6)))

    def set_pkeys(self, *pkeys: int) -> None:
        """Overwrite the port's P_Key table. Stop the SM first, or it may do the same."""
        self.run(" ".join([f"set_pkeys {self._umad()}", *map(hex, pkeys)]))

    def add_alias(self, sm: OpenSm, guid: bytes) -> None:
        """Have the SA give the port a second GUID."""
        self.run(f"add_alias {self._umad()} {sm.port.lid} {self.port.lid} {guid.hex()}")

    def _umad(self) -> str:
        return next(f"/dev/infiniband/{name}" for name in self.listdir(UMADS)
                    if name.startswith("umad")
                    and self.read(f"{UMADS}/{name}/ibdev").strip() == self.hca.device)

    def parents(self) -> list[Interface]:
        """ib0, and ib1 if the HCA has a second port. That is brought into the node first."""
        for port in self.hca.ports()[1:]:
            for stray in interfaces(self.guest, port):
                ip(self.guest, f"link set {stray.name} netns {self.name} name ib1")
        return [Interface(self, f"ib{port.number - 1}", port) for port in self.hca.ports()]

    def route_mtu(self, address: str) -> int | None:
        """The path MTU that the stack has learned for a destination, if any."""
        learned = re.search(r"mtu (\d+)", self.run(f"ip route get {address}").out)
        return int(learned[1]) if learned else None

    def ping(self, address: str, options: str = "", timeout: int = 30) -> None:
        """Fails unless an answer comes in time. Requests may be lost before that."""
        __tracebackhide__ = True
        # ping gives up at the first ICMP error, which is what an unanswered ARP yields.
        self.guest.wait_for(
            lambda: not self.run(f"ping -nq -c1 -i0.2 -w2 {options} {address}",
                                 check=False).rc,
            f"{address} to answer a ping from {self}", timeout)


def connect(*nodes: Node) -> None:
    """Put the nodes in connected mode."""
    for node in nodes:
        node.ib0.set_mode("connected")


def bond(node: Node, slaves: Sequence[Interface], options: str) -> None:
    """Move the node's addresses from ib0, which is down, to an active-backup bond0."""
    node.guest.run("modprobe bonding max_bonds=0")
    ip(node, "address flush dev ib0", f"link add bond0 type bond mode active-backup {options}",
       *(f"link set {slave.name} master bond0" for slave in slaves),
       f"address add {node.ip}/24 dev bond0", f"address add {node.ip6}/64 dev bond0",
       "link set bond0 up")
    for slave in slaves:
        slave.wait_for_carrier()
        if "miimon" in options:  # the bond sees the carrier only when it next looks
            node.guest.wait_for_value(lambda: slave.sysfs("bonding_slave/mii_status"), "up")


class Subnet:
    """The fabric with OpenSM running. begin() and clear() bracket each use of it."""

    driver: Driver
    profile: str
    card: str | None  # if set, it takes the place of software HCAs of its profile

    def __init__(self, guest: Guest) -> None:
        self.guest = guest
        self.nodes: list[Node] = []
        self._serial = itertools.count()
        self.fabric = Fabric(guest)
        self.fabric.load()
        # With virtual DMA it maps nothing, so any mapping that clear() leaves is a leak.
        self.sm = OpenSm(self.fabric.add_hca("sm", "generic").port())
        # While OpenSM is ignoring traps, it can miss for good a link that comes up mid-sweep.
        self.fabric.on_new_link = self.sm.request_sweep

    def begin(self, driver: Driver, profile: str, card: str | None = None) -> None:
        self.driver = driver
        self.profile = profile
        self.card = None
        if card:
            self.use_card(card)
        self.sm.reset()

    def use_card(self, card: str) -> None:
        self.card = card
        self.profile = cards.MODELS[card].profile

    def add_hca(self, prefix: str, profile: str | None = None, ports: int = 1,
                **limits: int) -> Hca:
        """A name never used before means new GUIDs, of which the SM can have no memories."""
        return self.add_named_hca(f"{prefix}{next(self._serial)}", profile, ports, **limits)

    def add_named_hca(self, name: str, profile: str | None = None, ports: int = 1,
                      **limits: int) -> Hca:
        if self.card and profile in (None, self.profile):
            return self.fabric.add_card(name, self.card, ports, load_provider=True, **limits)
        return self.fabric.add_hca(name, profile or self.profile, ports, plugged=True, **limits)

    def add_nodes(self, *names: str, profile: str | None = None, up: bool = True,
                  **limits: int) -> list[Node]:
        """Loads the driver if need be. With up, returns when the nodes are ready for traffic."""
        hcas = [self.add_hca(name, profile, **limits) for name in names]
        if not self.driver.loaded:
            self.driver.load()
        nodes = [Node(self.guest, name, hca) for name, hca in zip(names, hcas)]
        self.nodes += nodes
        self.configure(*nodes, up=up)
        return nodes

    @contextlib.contextmanager
    def standby_sm(self) -> Iterator[OpenSm]:
        """A second OpenSM, on an HCA of its own, that takes over if the first stops."""
        standby = OpenSm(self.add_hca("standby", "generic").port(), "/run/opensm-standby")
        try:
            standby.port.wait_for_state()
            standby.stand_by(self.sm)
            yield standby
        finally:
            standby.stop()
            standby.port.hca.remove()

    def add_container(self, name: str, host: Node) -> Node:
        """A node with no interface yet, on another node's HCA."""
        self.nodes.append(Node(self.guest, name, host.hca))
        return self.nodes[-1]

    def add_tenants(self, host: Node, names: Iterable[str]) -> list[Node]:
        """Containers that are ready for traffic, each with a child of the host's ib0 as its own."""
        tenants = [self.add_container(name, host) for name in names]
        for node in tenants:
            ip(host, host.ib0.child_command("tenant"),
               f"link set tenant netns {node.name} name ib0")
            ip(node, f"address add {node.ip}/24 dev ib0", f"address add {node.ip6}/64 dev ib0",
               "link set ib0 up")
        for node in tenants:
            node.ib0.wait_for_carrier()
            self.guest.wait_for(lambda: node.ib0.sysfs("operstate") == "up", f"{node} to be up")
        return tenants

    def delete_container(self, container: Node) -> None:
        self.nodes.remove(container)
        container.delete()

    def configure(self, *nodes: Node, up: bool = True) -> None:
        """Hand each node its port's new interface as ib0, with its addresses."""
        # The SM's interface gives up the name, and with it the names of the debugfs files.
        ip(self.guest,
           *(f"link set {own.name} name sm0" for own in interfaces(self.guest, self.sm.port)),
           *(f"link set {interfaces(self.guest, node.port)[0].name} netns {node.name} name ib0"
             for node in nodes))
        for node in nodes:
            ip(node, "link set lo up", f"address add {node.ip}/24 dev ib0",
               f"address add {node.ip6}/64 dev ib0", *(["link set ib0 up"] if up else []))
        for node in nodes if up else ():
            node.ib0.wait_for_carrier()
            self.guest.wait_for(lambda: not node.ib0.has_tentative_address(),
                                f"the IPv6 addresses of {node}")
            node.ib0.wait_until_ready()

    def clear(self) -> None:
        """Leave only the switch and the SM."""
        for hca in self.fabric.hcas():
            if hca.name != self.sm.port.hca.name:
                hca.remove()
        while self.nodes:
            self.nodes.pop().delete()
        if self.fabric.providers_tuned:
            self.fabric.unload_providers()
