# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The software InfiniBand fabric in a guest, driven through its debugfs files.

Documentation/contributing/fabric.md describes the profiles, rules, counters and faults.
"""

from __future__ import annotations

import errno
import itertools
from dataclasses import dataclass
from ipaddress import IPv6Address
from typing import TYPE_CHECKING, Callable, Sequence

from . import cards
from .fabric_records import (Cm as Cm, Cq as Cq, Event as Event, Group as Group, Qp as Qp,
                             Srq as Srq, Status as Status)

if TYPE_CHECKING:
    from lab.vm.guest import Guest

ROOT = "/sys/kernel/debug/ibfabric"
PROFILES = ("tavor", "arbel", "mlx4", "mlx5", "rdmavt", "generic")

FOREVER = -1  # as a fault's count: until it is cleared
MULTICAST_QPN = 0xFFFFFF
CORE = "ib_core"  # owns the objects of the MAD layer and of the SA and CM clients

CLASS_SA, CLASS_CM = 0x03, 0x07
METHOD_GET, METHOD_SET, METHOD_DELETE = 0x01, 0x02, 0x15
METHOD_GET_RESP = 0x81
ATTR_PATH_RECORD, ATTR_MCMEMBER_RECORD = 0x35, 0x38
SA_REQUEST_INVALID, SA_NO_RECORDS = 0x0200, 0x0300

# Offsets from the start of an SA MAD.
SA_RECORD = 56
MCMEMBER_MGID = SA_RECORD
MCMEMBER_MTU = SA_RECORD + 38
MCMEMBER_RATE = SA_RECORD + 42
MCMEMBER_JOIN_STATE = SA_RECORD + 48
PATH_DGID = SA_RECORD + 8
PATH_HOP_LIMIT = SA_RECORD + 47
PATH_SL = SA_RECORD + 53
PATH_RATE = SA_RECORD + 55
PATH_LIFETIME = SA_RECORD + 56

# Offsets from the start of a CM MAD.
CM_MESSAGE = 24
REQ_SERVICE_ID = CM_MESSAGE + 8
REQ_ALTERNATE_PATH = CM_MESSAGE + 96
REQ_PRIVATE_DATA = CM_MESSAGE + 140
REP_PRIVATE_DATA = CM_MESSAGE + 36


@dataclass(frozen=True)
class Bytes:
    """Bytes of a MAD to match or overwrite; only the bits set in mask count."""

    offset: int
    value: bytes
    mask: bytes | None = None

    def __str__(self) -> str:
        mask = b"\xff" * len(self.value) if self.mask is None else self.mask
        return f"{self.offset}:{self.value.hex()}:{mask.hex()}"


def _gid(gid: str | IPv6Address) -> bytes:
    return IPv6Address(gid).packed


def _numbers(record: dict[str, str]) -> dict[str, int]:
    return {key: int(value, 0) for key, value in record.items()}


class MadRule:
    """An installed MAD rule. As a context manager it removes itself."""

    def __init__(self, fabric: Fabric, number: int) -> None:
        self.fabric = fabric
        self.number = number

    @property
    def hits(self) -> int:
        """How many MADs the rule has acted on."""
        rules = self.fabric.records("mad_rules")
        return next(int(rule["hits"]) for rule in rules if int(rule["id"]) == self.number)

    def remove(self) -> None:
        """Delete the rule and let go of the MADs that it holds."""
        self.fabric.command("mad_rule_remove", id=self.number)

    def __enter__(self) -> MadRule:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


class MadFaults:
    """MAD rules, for the requests that one port or any port sends and the answers to them."""

    fabric: Fabric

    def _address(self) -> dict[str, object]:
        return {}

    def mad_rule(self, action: str, *, mgmt_class: int | None = None, method: int | None = None,
                 attribute: int | None = None, match: Sequence[Bytes] = (),
                 count: int = FOREVER, delay_ms: int | None = None,
                 patch: Bytes | None = None, status: int | None = None) -> MadRule:
        """Install a rule whose action is drop, delay, reorder, patch or reject."""
        rule = MadRule(self.fabric, next(self.fabric.rule_numbers))
        matches = {f"match{index}": bits for index, bits in enumerate(match)}
        self.fabric.command("mad_rule", **self._address(), id=rule.number, action=action,
                            mgmt_class=mgmt_class, method=method, attribute=attribute,
                            count=count, delay_ms=delay_ms, patch=patch, status=status, **matches)
        return rule

    def silence_sa(self) -> MadRule:
        """The SA neither sees requests nor answers them."""
        return self.mad_rule("drop", mgmt_class=CLASS_SA)

    def delay_sa(self, delay_ms: int, *, method: int = METHOD_GET_RESP,
                 attribute: int | None = None, count: int = FOREVER) -> MadRule:
        """SA MADs arrive late: by default the answers to joins and path queries."""
        return self.mad_rule("delay", mgmt_class=CLASS_SA, method=method, attribute=attribute,
                             delay_ms=delay_ms, count=count)

    def slow_joins(self) -> MadRule:
        """OpenSM answers a join before it programs the switch. This lets the switch be first."""
        return self.delay_sa(200, attribute=ATTR_MCMEMBER_RECORD)

    def refuse_joins(self, *, mgid: str | IPv6Address | None = None,
                     join_state: int | None = None, status: int = SA_REQUEST_INVALID,
                     count: int = FOREVER) -> MadRule:
        """The SA refuses joins: all, or those with this MGID or JoinState."""
        match = []
        if mgid is not None:
            match.append(Bytes(MCMEMBER_MGID, _gid(mgid)))
        if join_state is not None:
            match.append(Bytes(MCMEMBER_JOIN_STATE, bytes([join_state]), b"\x0f"))
        return self.mad_rule("reject", mgmt_class=CLASS_SA, method=METHOD_SET,
                             attribute=ATTR_MCMEMBER_RECORD, match=match, status=status,
                             count=count)

    def refuse_paths(self, *, dgid: str | IPv6Address | None = None,
                     status: int = SA_NO_RECORDS, count: int = FOREVER) -> MadRule:
        """The SA knows no path: to anywhere, or to this GID."""
        match = [] if dgid is None else [Bytes(PATH_DGID, _gid(dgid))]
        return self.mad_rule("reject", mgmt_class=CLASS_SA, method=METHOD_GET,
                             attribute=ATTR_PATH_RECORD, match=match, status=status, count=count)

    def patch_sa(self, attribute: int, patch: Bytes, count: int = FOREVER) -> MadRule:
        """Overwrite bytes of the SA's answers that carry this attribute."""
        return self.mad_rule("patch", mgmt_class=CLASS_SA, method=METHOD_GET_RESP,
                             attribute=attribute, patch=patch, count=count)

    def route_paths(self, hop_limit: int = 2) -> MadRule:
        """Path records come back with a hop limit, as those that cross a router do."""
        return self.patch_sa(ATTR_PATH_RECORD, Bytes(PATH_HOP_LIMIT, bytes([hop_limit])))

    def drop_cm(self, message: Cm | None = None, count: int = FOREVER) -> MadRule:
        """CM messages are lost. As with all CM faults, a port's rule takes those that it sends."""
        return self.mad_rule("drop", mgmt_class=CLASS_CM, attribute=message, count=count)

    def delay_cm(self, delay_ms: int, message: Cm | None = None, count: int = FOREVER) -> MadRule:
        """CM messages arrive late; with a delay of 0, only when the rule is removed."""
        return self.mad_rule("delay", mgmt_class=CLASS_CM, attribute=message, delay_ms=delay_ms,
                             count=count)

    def reorder_cm(self, message: Cm | None = None, count: int = FOREVER) -> MadRule:
        """A CM message waits until the next one that matches has overtaken it."""
        return self.mad_rule("reorder", mgmt_class=CLASS_CM, attribute=message, count=count)

    def patch_cm(self, message: Cm, offset: int, value: bytes, count: int = FOREVER) -> MadRule:
        """Overwrite bytes of a CM message, such as those at REP_PRIVATE_DATA."""
        return self.mad_rule("patch", mgmt_class=CLASS_CM, attribute=message,
                             patch=Bytes(offset, value), count=count)


