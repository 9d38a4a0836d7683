# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Kernel verbs from Python, through ibfabric_selftest. Failures raise the verb's OSError."""

from __future__ import annotations

import contextlib
import enum
import itertools
import os
from dataclasses import dataclass
from ipaddress import IPv6Address
from typing import Iterator, NamedTuple, Sequence

import pytest

from lab.net import fabric
from lab.net.fabric import Event, Status
from lab.net.subnet import Subnet

MODULE = "ibfabric_selftest"
FILE = f"/sys/kernel/debug/{MODULE}"
# The kernel's own numbers, from rdma/ib_verbs.h
RC, UD = 2, 4
RDMA_WRITE, SEND, RDMA_READ, LOCAL_INV, SEND_WITH_INV, LSO, REG_MR = 0, 2, 4, 7, 9, 10, 32
LOCAL_WRITE, REMOTE_WRITE, REMOTE_READ = 1, 2, 4
SIGNALED, SOLICITED, INLINE, IP_CSUM = 2, 4, 8, 16
CREATE_LSO, BLOCK_LOOPBACK = 1, 2
ARM_SOLICITED, ARM_NEXT, REPORT_MISSED = 1, 2, 4
WC_SEND, WC_RECV = 0, 128
WC_GRH, WC_WITH_INVALIDATE, WC_IP_CSUM_OK = 1, 4, 8
MTU_1024 = 3
STATES = ["RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"]
# The bit of each attribute in the mask, in the order in which modify_qp takes them
ATTRIBUTES = {"state": 0, "assume": 1, "pkey_index": 4, "qkey": 6, "sq_psn": 16, "rq_psn": 12,
              "dest_qpn": 20, "path_mtu": 8, "timeout": 9, "retry_count": 10, "rnr_retry": 11,
              "min_rnr_timer": 15, "access": 3, "port": 5, "dlid": 7, "rd_atomic": 13,
              "dest_rd_atomic": 17}

GRH = 40
QKEY = 0x1234
COMPLETION = 100  # among the events, a call of the completion handler

Kind = enum.IntEnum("Kind", "DEVICE PD CQ SRQ QP AH BUFFER ATTACH MR")
_ids = itertools.count(1)

# With the stock driver named, the tests run even while ours does not compile.
MARKS = [pytest.mark.modules(MODULE), pytest.mark.driver("stock"), pytest.mark.light]


class Sge(NamedTuple):
    address: int
    length: int
    lkey: int


class Completion(NamedTuple):
    id: int
    status: int
    qpn: int
    vendor_err: int
    opcode: int
    length: int
    flags: int
    source_qpn: int
    slid: int


class Refused(OSError):
    """A post took only the requests before the one with this id."""

    def __init__(self, error: int, refused: int) -> None:
        super().__init__(error, os.strerror(error))
        self.refused = refused


@dataclass
class Work:
    """A send or receive work request."""

    sges: Sequence[Sge]
    ah: Object | None = None
    qpn: int = 0
    qkey: int = QKEY
    opcode: int = SEND
    flags: int = SIGNALED
    header: bytes = b""
    mss: int = 0
    aim: Sequence[int] = ()  # a region's handle, key and access; or 0, a key and an address

    def __post_init__(self) -> None:
        self.id = next(_ids)

    def __str__(self) -> str:
        stage = _line("stage", self.id, self.opcode, self.flags, self.ah.handle if self.ah else 0,
                      self.qpn, self.qkey, self.mss, *itertools.chain(*self.sges),
                      text=self.header.hex())
        return f"{stage}\n{_line('aim', *self.aim)}" if self.aim else stage


def _line(name: str, *numbers: int, text: str = "") -> str:
    return " ".join([name, *(str(int(number)) for number in numbers)]) + f":{text}"


def _rows(reply: str) -> list[list[int]]:
    return [[int(word) for word in line.split()] for line in reply.splitlines()]


