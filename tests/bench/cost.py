# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""python3 -m bench.cost: what "make bench" runs. Documentation/performance.md has the method."""

import argparse
import contextlib
import json
import sys
from dataclasses import dataclass, field
from typing import Callable

from lab import host
from lab.net import driver
from lab.rig import Boot, Rig

from . import memory, meter, table
from .workloads import TCP_RMEM, WORKLOADS, Pair, Result, Workload

NO_ZEROING = "init_on_alloc=0"
NODES = {"mlx4": "ab", "tavor": "cd"}
IPERF_SECONDS = 5

EVENTS: dict[str, Callable[[Result], int]] = {
    "Doorbells": lambda result: result.events["doorbells"],
    "Send completions": lambda result: result.events["send_completions"],
    "Receive posts": lambda result: result.events["recv_posts"] + result.events["srq_posts"],
    "Interrupts": lambda result: result.events["interrupts"],
    "DMA mappings": lambda result: result.profile.calls["dma_map_page_attrs"],
}


@dataclass
class Run:
    """All that one guest has measured."""

    ipoib: dict[Workload, Result] = field(default_factory=dict)
    veth: dict[Workload, Result] = field(default_factory=dict)
    memory: dict[str, float] = field(default_factory=dict)


def measure(name: str, workloads: list[Workload], *boot_args: str, veth: bool = False,
            weigh: bool = False) -> Run:
    host.say(" ".join([f"measuring {name}", *boot_args]))
    run = Run()
    with meter.boot(name, *boot_args) as guest:
        pairs = {profile: Pair(guest, profile, names) for profile, names in NODES.items()}
        for workload in workloads:
            run.ipoib[workload] = pairs[workload.profile].over_ipoib(workload)
            if veth:
                run.veth[workload] = pairs[workload.profile].over_veth(workload)
        if weigh:
            pairs["mlx4"].a.ib0.set_mode("datagram")
            run.memory = memory.per_interface(pairs["mlx4"].a)
    return run


def iperf3(name: str) -> float:
    """Mb/s of datagram TCP by the host's clock, with the fabric's work in it."""
    host.say(f"running iperf3 over {name}")
    rig = Rig(meter.image(), Boot(meter.KERNEL))
    with contextlib.closing(rig.guest):
        rig.begin(name)
        a, b = rig.subnet("mlx4").add_nodes("a", "b")
        b.write("/proc/sys/net/ipv4/tcp_rmem", TCP_RMEM)
        b.spawn("iperf3 --server --forceflush").wait_for_output("listening")
        a.ping(b.ip)
        report = json.loads(a.run(f"iperf3 --json -c {b.ip} -O 1 -t {IPERF_SECONDS}").out)
        return float(report["end"]["sum_received"]["bits_per_second"]) / 1e6


def show_costs(ours: Run, stock: Run, ours_unzeroed: Run, stock_unzeroed: Run) -> None:
    def compare(workload: Workload, ours: Run, stock: Run) -> list[str]:
        mine, theirs = ours.ipoib[workload].cost, stock.ipoib[workload].cost
        return [f"{mine:,.0f}", f"{theirs:,.0f}", f"{mine / theirs:.2f}"]

    def verdict(workload: Workload) -> str:
        if not workload.target:
            return ""
        met = ours.ipoib[workload].cost <= workload.target * stock.ipoib[workload].cost
        return f"{workload.target:.2f} {'met' if met else 'missed'}"

    table.show(
        f"Kernel instructions for a KiB of TCP, a datagram or a round trip (*: {NO_ZEROING})",
        ["Workload", "veth", "Ours", "Stock", "Ratio", "Target", "Ours*", "Stock*", "Ratio*"],
        ([workload.title, f"{stock.veth[workload].cost:,.0f}", *compare(workload, ours, stock),
          verdict(workload), *compare(workload, ours_unzeroed, stock_unzeroed)]
         for workload in ours.ipoib))


def show_events(runs: dict[str, Run]) -> None:
    def cell(workload: Workload, count: Callable[[Result], int]) -> str:
        results = (run.ipoib[workload] for run in runs.values())
        return " / ".join(f"{count(result) / result.packets:.3f}" for result in results)

    table.show(f"For each packet, {' / '.join(runs)}", ["Workload", *EVENTS],
               ([workload.title, *(cell(workload, count) for count in EVENTS.values())]
                for workload in next(iter(runs.values())).ipoib))


def show_profiles(name: str, run: Run, top: int) -> None:
    for workload, result in run.ipoib.items():
        profile = result.profile
        table.show(f"{workload.title}, {name}: {result.cost:,.0f} instructions",
                   ["Function", "Instructions", "Share", "Calls"],
                   ([function, f"{n / workload.count:,.1f}", f"{n / profile.total:.1%}",
                     f"{profile.calls[function] / workload.count:.2f}"]
                    for function, n in profile.instructions.most_common(top)))


def compare_drivers(workloads: list[Workload]) -> dict[str, Run]:
    runs = {name: measure(name, workloads, veth=name == "stock", weigh=True)
            for name in driver.NAMES}
    unzeroed = {name: measure(name, workloads, NO_ZEROING) for name in driver.NAMES}
    rates = {name: iperf3(name) for name in driver.NAMES}
    show_costs(runs["ours"], runs["stock"], unzeroed["ours"], unzeroed["stock"])
    show_events(runs)
    table.show("Memory, and a cross-check in real time", ["", "Ours", "Stock"], [
        *([f"{state}, KiB for an interface", *(f"{run.memory[state]:,.0f}"
                                               for run in runs.values())]
          for state in runs["ours"].memory),
        ["iperf3, emulated Mb/s", *(f"{rate:,.0f}" for rate in rates.values())]])
    return runs


def one_driver(name: str, workloads: list[Workload]) -> dict[str, Run]:
    run = measure(name, workloads)
    table.show("Kernel instructions", ["Workload", name],
               ([workload.title, f"{result.cost:,.0f}"] for workload, result in run.ipoib.items()))
    show_events({name: run})
    return {name: run}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.cost")
    parser.add_argument("--top", type=int, help="also list this many functions for each workload")
    parser.add_argument("--name", default="", help="only workloads whose title contains this")
    parser.add_argument("--driver", choices=driver.NAMES, help="only this one, in a single boot")
    arguments = parser.parse_args()
    workloads = [each for each in WORKLOADS if arguments.name.lower() in each.title.lower()]
    if not workloads:
        parser.error(f"no workload's title contains {arguments.name!r}")
    runs = (one_driver(arguments.driver, workloads) if arguments.driver
            else compare_drivers(workloads))
    for name, run in runs.items() if arguments.top else ():
        show_profiles(name, run, arguments.top)


if __name__ == "__main__":
    sys.exit(host.exit_status(main))
