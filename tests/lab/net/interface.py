# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""An IPoIB interface, seen through the files and tools that an administrator has."""

import contextlib
import re
from ipaddress import IPv6Address

from lab.vm.guest import Namespace
from .driver import DEBUGFS
from .cards import NotOnCard
from .fabric import Port, Qp

Records = dict[IPv6Address, dict[str, str]]

IFA_F_TENTATIVE = 0x40


def _octets(text: str) -> bytes:
    return bytes.fromhex(text.replace(":", ""))


class Interface:
    def __init__(self, namespace: Namespace, name: str, port: Port) -> None:
        self.namespace = namespace
        self.guest = namespace.guest
        self.name = name
        self.port = port

    def __repr__(self) -> str:
        return f"{self.name} on {self.port}"

    def sysfs(self, attribute: str) -> str:
        return self.namespace.read(f"/sys/class/net/{self.name}/{attribute}").strip()

    @property
    def address(self) -> bytes:
        return _octets(self.sysfs("address"))

    @property
    def broadcast(self) -> bytes:
        return _octets(self.sysfs("broadcast"))

    @property
    def broadcast_mgid(self) -> IPv6Address:
        return IPv6Address(self.broadcast[4:])

    @property
    def qpn(self) -> int:
        return int.from_bytes(self.address[1:4], "big")

    @property
    def qp(self) -> Qp:
        return self.port.hca.qp(self.qpn)

    def child_command(self, name: str) -> str:
        """For ip. Stock has a transmit queue for each CPU, and mlx5 sets one of them aside."""
        queues = "numtxqueues 8 " * any(qp.type == "underlay" for qp in self.port.hca.qps())
        return f"link add link {self.name} name {name} {queues}type ipoib"

    @property
    def verbs_qp(self) -> Qp:
        """For a look at its rings and CQs, which the accelerated path keeps elsewhere."""
        if (qp := self.qp).type != "UD":
            raise NotOnCard("it looks into the rings of plain verbs")
        return qp

    @property
    def mtu(self) -> int:
        return int(self.sysfs("mtu"))

    @property
    def carrier(self) -> bool:
        """Raises OSError while the interface is down."""
        return self.sysfs("carrier") == "1"

    @property
    def carrier_losses(self) -> int:
        return int(self.sysfs("carrier_down_count"))

    def set_mode(self, mode: str) -> None:
        """A child that was made by netlink has no file for it."""
        if self.namespace.exists(file := f"/sys/class/net/{self.name}/mode"):
            self.namespace.write(file, f"{mode}\n")
        else:
            self.namespace.run(f"ip link set {self.name} type ipoib mode {mode}")

    def trust_icrc(self, on: bool = True) -> None:
        self.namespace.run(f"ethtool --set-priv-flags {self.name} trust-icrc "
                           f"{'on' if on else 'off'}")

    def set_channels(self, count: int) -> None:
        self.namespace.run(f"ethtool -L {self.name} combined {count}")

    def channels(self) -> list[dict[str, int]]:
        """The status file's line for each: vector, peers, outgoing, accepted and slots."""
        pattern = r"vector (\d+), (\d+) peers, (\d+) outgoing, (\d+) accepted, (\d+) slots"
        return [dict(zip(["vector", "peers", "outgoing", "accepted", "slots"], map(int, numbers)))
                for numbers in re.findall(pattern, self.debugfs("status"))]

    def up(self) -> None:
        self.namespace.run(f"ip link set {self.name} up")

    def down(self, timeout: float = 60) -> None:
        self.namespace.run(f"ip link set {self.name} down", timeout=timeout)

    def set_up(self, up: bool) -> None:
        """As up() and down(), but without the cost of a process. Raises OSError."""
        flags = int(self.sysfs("flags"), 0)
        self.namespace.write(f"/sys/class/net/{self.name}/flags", f"{flags & ~1 | up:#x}")

    def wait_for_carrier(self, on: bool = True, timeout: float = 30) -> None:
        __tracebackhide__ = True
        self.guest.wait_for(lambda: self.carrier == on,
                            f"{self} to {'gain' if on else 'lose'} carrier", timeout)

    def wait_until_ready(self, timeout: float = 30) -> None:
        """Until the stack has seen the carrier and every group on its list is attached."""
        __tracebackhide__ = True
        self.wait_for_carrier(timeout=timeout)
        self.guest.wait_for(lambda: self.sysfs("operstate") == "up", f"{self} to be up", timeout)
        self.guest.wait_for(lambda: self.attached() == self.wanted(),
                            f"{self} to be attached to exactly its groups", timeout)

    def has_tentative_address(self) -> bool:
        """Until this ends, the stack has yet to join that IPv6 address's group, or to use it."""
        rows = map(str.split, self.namespace.read("/proc/net/if_inet6").splitlines())
        return any(row[5] == self.name and int(row[4], 16) & IFA_F_TENTATIVE for row in rows)

    def wanted(self) -> set[IPv6Address]:
        """The broadcast group and those on the stack's multicast list."""
        rows = map(str.split, self.namespace.read("/proc/net/dev_mcast").splitlines())
        listed = {IPv6Address(_octets(row[4])[4:]) for row in rows if row[1] == self.name}
        return listed | {self.broadcast_mgid}

    def attached(self) -> set[IPv6Address]:
        """The groups for which the HCA delivers to this interface."""
        qpn = self.qpn
        return {group.mgid for group in self.port.hca.groups() if qpn in group.qpns}

    def statistic(self, name: str) -> int:
        return int(self.sysfs(f"statistics/{name}"))

    def counters(self) -> dict[str, int]:
        """ethtool -S, in its order."""
        output = self.namespace.run(f"ethtool -S {self.name}").out
        return {name: int(value) for name, value in re.findall(r"(\w+): (\d+)", output)}

    def tx_drops(self) -> int:
        """Our driver's own. tx_dropped also counts what the stack sent before the carrier came."""
        return sum(count for name, count in self.counters().items() if name.startswith("tx_drop_"))

    def features(self) -> dict[str, bool]:
        """ethtool -k"""
        output = self.namespace.run(f"ethtool -k {self.name}").out
        return {name: state == "on" for name, state in re.findall(r"([\w-]+): (on|off)", output)}

    def debugfs(self, kind: str) -> str:
        """A debugfs file, whose name is longer if another namespace took it."""
        qualified = f"{DEBUGFS}/{self.name}@{self.port.hca.device}.{self.port.number}."
        for file in self.guest.listdir(DEBUGFS):
            match = re.fullmatch(rf"{re.escape(qualified)}(\w+)_{kind}", f"{DEBUGFS}/{file}")
            if match and int(match[1], 16) == self.qpn:
                return self.guest.read(match[0])
        return self.guest.read(f"{DEBUGFS}/{self.name}_{kind}")

    def journal(self) -> str:
        return self.debugfs("journal")

    def status(self) -> dict[str, str]:
        return dict(re.findall(r"^(\w+): (.*)", self.debugfs("status"), re.M))

    def groups(self) -> Records:
        return self._records("mcg")

    def paths(self) -> Records:
        return self._records("path")

    def connections(self, direction: str) -> list[dict[str, str]]:
        """The rows of the connection table that go "out" or come "in"."""
        heading, *lines = self.debugfs("connections").splitlines()
        columns = heading.split()
        rows = [dict(zip(columns, line.split(maxsplit=len(columns) - 1))) for line in lines]
        return [row for row in rows if row["dir"] == direction]

    def wait_for_connection(self, timeout: float = 60) -> None:
        """Until an outgoing connection is carrying packets."""
        __tracebackhide__ = True
        self.guest.wait_for(
            lambda: any(int(row["packets"]) > 1 for row in self.connections("out")),
            f"{self} to send over a connection", timeout)

    def _records(self, kind: str) -> Records:
        return {IPv6Address(gid): dict(re.findall(r"(\w+): +(.*)", fields))
                for gid, fields in re.findall(r"GID: (\S+)\n((?:  .*\n)*)", self.debugfs(kind))}


def interfaces(namespace: Namespace, port: Port) -> list[Interface]:
    """A port's interfaces in a namespace, recognised by the GUID in their address."""
    guid = port.guid.to_bytes(8, "big")
    found = []
    for name in namespace.listdir("/sys/class/net"):
        # One that is just coming or going has no address to read, and nor has bonding_masters.
        with contextlib.suppress(OSError):
            if (interface := Interface(namespace, name, port)).address[12:] == guid:
                found.append(interface)
    return found