class Object:
    handle: int

    def __init__(self, host: Host, kind: Kind, *numbers: int, text: str = "") -> None:
        self.host = host
        self.guest = host.guest
        self.handle, *self.granted = _rows(host.call(_line("create", kind, *numbers, text=text)))[0]

    def line(self, name: str, *numbers: int, text: str = "") -> str:
        return _line(name, self.handle, *numbers, text=text)

    def call(self, name: str, *numbers: int, text: str = "") -> str:
        return self.host.call(self.line(name, *numbers, text=text))

    def destroy(self) -> None:
        self.call("destroy")

    def events(self) -> list[int]:
        """Every call of its handlers so far."""
        return [event for event, _ in _rows(self.call("events"))]

    def handlers_ran_in_hardirq(self) -> bool:
        return {in_hardirq for _, in_hardirq in _rows(self.call("events"))} == {1}

    def wait_for_event(self, event: int, count: int = 1) -> None:
        self.guest.wait_for(lambda: self.events().count(event) >= count, f"event {event!r}")

    def _post(self, line: str, chain: Sequence[Work]) -> None:
        error, refused = _rows(self.host.call(*map(str, chain), line))[0]
        if error:
            raise Refused(error, refused)


class Buffer(Object):
    def __init__(self, host: Host, content: bytes | int) -> None:
        size = content if isinstance(content, int) else len(content)
        super().__init__(host, Kind.BUFFER, host.pd.handle, size)
        self.sge = Sge(self.granted[0], size, self.granted[1])
        if isinstance(content, bytes):
            self.write(content)

    def part(self, offset: int, length: int) -> Sge:
        return Sge(self.sge.address + offset, length, self.sge.lkey)

    def write(self, data: bytes, sync: bool = True) -> None:
        self.call("write", sync, text=data.hex())

    def read(self, sync: bool = True) -> bytes:
        return bytes.fromhex(self.call("read", sync))


class Mr(Object):
    """A region for part of a buffer."""

    def __init__(self, buffer: Buffer, offset: int, length: int, pages: int = 16) -> None:
        super().__init__(buffer.host, Kind.MR, buffer.host.pd.handle, buffer.handle, offset, length,
                         pages)
        self.address, self.length, self.key = self.granted

    def registration(self, access: int) -> Work:
        return Work([], opcode=REG_MR, aim=(self.handle, self.key, access))


class Cq(Object):
    def __init__(self, host: Host, size: int = 64) -> None:
        super().__init__(host, Kind.CQ, host.pd.handle, size)
        self.size = self.granted[0]
        self.cqn = int(host.hca.records("cqs")[-1]["cqn"])

    @property
    def listed(self) -> fabric.Cq:
        return self.host.hca.cq(self.cqn)

    def poll(self, most: int = 1000) -> list[Completion]:
        return [Completion(*row) for row in _rows(self.call("poll", most))]

    def wait_until_it_holds(self, count: int) -> None:
        self.guest.wait_for(lambda: self.listed.used >= count, f"{count} completions")

    def take(self, count: int = 1) -> list[Completion]:
        self.wait_until_it_holds(count)
        return self.poll(count)

    def statuses(self, count: int = 1) -> list[Status]:
        return [Status(completion.status) for completion in self.take(count)]

    def arm(self, flags: int = ARM_NEXT) -> int:
        return int(self.call("arm", flags))


class Receiver(Object):
    """What QPs and SRQs have in common."""

    def post_recv(self, *chain: Work) -> None:
        handles = (0, self.handle) if isinstance(self, Srq) else (self.handle, 0)
        self._post(_line("post_recv", *handles), chain)

    def expect(self, count: int = 1, size: int = 256) -> dict[int, Buffer]:
        """Post buffers. Returns them by the ids of their requests."""
        buffers = [Buffer(self.host, size) for _ in range(count)]
        chain = [Work([buffer.sge]) for buffer in buffers]
        self.post_recv(*chain)
        return {work.id: buffer for work, buffer in zip(chain, buffers)}


class Srq(Receiver):
    def __init__(self, host: Host, size: int = 8, sges: int = 2) -> None:
        super().__init__(host, Kind.SRQ, host.pd.handle, size, sges)

    @property
    def listed(self) -> fabric.Srq:
        return self.host.hca.srqs()[-1]


