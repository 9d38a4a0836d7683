/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef IPOIB_SYSFS_H
#define IPOIB_SYSFS_H

#include <linux/sysfs.h>

/* The driver's files in /sys/class/net/<interface>. Children made by netlink have none. */
extern const struct attribute_group ipoib_sysfs_group;

#endif
