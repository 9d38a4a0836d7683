/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The files under /sys/kernel/debug/ibfabric. All of these sleep. */
#ifndef IBF_DEBUGFS_H
#define IBF_DEBUGFS_H

#include "hca/hca.h"

void ibf_debugfs_add_hca(struct ibf_hca *hca);
void ibf_debugfs_remove_hca(struct ibf_hca *hca);

void ibf_debugfs_init(void);
void ibf_debugfs_exit(void);

#endif