class Qp(Receiver):
    """Starts in RESET, with a CQ for each of its queues."""

    def __init__(self, host: Host, kind: int = UD, *, flags: int = 0, size: int = 16,
                 sges: int = 2, inline: int = 0, srq: Srq | None = None, cq_size: int = 64) -> None:
        self.send_cq, self.recv_cq = Cq(host, cq_size), Cq(host, cq_size)
        super().__init__(host, Kind.QP, host.pd.handle, self.send_cq.handle, self.recv_cq.handle,
                         srq.handle if srq else 0, kind, flags, size, size, sges, inline)
        self.qpn = self.granted[0]

    @property
    def listed(self) -> fabric.Qp:
        return self.host.hca.qp(self.qpn)

    def modify(self, state: str, assume: str | None = None, **attributes: int) -> None:
        given = attributes | {"state": STATES.index(state)}
        given |= {"assume": STATES.index(assume)} if assume else {}
        values = {"port": self.host.port.number} | given
        self.call("modify_qp", sum(1 << ATTRIBUTES[name] for name in given),
                  *(values.get(name, 0) for name in ATTRIBUTES))

    def query(self) -> str:
        return STATES[int(self.call("query_qp"))]

    def start(self, pkey_index: int = 0) -> Qp:
        """Take a UD QP to RTS."""
        self.modify("INIT", port=self.host.port.number, pkey_index=pkey_index, qkey=QKEY)
        self.modify("RTR")
        self.modify("RTS", sq_psn=0)
        return self

    def accept(self, peer: Qp, psn: int = 0, min_rnr_timer: int = 1, access: int = 0,
               reads: int = 0) -> None:
        """Take an RC QP to RTR."""
        self.modify("INIT", port=self.host.port.number, pkey_index=0, access=access)
        self.modify("RTR", dlid=peer.host.port.lid, dest_qpn=peer.qpn, path_mtu=MTU_1024,
                    rq_psn=psn, min_rnr_timer=min_rnr_timer, dest_rd_atomic=reads)

    def connect(self, peer: Qp, psn: int = 0, timeout: int = 20, retry_count: int = 0,
                rnr_retry: int = 0, access: int = 0, reads: int = 0) -> None:
        """Take an RC QP to RTS."""
        self.accept(peer, access=access, reads=reads)
        self.modify("RTS", sq_psn=psn, timeout=timeout, retry_count=retry_count,
                    rnr_retry=rnr_retry, rd_atomic=reads)

    def attach(self, mgid: str | IPv6Address, mlid: int = 0xC000) -> Object:
        return Object(self.host, Kind.ATTACH, self.host.pd.handle, self.handle, mlid,
                      text=IPv6Address(mgid).packed.hex())

    def post_send(self, *chain: Work) -> None:
        self._post(self.line("post_send"), chain)

    def datagram(self, to: Qp, data: bytes = b"data", flags: int = SIGNALED) -> Work:
        return Work([Buffer(self.host, data).sge], self.host.ah(to.host.port.lid), to.qpn,
                    flags=flags)

    def message(self, data: bytes = b"data", flags: int = SIGNALED) -> Work:
        return Work([Buffer(self.host, data).sge], flags=flags)

    def send(self, work: Work) -> Status:
        """Post one signalled request, and wait for its completion."""
        self.post_send(work)
        return self.send_cq.statuses()[0]


class Host:
    """A consumer of one port."""

    def __init__(self, port: fabric.Port) -> None:
        self.guest = port.fabric.guest
        self.port = port
        self.hca = port.hca
        self.device = Object(self, Kind.DEVICE, text=self.hca.name)
        self.pd = Object(self, Kind.PD, text=self.hca.name)

    def call(self, *lines: str) -> str:
        self.guest.write(FILE, "\n".join(lines))
        return self.guest.read(FILE)

    def ah(self, dlid: int, dgid: str | IPv6Address | None = None) -> Object:
        return Object(self, Kind.AH, self.pd.handle, self.port.number, dlid,
                      text=IPv6Address(dgid).packed.hex() if dgid else "")

    def wait_for_port_event(self, event: Event, count: int = 1) -> None:
        self.device.wait_for_event(event, count)


def hosts(subnet: Subnet, *profiles: str, ports: int = 1, **limits: int) -> list[Host]:
    """An HCA of each profile, and a consumer for each of its ports once that is active."""
    hcas = [subnet.add_hca("t", profile, ports, **limits) for profile in profiles]
    if not subnet.guest.exists(FILE):
        subnet.guest.run(f"exec modprobe {MODULE}")
    everyone = [port for hca in hcas for port in hca.ports()]
    for port in everyone:
        port.wait_for_state()
    return [Host(port) for port in everyone]


@contextlib.contextmanager
def breaks(host: Host, *rules: str) -> Iterator[None]:
    """The block has to break each of these rules once, and no other."""
    assert host.hca.fabric.violations() == {}
    yield
    assert host.hca.fabric.violations() == dict.fromkeys(rules, 1)
    host.hca.fabric.clear_violations()


@contextlib.contextmanager
def fails(error: int) -> Iterator[None]:
    try:
        yield
    except OSError as raised:
        assert raised.errno == error
    else:
        raise AssertionError(f"no error, instead of: {os.strerror(error)}")