class Port(MadFaults):
    """One port of an HCA. Send and receive faults spare QP0 and QP1."""

    def __init__(self, hca: Hca, number: int) -> None:
        self.fabric = hca.fabric
        self.hca = hca
        self.number = number

    def __repr__(self) -> str:
        return f"{self.hca.name}/{self.number}"

    def _address(self) -> dict[str, object]:
        return {"hca": self.hca.name, "port": self.number}

    def _command(self, verb: str, **arguments: object) -> None:
        self.fabric.command(verb, **self._address(), **arguments)

    def _field(self, name: str) -> str:
        return self.hca.records("ports")[self.number - 1][name]

    @property
    def guid(self) -> int:
        return int(self._field("guid"), 0)

    @property
    def gid(self) -> IPv6Address:
        return IPv6Address(self._field("gid"))

    @property
    def lid(self) -> int:
        return int(self._field("lid"), 0)

    @property
    def state(self) -> str:
        """DOWN, INIT, ARMED or ACTIVE."""
        return self._field("state")

    @property
    def activated_ms(self) -> int:
        """When it last became active, on the guest's clock."""
        return int(self._field("activated_ms"))

    @property
    def mtu(self) -> int:
        """The active IB MTU in bytes."""
        return int(self._field("mtu"))

    @property
    def switch_port(self) -> int:
        return int(self._field("switch_port"))

    def wait_for_state(self, state: str = "ACTIVE", timeout: float = 30) -> None:
        self.fabric.guest.wait_for(lambda: self.state == state, f"port {self} to be {state}",
                                   timeout=timeout)

    def counters(self) -> dict[str, int]:
        return _numbers(self.hca.records("port_counters")[self.number - 1])

    def sa_requests_while_inactive(self) -> int:
        """All but ib_core's own queries for ClassPortInfo, which no driver can prevent."""
        counters = self.counters()
        return counters["sa_while_inactive"] - counters["sa_info_while_inactive"]

    def drops(self) -> dict[str, int]:
        """The drop counters that are not zero."""
        return {name: n for name, n in self.counters().items() if n and name.startswith("drop_")}

    def qps(self) -> list[Qp]:
        """The QPs on this port other than QP0 and QP1."""
        return [qp for qp in self.hca.qps() if qp.port == self.number and qp.qpn > 1]

    def connections(self) -> list[Qp]:
        """The RC QPs on this port."""
        return [qp for qp in self.qps() if qp.type == "RC"]

    def cable_out(self) -> None:
        self._command("cable", plugged=False)

    def cable_in(self) -> None:
        self._command("cable", plugged=True)
        self.fabric.on_new_link()

    def hold(self, state: str = "ARMED") -> None:
        """Keep the port from passing INIT or ARMED; one that is past it loses its link first."""
        self._command("hold", state=state)

    def release(self) -> None:
        self._command("hold", state="ACTIVE")

    def silence(self, on: bool = True) -> None:
        """Lose every packet in and out but SMPs, so that the port stays active."""
        self._command("silence", on=on)

    def stall_sends(self, on: bool = True) -> None:
        """Leave posted sends unexecuted. Flushes still happen."""
        self._command("stall", on=on)

    def fail_send(self, count: int = 1, status: Status = Status.LOC_QP_OP_ERR) -> None:
        """Complete the next UD sends in error, which leaves their QP in SQE."""
        self._command("fail_send", count=count, status=status)

    def fail_receive(self, count: int = 1, status: Status = Status.LOC_PROT_ERR,
                     fatal: bool = True) -> None:
        """Complete the next UD receives in error; if fatal, as on hardware, the QP fails too."""
        self._command("fail_recv", count=count, status=status, fatal=fatal)

    def fail_rc_send(self, count: int = 1, status: Status = Status.RETRY_EXC_ERR, *,
                     dlid: int | None = None, skip: int = 0) -> None:
        """Complete the next RC sends, to any LID or to this one, in error. Their QPs fail."""
        self._command("fail_rc_send", count=count, status=status, dlid=dlid, skip=skip)

    def fail_rc_receive(self, count: int = 1, status: Status = Status.LOC_PROT_ERR) -> None:
        """Complete the next RC receives in error. The QPs at both ends fail."""
        self._command("fail_rc_recv", count=count, status=status)

    def lose_rc_packets(self, count: int = 1, *, dlid: int | None = None, skip: int = 0) -> None:
        """Lose RC packets that this port sends, ACKs included. Datagrams still pass."""
        self._command("lose_rc", count=count, dlid=dlid, skip=skip)

    def starve_rc(self, count: int = FOREVER) -> None:
        """Answer RC messages with an RNR NAK, as if no buffer had been posted."""
        self._command("starve_rc", count=count)

    def deny_remote_access(self, count: int = 1, *, skip: int = 0) -> None:
        """Refuse RDMA reads and writes that come in, as for a bad key. Both QPs fail."""
        self._command("deny_access", count=count, skip=skip)

    def refuse_post_send(self, position: int = 0, count: int = 1,
                         error: int = errno.ENOMEM) -> None:
        """In the next chains that are long enough, take `position` requests and refuse the rest."""
        self._command("refuse_send", position=position, count=count, errno=error)

    def refuse_post_recv(self, position: int = 0, count: int = 1,
                         error: int = errno.ENOMEM) -> None:
        """As refuse_post_send, for receives."""
        self._command("refuse_recv", position=position, count=count, errno=error)

    def raise_event(self, event: Event) -> None:
        """Report a port event although nothing has changed."""
        self._command("port_event", event=event)

    def inject(self, qpn: int, payload: bytes, *, slid: int = 0xBFFF, source_qpn: int = 0xABCDE,
               dgid: str | IPv6Address | None = None, sgid: str | IPv6Address = "fe80::bad",
               qkey: int | None = None, pkey: int | None = None) -> None:
        """Deliver a UD packet as if from the wire, with a GRH if there is a dgid.

        The keys default to those of the QP. With a multicast dgid the packet goes to
        every QP attached to that group, and qpn only supplies the keys.
        """
        if qkey is None or pkey is None:
            target = self.hca.qp(qpn)
            qkey = target.qkey if qkey is None else qkey
            pkey = target.pkey | 0x8000 if pkey is None else pkey
        grh = {} if dgid is None else {"dgid": _gid(dgid).hex(), "sgid": _gid(sgid).hex()}
        self._command("inject", qpn=qpn, slid=slid, source_qpn=source_qpn, qkey=qkey, pkey=pkey,
                      data=payload.hex(), **grh)


