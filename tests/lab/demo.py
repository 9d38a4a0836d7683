# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The tour of "make demo". Any step that fails ends it."""

from .load import traffic
from .net.fabric import Card
from .net.subnet import Node

GROUP = "239.1.2.3"


def _heading(text: str) -> None:
    print(f"\n=== {text}", flush=True)


def _show(node: Node, command: str) -> None:
    print(f"{node.name}# {command}", flush=True)
    print(node.run(command).out.rstrip(), flush=True)


def _multicast(a: Node, b: Node) -> None:
    stream = traffic.Stream(a, b, GROUP, join=True)
    _show(b, "ip maddress show dev ib0")
    stream.wait_for_more(100)
    lost = stream.stop()
    print(f"b received {stream.listener.report().received} datagrams from a and lost {lost}.")
    assert not lost, "multicast datagrams were lost"


def run(a: Node, b: Node) -> None:
    _heading("The subnet")
    if isinstance(a.hca, Card):
        _show(a, f"lspci -k -s {a.hca.address}")
    _show(a, f"ibstat {a.hca.device}")
    for node in (a, b):
        _show(node, "ip address show ib0")

    _heading("IPv4")
    _show(a, f"ping -c 3 -i 0.2 {b.ip}")

    _heading("IPv6")
    _show(a, f"ping -c 3 -i 0.2 {b.ip6}")

    _heading(f"Multicast: b joins {GROUP} and a sends to it")
    _multicast(a, b)

    _heading("iperf3: the rate is that of the emulated CPUs, not of InfiniBand")
    b.spawn("iperf3 --server --one-off --forceflush").wait_for_output("listening")
    _show(a, f"iperf3 --client {b.ip} --time 3")
