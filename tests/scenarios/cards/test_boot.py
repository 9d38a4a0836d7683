# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A node with a card boots, shuts down, and goes through kexec."""

import contextlib
import re
import shutil

import pytest

from lab import guards
from lab.build import kernels
from lab.build.image import Image
from lab.load import traffic
from lab.net import cards
from lab.net.interface import interfaces
from lab.net.managers import start_udev
from lab.net.subnet import connect
from lab.rig import Boot, Rig


def udev_properties(guest, path):
    return dict(line.split("=", 1)
                for line in guest.run(f"udevadm info -q property {path}").out.splitlines())


def load_what_systemd_would(guest, device):
    """rdma-core's rules name a unit for each list of modules, and no systemd runs here."""
    wanted = udev_properties(guest, f"/sys/class/infiniband/{device}")["SYSTEMD_WANTS"]
    assert "rdma-load-modules@infiniband.service" in wanted.split()
    command = re.search(r"ExecStart=(.*)",
                        guest.read("/lib/systemd/system/rdma-load-modules@.service"))[1]
    guest.run(command.replace("%I", "infiniband"), check=False)


@pytest.mark.exhaustive
@pytest.mark.admin_tools
@pytest.mark.kernel("6.12")
@pytest.mark.parametrize("card", cards.USUAL)
@pytest.mark.parametrize("driver", ["stock", "ours"])
def test_udev_loads_the_driver_and_names_its_interfaces(rig, subnet, card, driver):
    guest = rig.guest
    rig.switch_driver(driver)
    subnet.fabric.unload_providers()
    start_udev(guest)

    hca = subnet.fabric.add_card("boot", card, ports=2, load_provider=False)
    guest.wait_for(lambda: guest.exists(f"{hca.sysfs}/infiniband"), "udev to load the provider")
    guest.run("udevadm settle")
    load_what_systemd_would(guest, hca.device)
    subnet.driver.check_identity()
    guest.run("udevadm settle")
    guest.write("/sys/class/net/ibp0s16/create_child", "0x8001")
    guest.run("udevadm settle")

    names = [[interface.name for interface in interfaces(guest, port)] for port in hca.ports()]
    assert names == [["ibp0s16", "ibp0s16.8001"], ["ibp0s16d1"]]
    assert udev_properties(guest, "/sys/class/net/ibp0s16")["ID_NET_DRIVER"] == "ib_ipoib"
    assert guest.run("modprobe --resolve-alias rtnl-link-ipoib").out == "ib_ipoib\n"
    guest.run("udevadm control --exit; rm -rf /run/udev")


@pytest.fixture(scope="module")
def image_with_itself(tmp_path_factory):
    image = Image(kernels.get("6.12"), ["ibfabric", "ib_ipoib"], cards=True)
    root = tmp_path_factory.mktemp("kexec")
    shutil.copy(image.kernel.image, root / "kernel")
    shutil.copy(image.initramfs, root / "initramfs")
    image.append(root)
    return image


def start_traffic(rig, card):
    rig.begin("ours")
    a, b = rig.subnet("mlx4", card).add_nodes("a", "b")
    connect(a)
    traffic.Stream(b, a, "239.1.2.3", join=True)
    for transfer in traffic.Transfer(a, b, b.ip), traffic.Transfer(b, a, a.ip6):
        transfer.wait_for_more()


@pytest.mark.exhaustive
@pytest.mark.kernel("6.12")
@pytest.mark.parametrize("model", cards.USUAL)
def test_kexec_and_shutdown_under_traffic(image_with_itself, model):
    rig = Rig(image_with_itself, Boot("6.12", thrifty=True, cards=True, iommu=True))
    with contextlib.closing(rig.guest):
        rig.guest.run("kexec --load /kernel --initrd=/initramfs --reuse-cmdline")
        start_traffic(rig, model)

        rig.reboot_with("kexec --exec")
        assert not rig.guest.exists("/kernel")
        start_traffic(rig, model)
        rig.guest.spawn("poweroff -f")
        rig.guest.machine.wait_for_end()

        console = rig.guest.machine.console()
        assert "reboot: Power down" in console
        assert not guards.kernel_reports(console) and "rule" not in console, console
