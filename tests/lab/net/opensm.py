# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The unmodified OpenSM, managing the subnet from one port."""

import re
import signal
from dataclasses import dataclass
from ipaddress import IPv6Address
from typing import Sequence

from lab.vm.guest import Process
from .fabric import Port

DIRECTORY = "/run/opensm"
MTU_CODES = {256: 1, 512: 2, 1024: 3, 2048: 4, 4096: 5}
FULL_MEMBER, SEND_ONLY_FULL_MEMBER = 1, 8

# A sweep every second, because OpenSM ignores a switch's link traps after ten in a row
# and a switch that was reset sends none. An emulated port can be slow to answer.
OPTIONS = {
    "sweep_interval": 1,
    "sm_priority": 1,
    "transaction_timeout": 1000,
    "force_log_flush": "TRUE",
    "honor_guid2lid_file": "TRUE",
    "sa_db_dump": "TRUE",
    "sminfo_polling_timeout": 500,
    "polling_retry_number": 2,
}


@dataclass(frozen=True)
class Partition:
    """A partition and its broadcast group, with OpenSM's defaults."""

    pkey: int = 0x7FFF
    members: str = "ALL=full"
    first: bool = False  # whether its P_Key goes to index 0 of the members' tables
    ipoib: bool = True  # whether there is a broadcast group
    mtu: int = 2048
    qkey: int = 0x0B1B
    sl: int = 0
    rate: int = 3  # 10 Gb/s
    tclass: int = 0
    flow_label: int = 0
    scope: int = 2  # another makes a second broadcast group

    def __str__(self) -> str:
        group = (f", ipoib, mtu={MTU_CODES[self.mtu]}, Q_Key={self.qkey:#x}, sl={self.sl}, "
                 f"rate={self.rate}, TClass={self.tclass}, FlowLabel={self.flow_label}")
        name = "Default" if self.pkey == 0x7FFF else f"p{self.pkey:04x}"
        flags = (", indx0" if self.first else "") + (group if self.ipoib else "")
        mgid = f"ff1{self.scope:x}:401b::ffff:ffff"
        second = "" if self.scope == 2 else f"\n mgid={mgid},scope={self.scope}\n"
        return f"{name}={self.pkey:#x}{flags} :{second} {self.members};\n"