class Hca:
    """A software HCA."""

    def __init__(self, fabric: Fabric, name: str) -> None:
        self.fabric = fabric
        self.name = name

    def __repr__(self) -> str:
        return self.name

    @property
    def device(self) -> str:
        """Its name in ib_core."""
        return self.name

    def _command(self, verb: str, **arguments: object) -> None:
        self.fabric.command(verb, hca=self.name, **arguments)

    def records(self, file: str) -> list[dict[str, str]]:
        return self.fabric.records(f"hcas/{self.name}/{file}")

    def remove(self) -> None:
        """Unregister the HCA; returns when every client has let go of it."""
        self._command("remove")

    def port(self, number: int = 1) -> Port:
        return Port(self, number)

    def ports(self) -> list[Port]:
        return [self.port(int(record["port"])) for record in self.records("ports")]

    def counters(self) -> dict[str, int]:
        return _numbers(self.records("counters")[0])

    def qps(self) -> list[Qp]:
        qps = []
        for record in self.records("qps"):
            kind, state, owner = record.pop("type"), record.pop("state"), record.pop("owner")
            qps.append(Qp(type=kind, state=state, owner=owner, **_numbers(record)))
        return qps

    def qp(self, qpn: int) -> Qp:
        return {qp.qpn: qp for qp in self.qps()}[qpn]

    def cq(self, cqn: int) -> Cq:
        record = {int(record["cqn"]): record for record in self.records("cqs")}[cqn]
        return Cq(owner=record.pop("owner"), **_numbers(record))

    def srqs(self) -> list[Srq]:
        """Leaves out those that mlx5 makes for itself."""
        return [Srq(owner=record.pop("owner"), **_numbers(record))
                for record in self.records("srqs") if record["owner"] != "ib_core"]

    def groups(self) -> list[Group]:
        """The multicast attach table, sorted by MGID."""
        def qpns(text: str) -> tuple[int, ...]:
            return tuple(int(qpn, 0) for qpn in text.split(",") if qpn)

        groups = [Group(IPv6Address(record["mgid"]), int(record["mlid"], 0), qpns(record["qpns"]),
                        qpns(record["deaf"])) for record in self.records("groups")]
        return sorted(groups, key=lambda group: group.mgid)

    def raise_qp_event(self, qpn: int, event: Event = Event.QP_FATAL) -> None:
        """Report a QP event. The three errors also move the QP to ERR."""
        self._command("qp_event", qpn=qpn, event=event)

    def raise_srq_event(self, srqn: int, event: Event = Event.SRQ_ERR) -> None:
        """Report an SRQ event. An error kills the SRQ and its QPs, with no last-WQE events."""
        self._command("srq_event", srqn=srqn, event=event)

    def delay_last_wqe(self, delay_ms: int, count: int = FOREVER) -> None:
        self._command("last_wqe", delay_ms=delay_ms, count=count)

    def lose_last_wqe(self, count: int = 1) -> None:
        self._command("last_wqe", count=count)

    def refuse_post_srq(self, position: int = 0, count: int = 1,
                        error: int = errno.ENOMEM) -> None:
        """As Port.refuse_post_send, for the HCA's SRQs."""
        self._command("refuse_srq", position=position, count=count, errno=error)

    def fail_cq(self, cqn: int) -> None:
        """Kill a CQ (Qp.send_cq or Qp.recv_cq) as an overrun does."""
        self._command("cq_error", cqn=cqn)

    def lose_interrupt(self, count: int = 1, cqn: int | None = None) -> None:
        """Disarm without calling the handler: this CQ, or any but the MAD layer's."""
        self._command("lose_interrupt", count=count, cqn=cqn)

    def fail_poll(self, cqn: int, count: int = 1) -> None:
        """Polls that find a completion return an error instead, and lose it."""
        self._command("fail_poll", cqn=cqn, count=count)

    def fail_verb(self, verb: str, count: int = 1, *, skip: int = 0,
                  error: int = errno.ENOMEM) -> None:
        """Let `skip` calls of a control verb (such as "create_qp") pass, then fail `count`."""
        self._command("verb", name=verb, count=count, skip=skip, errno=error)

    def slow_verb(self, verb: str, delay_ms: int, count: int = FOREVER) -> None:
        self._command("verb", name=verb, count=count, delay_ms=delay_ms)

    def die(self, loudly: bool = True) -> None:
        """Loudly: a fatal event, flushes and EIO, for good. Silently: nothing happens any more."""
        self._command("die", loudly=loudly)


