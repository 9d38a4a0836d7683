# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The wire protocol of tools/agent.c."""

import enum
import os
import struct

from .qemu import Machine

REQUEST = struct.Struct("<IIqqQ")
REPLY = struct.Struct("<qQ")


class Op(enum.IntEnum):
    NOW = 0
    SLEEP = enum.auto()
    READ = enum.auto()
    WRITE = enum.auto()
    LIST = enum.auto()
    KMSG = enum.auto()
    SPAWN = enum.auto()
    WAIT = enum.auto()
    KILL = enum.auto()
    NODE_ADD = enum.auto()
    NODE_DEL = enum.auto()


class Agent:
    """Long waits are made of short requests, so a late reply always means a hung guest."""

    def __init__(self, machine: Machine, patience: float) -> None:
        self.machine = machine
        self.patience = patience  # in the host's seconds
        self._reply("booting")

    def call(
        self, op: Op, arg0: int = 0, arg1: int = 0, *, node: int = 0, path: str = "", text: str = ""
    ) -> tuple[int, bytes]:
        """One request and its reply. Raises OSError with the guest's errno."""
        doing = f"{op.name.lower()} {path} {text[:200]}".strip()
        data = f"{path}\0{text}".encode()
        try:
            self.machine.send(REQUEST.pack(op, node, arg0, arg1, len(data)) + data, doing)
            result, answer = self._reply(doing)
        except BaseException:
            # Ctrl-C too: a reply left unread would be taken for the next one.
            self.machine.kill()
            raise
        if result < 0:
            raise OSError(-result, os.strerror(-result), path)
        return result, answer

    def _reply(self, doing: str) -> tuple[int, bytes]:
        result, length = REPLY.unpack(self.machine.receive(REPLY.size, self.patience, doing))
        return result, self.machine.receive(length, self.patience, doing)
