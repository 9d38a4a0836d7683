# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The modules build without a warning from the compiler or from sparse."""

import pytest

from lab import host
from lab.build import kernels, modules

STRICT = ("W=1", "C=1", "CF=-D__CHECK_ENDIAN__")


@pytest.mark.parametrize("module", modules.DIRECTORIES)
def test_sparse_and_extra_warnings(module):
    with modules.build(kernels.get("debug"), module, *STRICT) as built:
        assert built.exists()


@pytest.mark.parametrize("kernel", kernels.DEBIAN)
def test_driver_builds_for_debian(kernel):
    with modules.build(kernels.get(kernel), "ib_ipoib") as built:
        assert "kunit" not in host.run("nm", built)
