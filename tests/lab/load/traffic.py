# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Checked traffic between nodes, through tools/traffic.c."""

import contextlib
import enum
import itertools
from dataclasses import dataclass

from lab.vm.guest import Namespace, Process, Timeout

MIB = 1 << 20
_ports = itertools.cycle(range(10000, 30000))


def next_port() -> int:
    return next(_ports)


class Tool:
    """One run of a command of the program."""

    def __init__(self, node: Namespace, command: str, **options: object) -> None:
        words = [f"{name}={value}" for name, value in options.items() if value is not None]
        self.guest = node.guest
        self.process: Process = node.spawn(" ".join(["traffic", command, *words]))
        if command.endswith("receive"):
            self.process.wait_for_output("\n")

    def lines(self) -> list[dict[str, str]]:
        complete = self.process.output().rpartition("\n")[0].splitlines()
        assert all("=" in word for line in complete for word in line.split()), (
            f"`{self.process.cmd}` failed: {complete[-1]}")
        return [dict(word.split("=") for word in line.split()) for line in complete]

    def latest(self) -> dict[str, int]:
        return {name: int(value) for name, value in self.lines()[-1].items()}

    def wait(self, timeout: float = 60) -> dict[str, int]:
        self.process.wait(timeout=timeout)
        return self.latest()

    def stop(self) -> dict[str, int]:
        self.process.stop()
        return self.wait()


@dataclass(frozen=True)
class Report:
    """What a listener has seen. Datagrams are numbered from 0."""

    received: int  # sound datagrams, each counted once
    first: int  # the number of the first to arrive
    next: int  # one more than the highest number
    duplicates: int
    reordered: int
    corrupt: int
    max_gap_ms: int  # the longest silence between two datagrams
    resumed_ms: int  # when it ended, on the guest's clock

    @property
    def clean(self) -> bool:
        return not (self.duplicates or self.reordered or self.corrupt)


class Listener:
    """Receives numbered datagrams. join lists groups; spread makes each that many in a row."""

    def __init__(self, node: Namespace, join: str | None = None, *, port: int | None = None,
                 spread: int | None = None, dev: str | None = None) -> None:
        self.port = port or next_port()
        self._tool = Tool(node, "udp-receive", port=self.port, join=join, spread=spread, dev=dev)

    def report(self) -> Report:
        return Report(**self._tool.latest())

    def wait_for(self, count: int, timeout: float = 30) -> Report:
        """Until the datagram that ends a run of this many has arrived, or the time is up."""
        with contextlib.suppress(Timeout):
            self._tool.guest.wait_for(lambda: self.report().next >= count, "datagrams", timeout)
        return self.report()

    def expect(self, count: int, timeout: float = 30) -> None:
        """Fails unless exactly this many arrive, whole, once and in order."""
        __tracebackhide__ = True
        report = self.wait_for(count, timeout)
        assert report.received == count and report.clean, f"expected {count} datagrams: {report}"

    def close(self) -> Report:
        """Leaves the groups too."""
        return Report(**self._tool.stop())


def send(node: Namespace, to: str, port: int = 9, count: int = 1, **options: int | str) -> None:
    """Send numbered datagrams and return. tools/traffic_udp.c lists the options."""
    Tool(node, "udp-send", to=to, port=port, count=count, **options).wait()


def deliver(sender: Namespace, receiver: Namespace, to: str, count: int = 1,
            **options: int | str) -> None:
    """Fails unless every datagram arrives, whole, once and in order."""
    __tracebackhide__ = True
    listener = Listener(receiver)
    send(sender, to, listener.port, count, **options)
    listener.expect(count)
    listener.close()


