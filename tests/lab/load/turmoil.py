# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Every fault and administrative action, to be taken at random. soak.py judges the result."""

import contextlib
import errno
import random
from math import inf
from typing import Callable

from lab.net import fabric, wire
from lab.net.cards import LEAKY, MODELS, NotOnCard
from lab.net.fabric import Card, Cm, Event, Status
from lab.net.interface import interfaces
from lab.net.opensm import Partition
from lab.net.subnet import Node, Subnet
from lab.vm.guest import errno_name
from . import traffic
from .allocations import KINDS, Allocations

# Each node's HCA. With cards only the limits count, and a ConnectX always has SRQs.
HCAS: dict[str, tuple[str, dict[str, int]]] = {
    "a": ("mlx4", {}), "b": ("tavor", {}), "c": ("generic", {"max_srq_sge": 0})}
PARAMETERS = {"recv_queue_size": 16}
MLX5_GRACE = 200  # seconds; mlx5 asks for 30 to 180 after a recovery, by the kind of function
# The first "ethtool -G" has the driver make the largest QPs, to find the card's limits. On the
# debug kernel behind an emulated IOMMU, that alone can take over a minute on a busy host.
COMMAND_PATIENCE = 300  # seconds
CHILD = Partition(0x0001)
PASSING_GROUPS = [f"239.9.0.{number}" for number in range(1, 5)]

# Not the queries of a port: if one of those fails, ib_core loses the event that it was for.
VERBS = ["create_ah", "create_cq", "create_qp", "create_srq", "modify_qp", "query_qp", "alloc_pd",
         "attach_mcast", "detach_mcast", "destroy_qp"]
PORT_EVENTS = [Event.CLIENT_REREGISTER, Event.SM_CHANGE, Event.PKEY_CHANGE, Event.LID_CHANGE,
               Event.GID_CHANGE]
QP_EVENTS = [Event.QP_FATAL, Event.QP_REQ_ERR, Event.QP_ACCESS_ERR, Event.COMM_EST,
             Event.SQ_DRAINED, Event.PATH_MIG_ERR]

Action = Callable[["Turmoil", Node], object]
WEIGHTS: dict[Action, float] = {}
CARD_WEIGHTS: dict[Action, float] = {}


def action(weight: float, table: dict[Action, float] = WEIGHTS) -> Callable[[Action], Action]:
    def register(function: Action) -> Action:
        table[function] = weight
        return function
    return register