class Card(Hca):
    """An emulated PCI card, under the kernel's own provider."""

    def __init__(self, fabric: Fabric, name: str, model: cards.Model) -> None:
        super().__init__(fabric, name)
        self.model = model

    @property
    def address(self) -> str:
        """On the PCI bus."""
        return next(record["parent"] for record in self.fabric.records("hca_list")
                    if record["name"] == self.name)

    @property
    def sysfs(self) -> str:
        return f"/sys/bus/pci/devices/{self.address}"

    @property
    def device(self) -> str:
        """The provider chooses it anew whenever it starts the card."""
        return self.fabric.guest.listdir(f"{self.sysfs}/infiniband")[0]

    def unbind(self) -> None:
        self.fabric.guest.write(f"{self.sysfs}/driver/unbind", self.address)

    def bind(self) -> None:
        self.fabric.guest.write(f"/sys/bus/pci/drivers/{self.model.pci_driver}/bind", self.address)

    def slow_commands(self, delay_ms: int, count: int = FOREVER) -> None:
        """Every firmware command takes this long, while traffic goes on."""
        self.slow_verb("command", delay_ms, count)


class Fabric(MadFaults):
    """The ibfabric module: one switch and the HCAs cabled to it."""

    def __init__(self, guest: Guest) -> None:
        self.fabric = self
        self.guest = guest
        self.rule_numbers = itertools.count(1)
        self.providers_tuned = False
        self.on_new_link: Callable[[], None] = lambda: None

    def command(self, verb: str, **arguments: object) -> None:
        """Write one command to the control file, leaving out arguments that are None."""
        words = [f"{key}={int(value) if isinstance(value, int) else value}"
                 for key, value in arguments.items() if value is not None]
        line = " ".join([verb, *words])
        try:
            self.guest.write(f"{ROOT}/control", f"{line}\n")
        except OSError as error:
            if error.errno == errno.EOPNOTSUPP:
                raise cards.NotOnCard(f"only a software HCA can do this: {line}") from None
            if error.errno == errno.EXFULL:
                raise cards.NotOnCard(f"a guest holds at most {cards.SLOTS} cards") from None
            raise

    def records(self, file: str) -> list[dict[str, str]]:
        """Read a debugfs file whose lines are key=value words."""
        lines = self.guest.read(f"{ROOT}/{file}").splitlines()
        return [dict(word.split("=", 1) for word in line.split()) for line in lines]

    def load(self, **parameters: int) -> None:
        """Load the module; its parameters are switch_ports and switch_mlids."""
        words = [f"{name}={value}" for name, value in parameters.items()]
        self.guest.run(" ".join(["modprobe ibfabric", *words]))

    def unload(self) -> None:
        """Unload the module, which removes its HCAs."""
        self.guest.run("rmmod ibfabric")

    def add_hca(self, name: str, profile: str = "mlx4", ports: int = 1, *, plugged: bool = True,
                max_sge: int | None = None, max_groups: int | None = None,
                max_srq_sge: int | None = None, mtu: int | None = None,
                max_entries: int | None = None, opa_mtu: int | None = None) -> Hca:
        """Add an HCA. Its GUIDs depend only on its name. With max_srq_sge=0 it has no SRQ."""
        self.command("add", name=name, profile=profile, ports=ports, plugged=plugged,
                     max_sge=max_sge, max_groups=max_groups, max_srq_sge=max_srq_sge, mtu=mtu,
                     max_entries=max_entries, opa_mtu=opa_mtu)
        if plugged:
            self.on_new_link()
        return Hca(self, name)

    def add_card(self, name: str, model: str, ports: int = 1, *, load_provider: bool = True,
                 **limits: int) -> Card:
        """Plug in a card. Returns when its provider has started it, if that is loaded."""
        if load_provider and not self.guest.exists(f"/sys/module/{cards.MODELS[model].provider}"):
            self.load_provider(model)
        self.command("add", name=name, card=model, ports=ports, **limits)
        self.on_new_link()
        return Card(self, name, cards.MODELS[model])

    def load_provider(self, model: str, **parameters: int) -> None:
        """Parameters are those of the card's PCI driver, and last until unload_providers()."""
        names = cards.MODELS[model]
        if parameters:
            self.unload_providers()
            self.providers_tuned = True
            words = [f"{name}={value}" for name, value in parameters.items()]
            self.guest.run(" ".join(["modprobe", names.pci_driver, *words]))
        self.guest.run(f"modprobe {names.provider}")

    def unload_providers(self) -> None:
        self.providers_tuned = False
        if loaded := [name for name in cards.MODULES if self.guest.exists(f"/sys/module/{name}")]:
            self.guest.run(f"rmmod {' '.join(loaded)}")

    def hcas(self) -> list[Hca]:
        return [Hca(self, record["name"]) for record in self.records("hca_list")]

    def violations(self) -> dict[str, int]:
        """The rules that were broken, and how often."""
        return {name: n for name, n in _numbers(self.records("violations")[0]).items() if n}

    def clear_violations(self) -> None:
        self.command("clear_violations")

    def objects(self, core: bool = False) -> dict[str, int]:
        """Live objects, as {"ib_ipoib.qp": 1}; ib_core's own only if asked for."""
        live = {}
        for record in self.records("objects"):
            owner = record.pop("owner")
            if core or owner != CORE:
                live.update({f"{owner}.{kind}": n for kind, n in _numbers(record).items() if n})
        return live

    def clear_faults(self) -> None:
        """Lift every fault and MAD rule, plug every cable in and power the switch."""
        self.command("clear_faults")

    def switch_counters(self) -> dict[str, int]:
        return _numbers(self.records("switch_counters")[0])

    def switch_off(self) -> None:
        self.command("switch", on=False)

    def switch_on(self) -> None:
        self.command("switch", on=True)
        self.on_new_link()

    def reboot_switch(self) -> None:
        """Drop every link; the switch returns at once with no LID and empty tables."""
        self.switch_off()
        self.switch_on()
