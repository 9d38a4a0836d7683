# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Documentation/installing.md, followed in a guest. Each test compiles the driver there."""

import pytest

from lab import host
from lab.build import kernels, modules
from lab.build.image import Image
from lab.load import traffic
from lab.rig import Boot, Rig
from lab.vm import debian_root

KERNEL = "6.1"  # the one that Debian 12 installs
COMPILING = 3600  # seconds
RELOAD = "modprobe -r ib_ipoib && modprobe ib_ipoib"

pytestmark = [pytest.mark.kernel(KERNEL), pytest.mark.exhaustive, pytest.mark.apart]


class Machine:
    """A Debian system whose stock driver is carrying traffic."""

    def __init__(self, rig):
        self.rig = rig
        self.run = debian_root.DebianRoot(rig.guest).run
        self.files = self.module_files()
        self.subnet = rig.subnet("mlx4")
        self.run("modprobe ib_ipoib")
        self.nodes = self.subnet.add_nodes("a", "b")

    def module_files(self):
        return self.run("find /lib/modules -name '*.ko*' -type f -exec md5sum {} + | sort").out

    def reload(self):
        self.run(RELOAD)
        self.subnet.configure(*self.nodes)

    def running_version(self):
        """That of the driver which has just carried a transfer"""
        a, b = self.nodes
        traffic.transfer(a, b, b.ip)
        return a.run("ethtool -i ib0 | sed -n 's/^version: //p'").out.strip()

    def check_installed(self):
        assert self.run("modinfo -F version ib_ipoib").out.strip() == modules.version()
        assert self.running_version() == kernels.get(KERNEL).release
        self.reload()
        assert self.running_version() == modules.version()

    def check_removed(self):
        assert self.module_files() == self.files
        assert self.running_version() == modules.version()
        self.reload()
        self.rig.driver.check_identity()
        assert self.running_version() == kernels.get(KERNEL).release


@pytest.fixture
def machine(rigs, tmp_path):
    """Its /home has a git repository of the checkout, and the package."""
    rigs.close()
    source, home = host.copy_checkout(tmp_path / "source"), tmp_path / "home"
    for command in "init", "add .", "-c user.name=lab -c user.email=lab commit -m Checkout":
        host.run("git", *command.split(), cwd=source)
    host.run("git", "clone", "--bare", source, home / "ib_ipoib.git")
    host.run("make", "deb", cwd=source)
    host.run("cp", *source.glob("*.deb"), home)

    image = Image(kernels.get(KERNEL), ["ibfabric"])
    debian_root.add_to(image, home)
    rig = Rig(image, Boot(KERNEL), debian_root.MEMORY)
    try:
        rig.begin("stock")
        yield Machine(rig)
        rig.finish()
    finally:
        rig.guest.close()


def test_the_package_replaces_the_stock_driver_and_gives_it_back(machine):
    said = machine.run("dpkg -i ib-ipoib-dkms_*_all.deb || "
                       "{ cat /var/lib/dkms/ib_ipoib/*/build/make.log; exit 1; }",
                       timeout=COMPILING).out

    assert RELOAD in said
    assert machine.run("dkms status ib_ipoib").out.endswith(": installed\n")
    assert "DKMS" in machine.run("modinfo -F signer ib_ipoib").out
    machine.check_installed()

    machine.run("dpkg -r ib-ipoib-dkms")

    assert machine.run("dkms status; find /usr/src /var/lib/dkms -name 'ib_ipoib*'").out == ""
    machine.check_removed()


def test_a_clone_replaces_the_stock_driver_and_gives_it_back(machine):
    machine.run("git clone file:///home/ib_ipoib.git; cd ib_ipoib; make -j2", user="nobody",
                timeout=COMPILING)
    refusal = machine.run("cd ib_ipoib; make install", user="nobody", check=False)
    assert refusal.rc and "use sudo" in refusal.out

    said = machine.run("cd ib_ipoib; make install", timeout=COMPILING).out
    machine.run("openssl req -new -x509 -newkey rsa:2048 -nodes -days 36500 -subj /CN=ib_ipoib/ "
                "-keyout mok.key -outform DER -out mok.pub; "
                "/lib/modules/$(uname -r)/build/scripts/sign-file sha256 mok.key mok.pub "
                "$(modinfo -n ib_ipoib)")

    assert RELOAD in said
    assert machine.run("modinfo -F signer ib_ipoib").out == "ib_ipoib\n"
    machine.check_installed()

    machine.run("cd ib_ipoib; make uninstall")

    machine.check_removed()
    assert machine.run("cd ib_ipoib; git status --short", user="nobody").out == ""
