# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What scenarios put on a subnet: traffic and faults."""
