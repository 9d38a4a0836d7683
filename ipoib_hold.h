/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Packets that wait for their destination to become reachable, in order.
 * The transmit lock guards every hold, and the interface's total.
 */
#ifndef IPOIB_HOLD_H
#define IPOIB_HOLD_H

#include <linux/skbuff.h>

#include "ipoib_stats.h"

struct ipoib_iface;
struct ipoib_task;

/**
 * struct ipoib_hold - one destination's waiting packets
 * @packets: oldest first
 * @memory: what they take
 */
struct ipoib_hold {
	struct sk_buff_head packets;
	unsigned int memory;
};

static inline void ipoib_hold_init(struct ipoib_hold *hold)
{
	__skb_queue_head_init(&hold->packets);
}

/* May be asked without the lock, for a hint. */
static inline unsigned int ipoib_hold_len(const struct ipoib_hold *hold)
{
	return skb_queue_len_lockless(&hold->packets);
}

void ipoib_hold_add(struct ipoib_iface *iface, struct ipoib_hold *hold,
		    struct sk_buff *skb, struct ipoib_task *owner);
struct sk_buff *ipoib_hold_take(struct ipoib_iface *iface, struct ipoib_hold *hold);
void ipoib_hold_expire(struct ipoib_iface *iface, struct ipoib_hold *hold,
		       struct ipoib_task *owner);
void ipoib_hold_purge(struct ipoib_iface *iface, struct ipoib_hold *hold,
		      enum ipoib_counter cause);

#endif
