# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Two guests, of which the far one boots a distribution's initramfs, and the near one serves it.

The far guest's card and cable are software. So the lab's own system goes in /hardware beside the
initramfs, and runs first. It plugs the card in, and stays to carry frames and answer the host.
"""

import dataclasses
import tempfile
from pathlib import Path
from typing import Sequence

from . import guards, host
from .build.image import Image
from .build.kernels import Kernel
from .load.nfs import Share
from .net.subnet import Node
from .rig import Boot, Rig
from .two_guests import TwoGuests
from .vm import debian_root
from .vm.guest import Timeout

CARD = "connectx3"
ADDRESS = "192.0.2.2"
EXPORT = "/srv/node"
BOOTING = 400  # seconds

# Leaving an initramfs deletes its files and sends SIGTERM to its processes. Hence the copy in a
# mount namespace, and the trap.
POWER_ON = """\
#!/bin/sh
busybox="/hardware/lib/ld-linux-x86-64.so.2 --library-path /hardware/lib /hardware/bin/busybox"
[ -e /dev/null ] || $busybox mknod /dev/null c 1 3
$busybox mkfifo /plugged-in
(
    trap '' HUP TERM
    exec $busybox unshare -m $busybox chroot /hardware /bin/sh -ec '
        mkdir /copy; mount -t tmpfs tmpfs /copy
        for name in /*; do [ $name = /copy ] || cp -a $name /copy; done
        exec chroot /copy /init'
) &
read -r _ </plugged-in
exec /init "$@"
"""

SERVER = "/server"
SERVER_PACKAGES = "dash", "dnsmasq-base", "nfs-kernel-server"
# The node's root has the lab's programs, and an init that only says that it has been reached.
EXPORT_ROOT = f"""\
for name in dev proc run; do mount --rbind /$name {SERVER}/$name; done
mount -t nfsd nfsd {SERVER}/proc/fs/nfsd
mount -t tmpfs tmpfs {SERVER}{EXPORT}
cd {SERVER}{EXPORT}
mkdir dev etc proc run sbin sys
cp -a /bin /lib /lib64 .
echo ID=lab >etc/os-release
printf '#!/bin/sh\\ntouch /booted\\nexec sleep inf\\n' >sbin/init
chmod +x sbin/init
"""
# Version 3 is the only one that initramfs-tools can mount.
START_NFS = f"""\
chroot {SERVER} /bin/dash -ec 'PATH=/usr/sbin:/usr/bin; rpcbind
    exportfs -i -o rw,no_root_squash,no_subtree_check,fsid=1 {ADDRESS}:{EXPORT}
    rpc.nfsd --no-nfs-version 4 2; rpc.mountd'
"""
DNSMASQ = (f"chroot {SERVER} /usr/sbin/dnsmasq -d -C /dev/null --port=0 --no-ping --leasefile-ro "
           f"--interface=ib0 --dhcp-range={ADDRESS},{ADDRESS}")


def _server_image(kernel: Kernel) -> Image:
    image = Image(kernel, ["ibfabric"], kernel_modules=["nfsd"])
    with tempfile.TemporaryDirectory(prefix="ipoib-lab-") as directory:
        root = Path(directory + SERVER)
        root.parent.chmod(0o755)  # which becomes the mode of the guest's /
        debian_root.copy_system(root, SERVER_PACKAGES)
        for name in "dev", "proc", "run", EXPORT[1:]:
            (root / name).mkdir(parents=True, exist_ok=True)
        (root / "var/run").symlink_to("../run")
        (root / "var/lib/nfs/etab").touch()
        with (root / "etc/passwd").open("a") as passwd:
            passwd.write("_rpc:x:110:110::/:/bin/false\n")
        image.append(root.parent)
    return image


def _node_image(kernel: Kernel, initramfs: Path) -> Image:
    """The kernel unpacks one archive after the other, so the initramfs goes in unchanged."""
    image = Image(kernel, ["ibfabric"])
    with tempfile.TemporaryDirectory(prefix="ipoib-lab-") as directory:
        root = Path(directory)
        root.chmod(0o755)
        (root / "hardware").mkdir()
        host.run("cpio", "--quiet", "-id", "-F", image.initramfs, cwd=root / "hardware")
        (root / "power-on").write_text(POWER_ON)
        (root / "power-on").chmod(0o755)
        image.initramfs.unlink()
        image.append(root)
    with image.initramfs.open("ab") as archives:
        archives.write(initramfs.read_bytes())
    return image


class Diskless(TwoGuests):
    """The server runs the stock driver. The node has whatever is in initramfs when it boots."""

    def __init__(self, kernel: Kernel, initramfs: Path, arguments: Sequence[str]) -> None:
        self._initramfs = initramfs
        self._arguments = arguments
        super().__init__(_server_image(kernel), Boot(kernel.name, thrifty=True))

    def boot_far(self) -> Rig:
        boot = dataclasses.replace(self.boot, cards=True,
                                   arguments=("rdinit=/power-on", *self._arguments))
        return Rig(_node_image(self.image.kernel, self._initramfs), boot, self.cable())

    def serve(self) -> None:
        """Start the subnet, NFS and DHCP."""
        self.begin("stock", "stock", "mlx4", None)
        self.server: Node = self.subnet.add_nodes("a")[0]
        self.server.run("modprobe nfsd")
        self.server.run(f"set -e\n{EXPORT_ROOT}{START_NFS}")
        self.dhcp = self.server.spawn(DNSMASQ)
        self.dhcp.wait_for_output("DHCP, IP range")

    def start_node(self) -> Share:
        """Let the initramfs run. Returns the node's root once its init has started from there."""
        guest, fabric = self.far.guest, self.far_subnet.fabric
        card = fabric.add_card(self.far_subnet.hca_name, CARD, load_provider=False)
        fabric.command("uplink", hca=card.name, port=1)
        guest.write("/proc/1/root/plugged-in", "\n")
        try:
            guest.wait_for(lambda: guest.listdir("/sys/class/infiniband"), "the card", BOOTING)
            self.subnet.sm.request_sweep()
            guest.wait_for(lambda: self.server.exists(f"{SERVER}{EXPORT}/booted"),
                           "the init of the node's root", BOOTING)
        except Timeout as error:
            console = host.tail(guest.machine.console())
            raise Timeout(f"{error}. The node's console ends:\n{console}") from None
        self.server.run(f"rm {SERVER}{EXPORT}/booted")
        return Share(self.server, SERVER + EXPORT, guest, "/proc/1/root")

    def damage(self) -> list[str]:
        """The guards' findings, short of those that need the node's driver unloaded."""
        return [*guards.kernel_reports(self.near.guest.kernel_log() + self.far.guest.kernel_log()),
                *guards.broken_rules(self.far_subnet.fabric, self.far_subnet.driver.name)]
