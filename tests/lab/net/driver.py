# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The ib_ipoib module in a guest: ours, our last release or the kernel's own."""

from lab.vm.guest import Guest

NAMES = ["ours", "stock"]
RIVALS = ["stock", "released"]
DEBUGFS = "/sys/kernel/debug/ipoib"
SYSFS = "/sys/module/ib_ipoib"


def modules(name: str) -> list[str]:
    """What must be built for a driver. The stock one runs even while ours does not compile."""
    return {"ours": ["ib_ipoib"], "released": ["released"]}.get(name, [])


class Driver:
    """Creating one decides which of them "modprobe ib_ipoib" finds."""

    def __init__(self, guest: Guest, name: str) -> None:
        self.guest = guest
        self.name = name
        if guest.module_tree != name:
            guest.run(f"ln -sfn /lab/{name}/lib/modules /lib/modules")
            guest.module_tree = name

    @property
    def loaded(self) -> bool:
        return self.guest.exists(SYSFS)

    def load(self, **parameters: int) -> None:
        words = [f"{name}={value}" for name, value in parameters.items()]
        self.guest.run(" ".join(["modprobe --first-time ib_ipoib", *words]))
        self.check_identity()

    def check_identity(self) -> None:
        """The drivers share a name, so only the build ID tells which one is running."""
        note = self.guest.read_bytes(f"{SYSFS}/notes/.note.gnu.build-id").hex()
        wanted = self.guest.image.build_ids[self.name]
        assert note.endswith(wanted), (
            f"the loaded ib_ipoib has build ID {note[-len(wanted):]}; {self.name} has {wanted}")

    def unload(self, timeout: float = 60) -> None:
        self.guest.run("rmmod ib_ipoib", timeout=timeout)

    def parameter(self, name: str) -> int:
        return int(self.guest.read(f"{SYSFS}/parameters/{name}"))

    def set_parameter(self, name: str, value: int) -> None:
        self.guest.write(f"{SYSFS}/parameters/{name}", f"{value}\n")

    def journals(self) -> dict[str, str]:
        """Every interface's journal, by file name. The stock driver keeps none."""
        files = self.guest.listdir(DEBUGFS) if self.guest.exists(DEBUGFS) else []
        return {file: self.guest.read(f"{DEBUGFS}/{file}")
                for file in files if file.endswith("_journal")}