class OpenSm:
    def __init__(self, port: Port, directory: str = DIRECTORY) -> None:
        self.port = port
        self.directory = directory
        self._log = f"{directory}/log"
        self.guest = port.fabric.guest
        self.partitions: Sequence[Partition] = [Partition()]
        self.options = dict(OPTIONS)  # of every later start
        self._process: Process | None = None
        self._pristine = False

    def reset(self) -> None:
        """Be running with the default partition and an empty log, restarting only if need be."""
        if self._pristine:
            self.guest.write(self._log, "")
            return
        self.stop()
        self.guest.run(f"rm -rf {self.directory}; mkdir {self.directory}")
        self.start(Partition())
        self._pristine = True

    def start(self, *partitions: Partition, **options: object) -> None:
        """Returns once the subnet is up. Without partitions, those of the last run apply."""
        self._launch(partitions, options)
        self.wait_for_mastery()

    def stand_by(self, master: "OpenSm") -> None:
        """Returns once it is ready to take over."""
        self.guest.run(f"rm -rf {self.directory}; mkdir {self.directory}")
        self._launch(master.partitions, {"sm_priority": 0})
        self.guest.wait_for(lambda: "STANDBY" in self.log(), "OpenSM to stand by", 60)

    def wait_for_mastery(self) -> None:
        self._wait_for_sweeps(1)

    def _launch(self, partitions: Sequence[Partition], options: dict[str, object]) -> None:
        assert not self._process, "OpenSM is already running"
        self._write_partitions(partitions or self.partitions)
        # Without QoS, OpenSM puts every partition on SL 0.
        qos = {"qos": "TRUE" if any(partition.sl for partition in self.partitions) else "FALSE"}
        own = {"guid": f"{self.port.guid:#x}", "log_file": self._log,
               "dump_files_dir": self.directory,
               "partition_config_file": f"{self.directory}/partitions.conf"}
        settings = self.options | qos | own | options
        self.guest.write(f"{self.directory}/opensm.conf",
                         "".join(f"{name} {value}\n" for name, value in settings.items()))
        self.guest.write(self._log, "")
        self._process = self.guest.spawn(
            f"OSM_CACHE_DIR={self.directory} exec opensm -F {self.directory}/opensm.conf")
        self.guest.processes.remove(self._process)  # it outlives the scenario

    def stop(self, signum: int = signal.SIGKILL) -> None:
        self._pristine = False
        if self._process:
            self._process.stop(signum)
            self._process = None

    def restart(self, *partitions: Partition, **options: object) -> None:
        """The new SM knows no memberships, and asks every port to register again."""
        self.stop()
        self.start(*partitions, **options)

    def with_new_mlid(self) -> list[Partition]:
        """Partitions with which another group gets the MLID of the default broadcast group."""
        return [Partition(0x0001), Partition(0x0002), *self.partitions]

    def reconfigure(self, *partitions: Partition) -> None:
        """Edit partitions.conf and have the running SM read it."""
        self._pristine = False
        self._write_partitions(partitions)
        self.sweep()

    def move(self, port: Port, lid: int | None = None) -> None:
        """Give one port a new LID, by default one that no port has had, with no event on any other.

        That takes a restart, across which OpenSM keeps the memberships in a file. Only
        the one that it writes on an orderly exit is sure to have them all.
        """
        self.stop(signal.SIGTERM)
        cache = f"{self.directory}/guid2lid"
        known = self.guest.read(cache)
        lid = lid or max(int(last, 0) for last in re.findall(r"(?m)(\S+)$", known)) + 1
        self.guest.write(cache,
                         re.sub(rf"(?m)^({port.guid:#018x}) .*", rf"\1 {lid:#x} {lid:#x}", known))
        self.start(sa_db_file=f"{self.directory}/opensm-sa.dump", no_clients_rereg="TRUE")
        self.guest.wait_for(lambda: port.lid == lid, f"port {port} to get LID {lid}")

    def request_sweep(self) -> None:
        """Spare a new port the wait for the next periodic sweep."""
        if self._process:
            self._process.signal(signal.SIGHUP)

    def sweep(self) -> None:
        """Returns after a whole sweep. The first to end may have begun before this call."""
        for _ in range(2):
            done = self._sweeps()
            self.request_sweep()
            self._wait_for_sweeps(done + 1)

    def log(self) -> str:
        return self.guest.read(self._log)

    def group(self, mgid: IPv6Address) -> dict[str, str]:
        """The SA's record of a group, as saquery names its fields; empty if there is none."""
        return next(iter(self._query(f"--mgid {mgid}")), {})

    def memberships(self, port: Port) -> dict[IPv6Address, int]:
        """The JoinState that the SA holds for a port, by MGID."""
        return {IPv6Address(record["MGID"]): int(record["JoinState"], 0)
                for record in self._query(f"--gid {port.gid}")
                if IPv6Address(record["PortGid"]) == port.gid}

    def _query(self, selector: str) -> list[dict[str, str]]:
        # The SA names members only to those who know its key.
        dump = self.guest.run(f"saquery -C {self.port.hca.device} -P {self.port.number} -t 10000 "
                              f"--smkey 1 MCMR {selector}").out
        return [dict(re.findall(r"(\w+)\.{2,}(\S+)", record))
                for record in dump.split("MCMember Record dump")[1:]]

    def _write_partitions(self, partitions: Sequence[Partition]) -> None:
        self.partitions = partitions
        self.guest.write(f"{self.directory}/partitions.conf", "".join(map(str, partitions)))

    def _sweeps(self) -> int:
        return self.log().count("SUBNET UP")

    def _wait_for_sweeps(self, count: int) -> None:
        def swept() -> bool:
            assert self._process, "OpenSM is not running"
            assert self._process.running(), f"OpenSM exited:\n{self._process.output()}"
            return self._sweeps() >= count

        self.guest.wait_for(swept, "OpenSM to finish a sweep", 60)
