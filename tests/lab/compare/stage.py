# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The subnet on which a round of "make compare" is played, and what each step does to it."""

import functools
import signal
from typing import Callable

from lab.load import traffic
from lab.net import fabric
from lab.net.fabric import Event, MadFaults, MadRule
from lab.net.interface import Interface
from lab.net.opensm import OpenSm, Partition
from lab.net.subnet import Node, Subnet, ip
from lab.vm.guest import Process
from .plan import CHILD, CROWD, NODES, PARENT, Plan, Step, lift

CHILD_PKEY = 0x0001
CROWD_SIZE = 20
SA_BUSY = 0x0001
RECEIVE_RING = 64  # ample for a probe, and quicker to fill than the default
# Sweeps would be most of the cost of an idle spell, so every step that needs one asks for it.
SWEEP_SECONDS = 120
# By default the stack trusts a neighbour for 15 to 45 s, at random, and so would check it in
# different steps under the two drivers. With these it always has to by the next step. Trust must
# outlast two delays, or two nodes' IPv6 probes keep each other going through an idle spell.
NEIGHBOUR_SETTINGS = {"base_reachable_time_ms": 10000, "delay_first_probe_time": 2}
# The stack looks at lost carriers once a second, so it is chance whether it sees a shorter loss.
OUTAGE_SECONDS = 2

SA_RULES: dict[str, Callable[[MadFaults], MadRule]] = {
    "silent": lambda where: where.silence_sa(),
    "busy": lambda where: where.mad_rule("reject", mgmt_class=fabric.CLASS_SA, status=SA_BUSY),
    "slow": lambda where: where.delay_sa(400),
    "refuses joins": lambda where: where.refuse_joins(),
    "refuses paths": lambda where: where.refuse_paths(),
}

Undo = Callable[[], object]


def addresses(node: str, name: str) -> tuple[str, str]:
    """An interface's own, in IPv4 and IPv6."""
    number = NODES.index(node) + 1
    if name == PARENT:
        return f"192.0.2.{number}", f"2001:db8::{number}"
    return f"198.51.100.{number}", f"2001:db8:1::{number}"


