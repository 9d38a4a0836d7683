# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The subnet in a guest: the fabric, OpenSM, the driver and its nodes."""
