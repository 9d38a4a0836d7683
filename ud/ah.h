/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Address handles. Each has one owner, a group or a path, whose pointer to it is read under
 * RCU and changed under the mutex. A replaced handle is kept for a grace period, after which
 * no sender refers to it. Some HCAs read a handle long after the post, so it is then also kept
 * until every send that could have used it has completed.
 */
#ifndef IPOIB_AH_H
#define IPOIB_AH_H

#include <rdma/ib_verbs.h>

#include "lib/task.h"

struct ipoib_ud;

/**
 * struct ipoib_ah - an address handle
 * @ah: the verbs object
 * @attr: what it was made from, without a reference to the source GID
 * @mtu: the port's MTU at creation, which rdmavt keeps as the handle's limit
 * @node: in &ipoib_ah_reaper.retired
 * @grace: the RCU state when it was retired
 * @marked: its grace period is over, and @mark is set
 * @mark: the send ring's position at that time
 */
struct ipoib_ah {
	struct ib_ah *ah;
	struct rdma_ah_attr attr;
	unsigned int mtu;
	struct list_head node;
	unsigned long grace;
	bool marked;
	u32 mark;
};

/* Guarded by the mutex; @retired is oldest first. */
struct ipoib_ah_reaper {
	struct list_head retired;
	struct ipoib_task task;
};

void ipoib_ah_reaper_init(struct ipoib_ud *ud);
void ipoib_ah_reap_now(struct ipoib_ud *ud);
int ipoib_ah_set(struct ipoib_ud *ud, struct ipoib_ah __rcu **owner,
		 struct rdma_ah_attr *attr);
void ipoib_ah_clear(struct ipoib_ud *ud, struct ipoib_ah __rcu **owner);

#endif
