# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The prompt of "make shell": joins the user's terminal to a virtio console in the guest."""

import contextlib
import os
import select
import shutil
import socket
import sys
import tempfile
import termios
import tty
from typing import Iterator

from .net.subnet import Node
from .vm.guest import Process

CONSOLE = "/dev/hvc0"
STDIN, STDOUT = 0, 1
POLL_SECONDS = 0.2

GREETING = """
This is node a ({a.ip}, {a.ip6}). Node b is {b.ip}, {b.ip6}.
Try:  ping {b.ip}    ip -d link    ifconfig    ethtool -S ib0    tcpdump -ni ib0
      ibstat    ibnetdiscover    saquery -g    dmesg    ls /sys/kernel/debug/ipoib
"ip netns exec b bash" opens a shell on node b. "exit" ends the guest.
"""
BASHRC = r"""PS1='$(ip netns identify)# '
"""


@contextlib.contextmanager
def _raw_input() -> Iterator[None]:
    """Keys such as Ctrl-C go to the guest."""
    if not os.isatty(STDIN):
        yield
        return
    saved = termios.tcgetattr(STDIN)
    tty.setraw(STDIN)
    try:
        yield
    finally:
        termios.tcsetattr(STDIN, termios.TCSADRAIN, saved)


class Terminal:
    """Create it before the guest, which needs its devices."""

    def __init__(self) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix="ipoib-lab-")
        self._path = f"{self._directory.name}/console"
        self.devices = ["-chardev", f"socket,id=shell,path={self._path},server=on,wait=off",
                        "-device", "virtconsole,chardev=shell"]

    def interact(self, a: Node, b: Node) -> None:
        """Returns when the user leaves the shell on node a."""
        columns, rows = shutil.get_terminal_size()
        a.write("/root/.bashrc", BASHRC)
        with socket.socket(socket.AF_UNIX) as console:
            console.connect(self._path)
            bash = a.spawn(f"exec <>{CONSOLE} >&0 2>&0; stty rows {rows} cols {columns}; "
                           "cd; TERM=vt100 exec bash -i")
            print(GREETING.format(a=a, b=b), file=sys.stderr)
            with _raw_input():
                _relay(console, bash)


def _relay(console: socket.socket, bash: Process) -> None:
    sources = [console.fileno()]  # input waits until the shell has spoken
    typing = False
    while True:
        ready = select.select(sources, [], [], POLL_SECONDS)[0]
        if not ready and not bash.running():
            return
        if console.fileno() in ready:
            if not (output := console.recv(4096)):
                bash.wait()  # says how the guest died
                return
            os.write(STDOUT, output)
            if not typing:
                typing = True
                sources.append(STDIN)
        if STDIN in ready:
            keys = os.read(STDIN, 4096)
            console.sendall(keys or b"\nexit\n")
            if not keys:
                sources.remove(STDIN)
