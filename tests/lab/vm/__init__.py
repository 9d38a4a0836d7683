# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Guests: QEMU, the agent inside it, and the commands and files that it gives access to."""
