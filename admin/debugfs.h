/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The files under /sys/kernel/debug/ipoib, which follow each interface's name. */
#ifndef IPOIB_DEBUGFS_H
#define IPOIB_DEBUGFS_H

#include <linux/if.h>

#define IPOIB_DEBUGFS_FILES	5

/**
 * struct ipoib_debugfs - an interface's files; RTNL
 * @files: NULL while there are none
 * @name: the interface name that they have to themselves, or "" if an
 *	interface in another namespace was there first
 */
struct ipoib_debugfs {
	struct dentry *files[IPOIB_DEBUGFS_FILES];
	char name[IFNAMSIZ];
};

int ipoib_debugfs_register(void);
void ipoib_debugfs_unregister(void);

#endif