class Stage:
    """Each action of a plan is a method. That of a fault returns what lifts it."""

    def __init__(self, subnet: Subnet, plan: Plan, trust_icrc: bool = False) -> None:
        self.subnet = subnet
        self._trust_icrc = trust_icrc
        self.guest = subnet.guest
        self.faults: dict[Step, Undo] = {}
        self.ifindexes: dict[tuple[str, str], int] = {}  # by node and interface
        self.members: dict[tuple[str, str, str], Process] = {}  # the same, and by group
        self._expelled: list[str] = []
        self._limited: list[str] = []
        self._qkey = Partition.qkey
        self._mlids_shifted = False
        self._standby = OpenSm(subnet.add_hca("standby", "generic").port(), "/run/opensm-standby")
        self._master: OpenSm | None = subnet.sm
        subnet.fabric.on_new_link = self._request_sweep
        for sm in subnet.sm, self._standby:
            sm.options["sweep_interval"] = SWEEP_SECONDS
        subnet.sm.restart()
        subnet.driver.load(recv_queue_size=RECEIVE_RING)
        self.nodes = {name: subnet.add_nodes(name, profile=None if subnet.card else profile)[0]
                      for name, profile in zip(NODES, plan.profiles)}
        self._repartition()
        for node in NODES:
            self._adopt(node, PARENT)
        for step in plan.opening:
            self.take(step)

    def take(self, step: Step) -> None:
        if step.lifts:
            self.faults.pop(next(fault for fault in self.faults if lift(fault) == step))()
        elif undo := getattr(self, step.action)(*step.arguments):
            self.faults[step] = undo

    def close(self) -> None:
        self._standby.stop()

    def interface(self, node: str, name: str) -> Interface:
        return Interface(self.nodes[node], name, self.nodes[node].port)

    def _each(self, node: str) -> list[Node]:
        return list(self.nodes.values()) if node == "all" else [self.nodes[node]]

    def _adopt(self, node: str, name: str) -> None:
        self.ifindexes[node, name] = int(self.interface(node, name).sysfs("ifindex"))
        if self._trust_icrc:
            self.interface(node, name).trust_icrc()
        for family in "ipv4", "ipv6":
            for setting, value in NEIGHBOUR_SETTINGS.items():
                self.nodes[node].write(f"/proc/sys/net/{family}/neigh/{name}/{setting}", f"{value}")

    def _request_sweep(self) -> None:
        if self._master:
            self._master.request_sweep()

    def _partitions(self) -> list[Partition]:
        members = [f"{node.port.guid:#x}={'limited' if name in self._limited else 'full'}"
                   for name, node in self.nodes.items() if name not in self._expelled]
        child = Partition(CHILD_PKEY, ", ".join(members), qkey=self._qkey)
        return [*[Partition(0x0002), Partition(0x0003)] * self._mlids_shifted,
                Partition(qkey=self._qkey), *[child] * ("all" not in self._expelled)]

    def _repartition(self) -> None:
        """A dead SM hears of it when it returns."""
        if self._master:
            self._master.reconfigure(*self._partitions())

    def _note_in_partition(self, names: list[str], node: str) -> Undo:
        def undo() -> None:
            names.remove(node)
            self._repartition()

        names.append(node)
        self._repartition()
        return undo

    def _start_sm(self) -> None:
        self.subnet.sm.start(*self._partitions())
        self._master = self.subnet.sm

    # Faults

    def kill_sm(self) -> Undo:
        assert self._master
        self._master.stop()
        self._master = None
        return self._start_sm

    def upset_sa(self, node: str, how: str) -> Undo:
        return SA_RULES[how](self.subnet.fabric if node == "all" else self.nodes[node].port).remove

    def cable_out(self, node: str) -> Undo:
        self.nodes[node].port.cable_out()
        self._request_sweep()
        return self.nodes[node].port.cable_in

    def silence(self, node: str) -> Undo:
        self.nodes[node].port.silence()
        return functools.partial(self.nodes[node].port.silence, False)

    def stall(self, node: str) -> Undo:
        self.nodes[node].port.stall_sends()
        return functools.partial(self.nodes[node].port.stall_sends, False)

    def down(self, node: str) -> Undo:
        self.nodes[node].ib0.set_up(False)
        return functools.partial(self.nodes[node].ib0.set_up, True)

    def expel(self, node: str) -> Undo:
        """From the children's partition. Without anyone, the partition itself goes."""
        return self._note_in_partition(self._expelled, node)

    def limit(self, node: str) -> Undo:
        """To limited membership of the children's partition."""
        return self._note_in_partition(self._limited, node)

    # What administrators and programs do on a node

    def idle(self, seconds: int) -> None:
        self.guest.idle(seconds)

    def mode(self, node: str, name: str, mode: str) -> None:
        ip(self.nodes[node], f"link set {name} type ipoib mode {mode}")

    def mtu(self, node: str, name: str, mtu: int) -> None:
        self.nodes[node].write(f"/sys/class/net/{name}/mtu", f"{mtu}")

    def bounce(self, node: str, name: str) -> None:
        for up in False, True:
            self.interface(node, name).set_up(up)

    def join(self, node: str, name: str, group: str) -> None:
        member = traffic.Tool(self.nodes[node], "udp-receive", join=group, dev=name,
                              spread=CROWD_SIZE if group == CROWD else None).process
        # It is there only to hold its sockets, and would wake the guest every second.
        member.signal(signal.SIGSTOP)
        self.members[node, name, group] = member

    def leave(self, node: str, name: str, group: str) -> None:
        self.members.pop((node, name, group)).stop(signal.SIGKILL)

    def add_child(self, node: str) -> None:
        ipv4, ipv6 = addresses(node, CHILD)
        ip(self.nodes[node],
           f"{self.nodes[node].ib0.child_command(CHILD)} pkey {CHILD_PKEY | 0x8000:#x}",
           f"address add {ipv4}/24 dev {CHILD}", f"address add {ipv6}/64 dev {CHILD}",
           f"link set {CHILD} up")
        self._adopt(node, CHILD)

    def delete_child(self, node: str) -> None:
        ip(self.nodes[node], f"link delete {CHILD}")
        del self.ifindexes[node, CHILD]
        for member in [member for member in self.members if member[:2] == (node, CHILD)]:
            self.leave(*member)

    def flush_neighbours(self, node: str) -> None:
        for each in self._each(node):
            each.run("ip neigh flush all")

    # What happens to the subnet

    def reregister(self, node: str) -> None:
        for each in self._each(node):
            each.port.raise_event(Event.CLIENT_REREGISTER)

    def replug(self, node: str) -> None:
        plug_in = self.cable_out(node)
        self.guest.idle(OUTAGE_SECONDS)
        plug_in()

    def reboot_switch(self) -> None:
        self.subnet.fabric.switch_off()
        self.guest.idle(OUTAGE_SECONDS)
        self.subnet.fabric.switch_on()

    def restart_sm(self, how: str) -> None:
        self._mlids_shifted ^= how == "new MLIDs"
        self._qkey += how == "new Q_Key"
        self.kill_sm()()

    def hand_over(self) -> None:
        """The first SM dies, and a standby takes its place."""
        self._standby.stand_by(self.subnet.sm)
        self.kill_sm()
        self._standby.wait_for_mastery()
        self._master = self._standby

    def hand_back(self) -> None:
        """The first SM returns, and the standby yields to its priority."""
        self._start_sm()
        self._standby.stop()

    def new_lid(self, node: str, lid: int) -> None:
        self.subnet.sm.move(self.nodes[node].port, lid)
