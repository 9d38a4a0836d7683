# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What a guest is made of: kernels, modules, programs and images."""