class Turmoil:
    """The choices depend on the seed alone; what they meet depends on timing too."""

    def __init__(self, subnet: Subnet, seed: int) -> None:
        self.subnet = subnet
        self.guest = subnet.guest
        self.rng = random.Random(seed)
        self.reset_by_mlx4: set[Node] = set()
        self._last_death: dict[Node, float] = {}
        self.history: list[str] = []
        self.listeners: dict[tuple[str, str], traffic.Listener] = {}
        subnet.sm.reconfigure(Partition(), CHILD)
        subnet.driver.load(**PARAMETERS)
        self._hcas = HCAS if not subnet.card else {
            name: (subnet.profile, limits if subnet.card in ("arbel", "tavor") else {})
            for name, (_, limits) in HCAS.items()}
        self.nodes = [subnet.add_nodes(name, profile=profile, up=True, **limits)[0]
                      for name, (profile, limits) in self._hcas.items()]
        for node in self.nodes:
            node.ib0.trust_icrc()
        self._weights = WEIGHTS | (CARD_WEIGHTS if subnet.card else {})
        self._memory = self._allocations()
        self._accelerated = bool(subnet.card and MODELS[subnet.card].accelerated)

    def _allocations(self) -> list[Allocations]:
        return [Allocations(self.guest, kind) for kind in KINDS if self.subnet.card not in LEAKY]

    def leave_out(self, unwanted: Action) -> None:
        del self._weights[unwanted]

    def act(self) -> None:
        while True:
            try:
                return self._try_to_act()
            except NotOnCard:
                self.history.pop()

    def _try_to_act(self) -> None:
        chosen, = self.rng.choices(list(self._weights), list(self._weights.values()))
        node = self.rng.choice(self.nodes)
        self.history.append(f"[{self.guest.now():11.6f}] {chosen.__name__} {node.name}")
        try:
            detail = chosen(self, node)
        except OSError as error:
            # A command may fail with the verb or allocation, or find its object gone.
            detail = errno_name(error)
        self.history[-1] += "" if detail is None else f": {detail}"
        self.guest.sleep(self.rng.choice([0, 0, 0.002, 0.01, 0.03, 0.15]))

    def lift(self) -> None:
        self.subnet.fabric.clear_faults()
        for memory in self._memory:
            memory.stop()

    def _pick(self, index: float, objects: list[int]) -> int:
        if not objects:
            raise OSError(errno.ENOENT, "there is none")
        return objects[int(index * len(objects))]

    def _our_qps(self, node: Node) -> list[fabric.Qp]:
        """mlx5 tells nobody when the other queues of its accelerated path fail."""
        return [qp for qp in node.port.qps() if qp.type in ("UD", "RC")]

    def _count(self) -> int:
        return self.rng.choice([1, 1, 2, 10])

    def _command(self, node: Node, command: str) -> str:
        return f"{command} = {node.run(command, check=False, timeout=COMMAND_PATIENCE).rc}"

    def _write(self, node: Node, file: str, *values: object) -> str:
        value = self.rng.choice(values)
        node.write(f"/sys/class/net/ib0/{file}", f"{value}\n")
        return f"{file} {value}"

    @action(12)
    def lift_faults(self, node: Node) -> None:
        self.lift()
        node.ib0.set_up(True)

    @action(1.5)
    def cable(self, node: Node) -> None:
        node.port.cable_out()
        if self.rng.random() < 0.7:
            node.port.cable_in()

    @action(3)
    def impede_port(self, node: Node) -> str:
        impede = self.rng.choice([node.port.silence, node.port.stall_sends] * 3 + [node.port.hold])
        impede()
        return impede.__name__

    @action(0.3)
    def reboot_switch(self, node: Node) -> None:
        self.subnet.fabric.reboot_switch()

    @action(0.15)
    def restart_sm(self, node: Node) -> None:
        self.lift()
        self.subnet.sm.restart()

    @action(0.1)
    def new_lid(self, node: Node) -> int:
        lid = 0x100 * (self.nodes.index(node) + 1) + self.rng.randrange(0x100)
        self.lift()
        self.subnet.sm.move(node.port, lid)
        return lid

    @action(0.2)
    def repartition(self, node: Node) -> int:
        partitions = self.rng.choice([[Partition()], [Partition(), CHILD]])
        self.lift()
        self.subnet.sm.reconfigure(*partitions)
        return len(partitions)

    @action(5)
    def port_event(self, node: Node) -> str:
        event = self.rng.choice(PORT_EVENTS)
        node.port.raise_event(event)
        return event.name

    @action(14)
    def fail_work(self, node: Node) -> str:
        port, hca = node.port, node.hca
        faults: list[Callable[[int], None]] = [
            port.fail_send, port.fail_receive, port.fail_rc_send, port.fail_rc_receive,
            port.lose_rc_packets, port.starve_rc, hca.lose_interrupt, hca.lose_last_wqe]
        fail, count = self.rng.choice(faults), self._count()
        if self._accelerated and fail in (port.fail_send, port.fail_receive, hca.lose_interrupt):
            raise NotOnCard("these meet bugs in mlx5: see Documentation/contributing/cards.md")
        fail(count)
        return f"{fail.__name__} {count}"

    @action(2)
    def fail_remotely(self, node: Node) -> str:
        status = self.rng.choice([Status.REM_ACCESS_ERR, Status.REM_INV_REQ_ERR])
        node.port.fail_rc_send(self._count(), status)
        return status.name

    @action(4)
    def refuse_posts(self, node: Node) -> str:
        refuse = self.rng.choice([node.port.refuse_post_send, node.port.refuse_post_recv,
                                  node.hca.refuse_post_srq])
        refuse(self.rng.randrange(3), self._count())
        return refuse.__name__

    @action(6)
    def qp_event(self, node: Node) -> str:
        event = self.rng.choice(QP_EVENTS)
        qpn = self._pick(self.rng.random(), [qp.qpn for qp in self._our_qps(node)])
        node.hca.raise_qp_event(qpn, event)
        return f"{event.name} on {qpn:#x}"

    @action(1)
    def cq_error(self, node: Node) -> int:
        cqn = self._pick(self.rng.random(),
                         [cq for qp in self._our_qps(node) for cq in (qp.send_cq, qp.recv_cq)])
        node.hca.fail_cq(cqn)
        return cqn

    @action(1.5)
    def srq_error(self, node: Node) -> None:
        srqn = self._pick(self.rng.random(), [srq.srqn for srq in node.hca.srqs()])
        node.hca.raise_srq_event(srqn)

    @action(6)
    def fail_verb(self, node: Node) -> str:
        verb, count = self.rng.choice(VERBS), self._count()
        node.hca.fail_verb(verb, count, skip=self.rng.randrange(3))
        return f"{verb} {count}"

    @action(2)
    def slow_verb(self, node: Node) -> str:
        verb = self.rng.choice(VERBS)
        node.hca.slow_verb(verb, self.rng.choice([5, 50]), self._count())
        return verb

    @action(3)
    def fail_allocations(self, node: Node) -> str:
        if not self._memory:
            raise NotOnCard("its provider does not survive that")
        memory = self.rng.choice(self._memory)
        memory.fail(self.rng.choice([10, 50, 100]), self._count())
        return memory.kind

    @action(6)
    def upset_sa(self, node: Node) -> str:
        port = node.port
        faults: dict[str, Callable[[int], object]] = {
            "drop": lambda count: port.mad_rule("drop", mgmt_class=fabric.CLASS_SA, count=count),
            "delay": lambda count: port.delay_sa(300, count=count),
            "refuse joins": lambda count: port.refuse_joins(count=count),
            "refuse paths": lambda count: port.refuse_paths(count=count)}
        name, count = self.rng.choice(list(faults)), self._count()
        faults[name](count)
        return f"{name} {count}"

    @action(4)
    def upset_cm(self, node: Node) -> str:
        how = self.rng.choice(["drop", "delay", "reorder"])
        message = self.rng.choice([Cm.REQ, Cm.REP, Cm.RTU, Cm.DREQ, Cm.DREP, Cm.REJ])
        node.port.mad_rule(how, mgmt_class=fabric.CLASS_CM, attribute=message, count=self._count(),
                           delay_ms=None if how == "drop" else 300)
        return f"{how} {message.name}"

    @action(2)
    def garbage(self, node: Node) -> None:
        frame = wire.frame(self.rng.choice([wire.IPV4, wire.ARP, wire.IPV6]),
                           self.rng.randbytes(300))[:self.rng.randrange(300)]
        node.port.inject(node.ib0.qpn, frame, qkey=Partition.qkey, pkey=0xFFFF)

    @action(3)
    def down(self, node: Node) -> None:
        again = self.rng.random() < 0.8
        node.ib0.set_up(False)
        node.ib0.set_up(again)

    @action(7)
    def mode(self, node: Node) -> str:
        return self._write(node, "mode", "connected", "connected", "datagram")

    @action(2)
    def mtu(self, node: Node) -> str:
        return self._write(node, "mtu", 1500, 2044, 2044, 9000, 65520)

    @action(2)
    def child(self, node: Node) -> None:
        if node.exists("/sys/class/net/ib0.8001"):
            node.write("/sys/class/net/ib0/delete_child", "0x8001")
        else:
            node.write("/sys/class/net/ib0/create_child", "0x8001")
            node.write("/sys/class/net/ib0.8001/flags", "0x1003")

    @action(2)
    def join_or_leave(self, node: Node) -> str:
        key = node.name, self.rng.choice(PASSING_GROUPS)
        if key in self.listeners:
            self.listeners.pop(key).close()
        else:
            self.listeners[key] = traffic.Listener(node, key[1])
        return key[1]

    @action(1.5)
    def tool(self, node: Node) -> str:
        return self._command(node, self.rng.choice([
            "ethtool -G ib0 rx 8 tx 128", "ethtool -G ib0 rx 32 tx 256", "ethtool -K ib0 gro off",
            "ethtool -K ib0 gro on", "ethtool -C ib0 rx-usecs 50 rx-frames 8",
            "ip neigh flush dev ib0"]))

    @action(2.5)
    def channels(self, node: Node) -> str:
        return self._command(node, f"ethtool -L ib0 combined {self.rng.choice([1, 2, 2, 4])}")

    @action(2)
    def trust_icrc(self, node: Node) -> str:
        setting = self.rng.choice(["on", "on", "on", "off"])
        return self._command(node, f"ethtool --set-priv-flags ib0 trust-icrc {setting}")

    @action(2)
    def read_debugfs(self, node: Node) -> None:
        node.ib0.debugfs(self.rng.choice(["status", "mcg", "path", "connections"]))

    @action(0.2)
    def replace_hca(self, node: Node) -> str:
        death = self.rng.choice(["none"] if self.subnet.card else ["none", "loud", "silent"])
        self._check_removable(node)
        self.lift()
        if death != "none":
            node.hca.die(death == "loud")
        node.hca.remove()
        profile, limits = self._hcas[node.name]
        self.subnet.add_named_hca(node.hca.name, profile, 1, **limits)
        self._adopt(node)
        return f"death: {death}"

    @action(1.5, CARD_WEIGHTS)
    def slow_firmware(self, node: Node) -> None:
        node.hca.slow_verb("command", self.rng.choice([5, 50]), 10 * self._count())

    @action(0.3, CARD_WEIGHTS)
    def restart_card(self, node: Node) -> str:
        assert isinstance(node.hca, Card)
        how = self.rng.choice(["catastrophic error", "unbound"])
        self.lift()
        if how == "unbound":
            self._check_removable(node)
            node.hca.unbind()
            node.hca.bind()
        else:
            self._kill_card(node)
        self.guest.wait_for(lambda: interfaces(self.guest, node.port), "a new interface", 60)
        self._adopt(node)
        return how

    @action(0.1)
    def reload(self, node: Node) -> None:
        self.lift()
        self.subnet.driver.unload()
        self.subnet.driver.load(**PARAMETERS)
        self._memory = self._allocations()
        self._adopt(*self.nodes)

    def _kill_card(self, node: Node) -> None:
        now = self.guest.now()
        if self.subnet.profile == "mlx5" and now < self._last_death.get(node, -inf) + MLX5_GRACE:
            raise NotOnCard("mlx5 gives up on a card that dies again so soon")
        self._last_death[node] = now
        node.hca.die()
        self.reset_by_mlx4 |= {node} if self.subnet.card == "connectx3" else set()

    def _check_removable(self, node: Node) -> None:
        if node in self.reset_by_mlx4:
            raise NotOnCard("a bug in mlx4 would turn lockdep off")

    def _adopt(self, *nodes: Node) -> None:
        self.subnet.configure(*nodes, up=False)
        for node in nodes:
            with contextlib.suppress(OSError):
                node.ib0.set_up(True)
