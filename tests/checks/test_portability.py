# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The driver builds without a warning for other machines, compilers and configurations."""

import re

import pytest

from lab import host
from lab.build import kernels, modules

pytestmark = [pytest.mark.exhaustive, pytest.mark.apart]


def configuration(tree):
    return (tree.headers / ".config").read_text().splitlines()


def build(tree):
    return modules.build(tree, "ib_ipoib", *tree.options, "W=1")


@pytest.mark.parametrize("get_tree, machine, page_shift", [
    (kernels.arm64, "AArch64", 14), (kernels.ppc64el, "PowerPC64", 16)])
def test_cross_build(get_tree, machine, page_shift):
    tree = get_tree()
    assert f"CONFIG_PAGE_SHIFT={page_shift}" in configuration(tree)

    with build(tree) as built:
        header = host.run("readelf", "-h", built)

    assert machine in header and "little endian" in header


def test_clang():
    with build(kernels.prepared("clang", kernels.USUAL_CONFIG, "CC=clang")) as built:
        assert "clang" in host.run("readelf", "-p", ".comment", built)


def test_without_ipv6_debugfs_or_tracing():
    tree = kernels.prepared("least")
    assert not {"CONFIG_IPV6=y", "CONFIG_DEBUG_FS=y", "CONFIG_TRACING=y"} & {*configuration(tree)}

    with build(tree) as built:
        needed = host.run("nm", "--undefined-only", built)

    # There is no kernel to link against, so this stands in for modpost.
    assert "ib_register_client" in needed
    suspects = re.findall(r"\w*(?:ipv6|icmpv?6|ip6_|nd_tbl|ndisc|debugfs|tracepoint)\w*", needed)
    assert set(suspects) <= {"csum_ipv6_magic"}  # which every kernel has
