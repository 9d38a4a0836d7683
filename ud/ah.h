/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Address handles. Each has one owner, a group or a path, whose pointer to it
 * is read under the transmit lock and changed under that and the mutex. Some
 * HCAs read a handle long after the post, so one that is replaced lives on
 * until the send ring has passed the last packet that could have used it.
 */
#ifndef IPOIB_AH_H
#define IPOIB_AH_H

#include <rdma/ib_verbs.h>

#include "lib/task.h"

struct ipoib_iface;

/**
 * struct ipoib_ah - an address handle
 * @ah: the HCA's
 * @attr: what it was made from, without a reference to the source GID
 * @mtu: the port's at that time, which rdmavt keeps as the handle's limit
 * @node: in &ipoib_ah_reaper.retired
 * @mark: the send ring's position when it was retired
 */
struct ipoib_ah {
	struct ib_ah *ah;
	struct rdma_ah_attr attr;
	unsigned int mtu;
	struct list_head node;
	u32 mark;
};

/* Guarded by the mutex; @retired is in the order of its marks. */
struct ipoib_ah_reaper {
	struct list_head retired;
	struct ipoib_task task;
};

void ipoib_ah_reaper_init(struct ipoib_iface *iface);
void ipoib_ah_reaper_cleanup(struct ipoib_iface *iface);
int ipoib_ah_set(struct ipoib_iface *iface, struct ipoib_ah **owner,
		 struct rdma_ah_attr *attr);
void ipoib_ah_clear(struct ipoib_iface *iface, struct ipoib_ah **owner);

#endif
