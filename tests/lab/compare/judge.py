# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Where our driver did worse than the stock one, by what was recorded of a round under each."""

import ipaddress
from collections import Counter
from dataclasses import dataclass, field
from typing import Iterator, Sequence

from .probe import PROBE_SECONDS, Observation

# When a fault is lifted, it is chance how far a driver is into the wait before its next try.
GRACE_SECONDS = 15
SA_FACTOR = 1.25
SA_WINDOW = 3  # steps
SA_ALLOWANCE = 20  # requests from a node in such a window
# ib_core sends a leave 44 times to an SA that does not answer, and no driver can pace that. Ours
# keeps idle send-only groups, in case the SA goes away, so it has a few more to leave at down.
EXTRA_LEAVES = 4 * 44

# Without a way back, a flow passes only if the other node's own broadcasts happen to renew the
# sender's neighbour entry in time. Such a difference is listed, but is not a driver's doing.
ONE_WAY = "one-way traffic"

Record = Sequence[Observation]


@dataclass(frozen=True)
class Difference:
    step: int  # counted from 1
    kind: str
    subject: str  # a flow or a node
    text: str = field(compare=False)

    @property
    def nodes(self) -> list[str]:
        return self.subject.partition(" ")[0].split(">")

    def __str__(self) -> str:
        return f"{self.subject}: {self.text}" if self.subject else self.text


def judge(stock: Record, ours: Record) -> list[Difference]:
    """Of the last step that ours has. The stock driver's record may go on."""
    step = len(ours)
    lost = [*_traffic(stock[step - 1], ours[-1])]
    one_way = [each for each in lost if _is_one_way(stock[step - 1], each[0])]
    found = {"traffic": [each for each in lost if each not in one_way],
             ONE_WAY: one_way,
             "path MTU": [*_path_mtus(stock[step - 1], ours[-1])],
             "SA requests": [*_requests(stock, ours)]}
    return [Difference(step, kind, *each) for kind in found for each in found[kind]]


def _is_unicast(flow: str) -> bool:
    address = flow.split()[2]
    return not ipaddress.ip_address(address).is_multicast and not address.endswith(".255")


def _is_one_way(seen: Observation, flow: str) -> bool:
    nodes, interface = flow.split()[:2]
    back = f"{'>'.join(reversed(nodes.split('>')))} {interface} "
    return _is_unicast(flow) and not any(other.startswith(back) and _is_unicast(other)
                                         for other in seen.arrivals)


def _traffic(stock: Observation, ours: Observation) -> Iterator[tuple[str, str]]:
    """A flow that is due only after the probe has ended is left to the next step."""
    for flow, seconds in stock.arrivals.items():
        own = ours.arrivals.get(flow)
        if (PROBE_SECONDS if own is None else own) > seconds + GRACE_SECONDS:
            fate = f"not in {PROBE_SECONDS} s" if own is None else f"after {own:.1f} s"
            yield flow, f"stock passed it after {seconds:.1f} s, ours {fate}"


def _path_mtus(stock: Observation, ours: Observation) -> Iterator[tuple[str, str]]:
    """An MTU means nothing on a path that carries no large packet."""
    for flow, mtu in stock.mtus.items():
        if flow in stock.arrivals and ours.mtus.get(flow, mtu) < mtu:
            yield flow, f"stock has {mtu}, ours {ours.mtus[flow]}"


def _window(record: Record, node: str, last: int) -> Counter[str]:
    before = record[last - SA_WINDOW - 1].requests[node] if last > SA_WINDOW else {}
    return Counter(record[last - 1].requests[node]) - Counter(before)


def _itemized(requests: Counter[str]) -> str:
    return f"{requests.total()} ({', '.join(f'{n} {kind}' for kind, n in requests.items())})"


def _is_cut_off(record: Record) -> bool:
    """A driver that receives nothing learns of no peer, and so has nothing to ask the SA."""
    return not any(seen.arrivals for seen in record[-SA_WINDOW - 1:])


def _requests(stock: Record, ours: Record) -> Iterator[tuple[str, str]]:
    """What one driver's timer asks for in this step, the other's may in the one before or after."""
    step = len(ours)
    if _is_cut_off(stock[:step]) and not _is_cut_off(ours):
        return
    near = range(max(step - 1, 1), min(step + 1, len(stock)) + 1)
    for node in ours[-1].requests:
        theirs = max((_window(stock, node, last) for last in near), key=Counter.total)
        own = _window(ours, node, step)
        excused = min((own - theirs)["leaves"], EXTRA_LEAVES)
        if own.total() - excused > SA_FACTOR * theirs.total() + SA_ALLOWANCE:
            yield node, (f"in {SA_WINDOW} steps stock sent {_itemized(theirs)}, "
                         f"ours {_itemized(own)}")
