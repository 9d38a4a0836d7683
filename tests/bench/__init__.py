# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Benchmarks, which run in the lab's guests."""
