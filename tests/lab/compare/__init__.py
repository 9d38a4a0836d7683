# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The comparison of our driver with the stock one, for "make compare"."""
