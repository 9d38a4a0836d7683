# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Starts Debian's network managers as a boot would, in a guest that has no init system."""

from lab.vm.guest import Namespace, Process

# What the packages and their scripts would have put in /etc
FILES = {
    "NetworkManager/NetworkManager.conf":
        "[main]\nplugins=keyfile\nauth-polkit=false\ndns=none\nno-auto-default=*\n",
    "network/interfaces": "source /etc/network/interfaces.d/*\n",
    "machine-id": f"{1:032x}\n",
}
NETWORKD_USER = "systemd-network:x:200:200::/:/bin/false"
STATE = "/run/dbus /run/udev /run/NetworkManager /run/systemd /run/network /var/lib/NetworkManager"


def start_udev(node: Namespace) -> Process:
    """Returns once the daemon would see an event."""
    daemon = node.spawn("start_udevd")
    node.guest.wait_for(lambda: not node.run("udevadm control --ping", check=False).rc,
                        "udev to answer")
    return daemon


class Host:
    """A namespace with an /etc of its own, so that its settings reach no later scenario."""

    def __init__(self, node: Namespace) -> None:
        self.node = node
        self._daemons: list[Process] = []
        node.run("mkdir -p /tmp/etc && mount -t tmpfs -o mode=755 etc /tmp/etc && "
                 "cp -a /etc/. /tmp/etc && mount --move /tmp/etc /etc && cd /etc && "
                 f"mkdir -p NetworkManager && echo {NETWORKD_USER} >> passwd")
        for name, text in FILES.items():
            node.write(f"/etc/{name}", text)

    def close(self) -> None:
        self.stop()
        self.node.run(f"umount /etc; rm -rf {STATE}")

    def start(self, manager: str) -> None:
        """Only the files in /etc are left from an earlier start."""
        self.node.run(f"rm -rf {STATE}; mkdir -p {STATE}")
        starters = {"NetworkManager": self._start_network_manager, "udev": self._start_udev,
                    "systemd-networkd": self._start_networkd, "ifupdown": self._start_ifupdown}
        starters[manager]()

    def stop(self) -> None:
        while self._daemons:
            self._daemons.pop().stop(9)

    def _spawn(self, command: str) -> Process:
        self._daemons.append(self.node.spawn(command))
        return self._daemons[-1]

    def _start_udev(self) -> None:
        self._daemons.append(start_udev(self.node))
        self.node.run("udevadm trigger --action=add --subsystem-match=net && udevadm settle")

    def _start_bus_and_udev(self) -> None:
        bus = self._spawn("dbus-daemon --system --nofork --nopidfile --print-address")
        bus.wait_for_output("unix:")
        self._start_udev()

    def _start_network_manager(self) -> None:
        self._start_bus_and_udev()
        self._spawn("NetworkManager --debug").wait_for_output("startup complete", 120)

    def _start_networkd(self) -> None:
        self._start_bus_and_udev()
        daemon = self._spawn("SYSTEMD_LOG_TARGET=console exec /lib/systemd/systemd-networkd")
        daemon.wait_for_output("Enumeration completed", 120)
        self.node.guest.wait_for(lambda: not self.node.run("networkctl reload", check=False).rc,
                                 "systemd-networkd to answer on the bus")

    def _start_ifupdown(self) -> None:
        self.node.run("ifup -a")
