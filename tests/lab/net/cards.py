# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The emulated PCI cards, and what a guest needs for them. See the page on cards."""

import argparse
from dataclasses import dataclass

from lab import host


@dataclass(frozen=True)
class Model:
    title: str
    profile: str  # of the software HCA that is most like it
    provider: str  # the module that offers the verbs
    pci_driver: str
    accelerated: bool = False  # whether it offers that path, if it has one port


MODELS = {
    "connectx5": Model("ConnectX-5", "mlx5", "mlx5_ib", "mlx5_core", accelerated=True),
    "connectx5-plain": Model("ConnectX-5 without the accelerated path", "mlx5", "mlx5_ib",
                             "mlx5_core"),
    "connectx3": Model("ConnectX-3", "mlx4", "mlx4_ib", "mlx4_core"),
    "arbel": Model("InfiniHost III", "arbel", "ib_mthca", "ib_mthca"),
    "tavor": Model("InfiniHost III in compatibility mode", "tavor", "ib_mthca", "ib_mthca"),
}
NAMES = list(MODELS)
USUAL = [name for name in NAMES if not name.endswith("-plain")]
# Their providers themselves leak when an allocation fails.
LEAKY = [name for name, model in MODELS.items() if model.provider in ("mlx5_ib", "ib_mthca")]
# In an order in which they can be unloaded
MODULES = ["mlx5_ib", "mlx5_core", "mlx4_ib", "mlx4_core", "ib_mthca"]
SLOTS = 8
IOMMU_SETTINGS = ["off", "strict"]


@dataclass(frozen=True)
class Hardware:
    """What CARD and IOMMU have asked for."""

    card: str | None = None
    iommu: bool = False

    def __str__(self) -> str:
        return f"{self.card or 'software HCAs'}{' with a strict IOMMU' * self.iommu}"

    @property
    def accelerated(self) -> bool:
        """If so, the stock driver has no connected mode."""
        return bool(self.card and MODELS[self.card].accelerated)

    @classmethod
    def add_options(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--card", choices=NAMES)
        parser.add_argument("--iommu", choices=IOMMU_SETTINGS)

    @classmethod
    def chosen(cls, arguments: argparse.Namespace, default: str | None = None) -> "Hardware":
        hardware = cls(arguments.card or default, arguments.iommu == "strict")
        if hardware.iommu and not hardware.card:
            raise host.LabError("only a card can be behind the IOMMU: set CARD too")
        return hardware


class NotOnCard(host.LabError):
    """Only a software HCA can do that. A scenario that meets this is skipped."""
