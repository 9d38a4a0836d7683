// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <net/dst.h>

#include "ipoib.h"

/* Long enough for the core to give up on one join, which takes 3 s */
#define IPOIB_HOLD_TIME	(4 * HZ)
#define IPOIB_HOLD_BATCH	64

struct ipoib_hold_cb {
	u64 expires;
	unsigned int memory;
};

static struct ipoib_hold_cb *ipoib_hold_cb(struct sk_buff *skb)
{
	BUILD_BUG_ON(sizeof(struct ipoib_hold_cb) > sizeof(skb->cb));
	return (struct ipoib_hold_cb *)skb->cb;
}

/*
 * Consumes @skb, and schedules @owner to see to it. While the hold is @moving
 * its packets hold their senders back, and @owner must check that it still is.
 */
void ipoib_hold_add(struct ipoib_iface *iface, struct ipoib_hold *hold,
		    struct sk_buff *skb, struct ipoib_task *owner, bool moving)
{
	struct ipoib_hold_cb *cb = ipoib_hold_cb(skb);

	if (hold->memory + skb->truesize > ipoib_hold_limit(iface->held_memory)) {
		ipoib_drop(iface, skb, IPOIB_TX_HOLD_FULL);
		return;
	}

	if (!moving)
		ipoib_skb_unpin(skb);
	skb_dst_force(skb);
	cb->expires = get_jiffies_64() + IPOIB_HOLD_TIME;
	cb->memory = skb->truesize;
	hold->memory += cb->memory;
	iface->held_memory += cb->memory;
	__skb_queue_tail(&hold->packets, skb);
	if (ipoib_hold_len(hold) == 1 || (moving && !hold->pinned))
		ipoib_task_after(owner, moving ? 1 : 0);
	hold->pinned |= moving;
}

void ipoib_hold_unpin(struct ipoib_hold *hold)
{
	struct sk_buff *skb;

	if (!hold->pinned)
		return;
	skb_queue_walk(&hold->packets, skb)
		ipoib_skb_unpin(skb);
	hold->pinned = false;
}

void ipoib_hold_unlink(struct ipoib_iface *iface, struct ipoib_hold *hold, struct sk_buff *skb)
{
	__skb_unlink(skb, &hold->packets);
	hold->memory -= ipoib_hold_cb(skb)->memory;
	iface->held_memory -= ipoib_hold_cb(skb)->memory;
}

struct sk_buff *ipoib_hold_take(struct ipoib_iface *iface, struct ipoib_hold *hold)
{
	struct sk_buff *skb = skb_peek(&hold->packets);

	if (skb)
		ipoib_hold_unlink(iface, hold, skb);
	return skb;
}

/* Drops what has waited too long, and schedules @owner for the rest. */
void ipoib_hold_expire(struct ipoib_iface *iface, struct ipoib_hold *hold,
		       struct ipoib_task *owner)
{
	struct sk_buff *skb;

	while ((skb = skb_peek(&hold->packets))) {
		if (!ipoib_is_due(ipoib_hold_cb(skb)->expires)) {
			ipoib_task_at(owner, ipoib_hold_cb(skb)->expires);
			return;
		}
		ipoib_drop(iface, ipoib_hold_take(iface, hold), IPOIB_TX_UNRESOLVED);
	}
}

void ipoib_hold_purge(struct ipoib_iface *iface, struct ipoib_hold *hold,
		      enum ipoib_counter cause)
{
	struct sk_buff *skb;

	while ((skb = ipoib_hold_take(iface, hold)))
		ipoib_drop(iface, skb, cause);
}

/*
 * How many held packets may go as datagrams now; more may after a tick. All
 * destinations share that ring, and thousands at once would make the others wait.
 */
unsigned int ipoib_hold_budget(struct ipoib_iface *iface)
{
	return skb_queue_empty(&iface->ud.backlog) ? IPOIB_HOLD_BATCH : 0;
}
