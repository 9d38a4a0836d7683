# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""RDS over InfiniBand, through tools/traffic_rds.c."""

import contextlib
from typing import Iterator

from lab.net.subnet import Node, ip
from .traffic import Tool

MODULES = ("rds_rdma",)
PORT = 4000


@contextlib.contextmanager
def loaded(node: Node) -> Iterator[None]:
    """RDS/IB serves only the first namespace, so the node's ib0 moves there: use node.guest."""
    ip(node, "link set ib0 netns 1")
    ip(node.guest, f"address add {node.ip}/24 dev ib0", "link set ib0 up")
    node.ib0.namespace = node.guest
    node.ib0.wait_until_ready()
    node.guest.run("modprobe rds_rdma")
    try:
        yield
    finally:
        # A bound socket holds the module.
        for process in node.guest.processes:
            if process.cmd.startswith("traffic rds-"):
                process.stop()
        node.guest.run("rmmod rds_rdma")


class Service:
    """Answers one client at a time, and reads or writes that client's memory if it asks."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.tool = Tool(node.guest, "rds-receive", at=node.ip, port=PORT)

    def start(self, client: Node, by: str, size: int, count: int = 1) -> Tool:
        return Tool(client.guest, "rds-send", at=client.ip, to=self.node.ip, port=PORT, by=by,
                    size=size, count=count)

    def check(self, client: Node, by: str, size: int, count: int = 3) -> None:
        """Fails unless both ends find the data of every round intact."""
        __tracebackhide__ = True
        result = self.start(client, by, size, count).wait()
        assert result == {"sound": count, "corrupt": 0, "failed": 0}, f"by {by}: {result}"
