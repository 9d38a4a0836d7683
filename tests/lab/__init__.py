# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The lab: builds kernels and guest images, and drives an InfiniBand subnet inside QEMU."""