class Stream:
    """A steady flow of datagrams. Creating it returns once the first has arrived."""

    def __init__(self, sender: Namespace, receiver: Namespace, to: str, *, join: bool = False,
                 join_on: str | None = None, interval_us: int = 20000,
                 **options: int | str) -> None:
        self.guest = sender.guest
        self.to = to
        self.listener = Listener(receiver, to if join else None, dev=join_on)
        self._sender = Tool(sender, "udp-send", to=to, port=self.listener.port,
                            interval_us=interval_us, **options)
        self.wait_for_more(1)

    def wait_for_more(self, count: int = 10, timeout: float = 30) -> None:
        __tracebackhide__ = True
        goal = self.listener.report().received + count
        self.guest.wait_for(lambda: self.listener.report().received >= goal,
                            f"{count} more datagrams to {self.to}", timeout)

    def abandon(self) -> None:
        """Stop sending, without asking what has arrived."""
        self._sender.stop()

    def stop(self) -> int:
        """Returns how many were lost after the first arrival. Any other damage is a failure."""
        __tracebackhide__ = True
        sent = self._sender.stop()["sent"]
        self.listener.wait_for(sent, timeout=10)
        report = self.listener.close()
        assert report.clean, f"the stream to {self.to} was damaged: {report}"
        return sent - report.first - report.received


class Transfer:
    """A checked TCP stream: of size bytes, or else endless until finish()."""

    def __init__(self, sender: Namespace, receiver: Namespace, to: str,
                 size: int | None = None) -> None:
        port = next_port()
        self.guest = sender.guest
        self.size = size
        self._receiver = Tool(receiver, "tcp-receive", port=port)
        self._sender = Tool(sender, "tcp-send", to=to, port=port, bytes=size)

    @property
    def received(self) -> int:
        return self._receiver.latest()["received"]

    def wait_for_more(self, size: int = MIB // 4, timeout: float = 60) -> None:
        __tracebackhide__ = True
        goal = self.received + size
        self.guest.wait_for(lambda: self.received >= goal, f"{size} more bytes of TCP", timeout)

    def finish(self) -> None:
        """Fails unless every byte arrives intact. It may be slow, but it may not stall."""
        __tracebackhide__ = True
        if self.size is None:
            self._sender.process.signal(15)
        while self._receiver.process.running():
            before = self.received
            self.guest.wait_for(
                lambda: self.received > before + MIB or not self._receiver.process.running(),
                f"the TCP stream to go on after {before} bytes", 60)
        sent, result = self._sender.wait()["sent"], self._receiver.wait()
        assert result == {"received": self.size or sent, "corrupt": 0}, f"sent {sent}: {result}"


def transfer(sender: Namespace, receiver: Namespace, to: str, size: int = MIB) -> None:
    __tracebackhide__ = True
    Transfer(sender, receiver, to, size).finish()


class Kind(enum.IntEnum):
    """To whom the driver says that a frame was sent, as in linux/if_packet.h."""

    HOST = 0
    BROADCAST = 1
    MULTICAST = 2


class Capture:
    """A packet socket that collects the incoming frames of one EtherType."""

    def __init__(self, node: Namespace, ethertype: int, dev: str | None = None) -> None:
        self._tool = Tool(node, "frame-receive", type=ethertype, dev=dev)

    def frames(self) -> list[tuple[Kind, bytes]]:
        return [(Kind(int(line["kind"])), bytes.fromhex(line["data"]))
                for line in self._tool.lines()[1:]]

    def wait_for(self, count: int) -> list[tuple[Kind, bytes]]:
        __tracebackhide__ = True
        self._tool.guest.wait_for(lambda: len(self.frames()) >= count, f"{count} frames")
        return self.frames()


def tcpdump(node: Namespace, arguments: str) -> Process:
    """Starts tcpdump on ib0, and returns once it misses nothing."""
    process = node.spawn(f"tcpdump -ln --immediate-mode -i ib0 {arguments}")
    process.wait_for_output("listening")
    return process


def send_frame(node: Namespace, data: bytes, to: bytes = b"", **options: int | str) -> None:
    """Send through a packet socket. tools/traffic_frame.c lists the options."""
    Tool(node, "frame-send", data=data.hex(), to=to.hex(), **options).wait(timeout=300)
