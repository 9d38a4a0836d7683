# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Where our driver did worse than the stock one, by what was recorded of a round under each."""

from collections import Counter
from dataclasses import dataclass
from typing import Sequence

from .compare_probe import PROBE_SECONDS, Observation

# When a fault is lifted, it is chance how far a driver is into the wait before its next try.
GRACE_SECONDS = 15
SA_FACTOR = 1.25
SA_WINDOW = 3  # steps: one driver may ask at once for what the other asks for a step later
SA_ALLOWANCE = 20  # requests from a node in such a window

Record = Sequence[Observation]


@dataclass(frozen=True)
class Difference:
    kind: str
    nodes: tuple[str, ...]  # whose journals may explain it
    text: str


def judge(stock: Record, ours: Record) -> list[Difference]:
    """Of the last step that ours has. The stock driver's record may go on."""
    stock = stock[:len(ours)]
    return [*_traffic(stock[-1], ours[-1]), *_path_mtus(stock[-1], ours[-1]),
            *_requests(stock, ours)]


def _ends(flow: str) -> tuple[str, ...]:
    return tuple(flow.split()[0].split(">"))


def _traffic(stock: Observation, ours: Observation) -> list[Difference]:
    """A flow that is due only after the probe has ended is left to the next step."""
    found = []
    for flow, seconds in stock.arrivals.items():
        own = ours.arrivals.get(flow)
        if (PROBE_SECONDS if own is None else own) > seconds + GRACE_SECONDS:
            fate = f"not in {PROBE_SECONDS} s" if own is None else f"after {own:.1f} s"
            found.append(Difference("traffic", _ends(flow),
                                    f"{flow}: stock passed it after {seconds:.1f} s, ours {fate}"))
    return found


def _path_mtus(stock: Observation, ours: Observation) -> list[Difference]:
    """An MTU means nothing on a path that carries no large packet."""
    return [Difference("path MTU", _ends(flow), f"{flow}: stock has {mtu}, ours {ours.mtus[flow]}")
            for flow, mtu in stock.mtus.items()
            if flow in stock.arrivals and ours.mtus.get(flow, mtu) < mtu]


def _in_window(record: Record, node: str) -> Counter[str]:
    before = record[-SA_WINDOW - 1].requests[node] if len(record) > SA_WINDOW else {}
    return Counter(record[-1].requests[node]) - Counter(before)


def _itemized(requests: Counter[str]) -> str:
    return f"{requests.total()} ({', '.join(f'{n} {kind}' for kind, n in requests.items())})"


def _requests(stock: Record, ours: Record) -> list[Difference]:
    counts = {node: (_in_window(stock, node), _in_window(ours, node)) for node in ours[-1].requests}
    return [Difference("SA requests", (node,), f"{node} in the last {SA_WINDOW} steps: stock sent "
                                               f"{_itemized(theirs)}, ours {_itemized(own)}")
            for node, (theirs, own) in counts.items()
            if own.total() > SA_FACTOR * theirs.total() + SA_ALLOWANCE]
