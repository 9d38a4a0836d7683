// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <net/dst.h>

#include "lib/compat.h"
#include "lib/pending.h"
#include "lib/policy.h"

/* Long enough for ib_core to time out one multicast join, which takes 3 s */
#define IPOIB_PENDING_TIME	(4 * HZ)

struct ipoib_pending_cb {
	u64 expires;
	unsigned int memory;
};

static struct ipoib_pending_cb *ipoib_pending_cb(struct sk_buff *skb)
{
	BUILD_BUG_ON(sizeof(struct ipoib_pending_cb) > sizeof(skb->cb));
	return (struct ipoib_pending_cb *)skb->cb;
}

/* Consumes a GSO packet. Returns the list of its segments, or NULL after a counted drop. */
struct sk_buff *ipoib_skb_segment(struct ipoib_ctx *ctx, struct sk_buff *skb)
{
	netdev_features_t features = netif_skb_features(skb) & ~NETIF_F_GSO_MASK;
	struct sk_buff *segments = skb_gso_segment(skb, features);

	if (IS_ERR_OR_NULL(segments)) {
		ipoib_drop(ctx, skb,
			   PTR_ERR(segments) == -ENOMEM ? IPOIB_TX_NO_MEMORY : IPOIB_TX_MALFORMED);
		return NULL;
	}
	consume_skb(skb);
	return segments;
}

/**
 * ipoib_pending_add() - queue a packet until its destination can take it
 * @ctx: the interface's context
 * @pending: the destination's queue
 * @skb: the packet, which is consumed; it is dropped if the queue is full
 * @owner: the task to schedule, which sends or expires the packets
 * @moving: the queue is draining, so @skb stays charged to its socket as back pressure. @owner
 *	must call ipoib_pending_uncharge() if the queue stalls.
 *
 * Context: @pending->lock held.
 */
void ipoib_pending_add(struct ipoib_ctx *ctx, struct ipoib_pending *pending, struct sk_buff *skb,
		       struct ipoib_task *owner, bool moving)
{
	struct ipoib_pending_cb *cb = ipoib_pending_cb(skb);
	unsigned int total = atomic_read(&ctx->pending_memory);

	lockdep_assert_held(&pending->lock);
	if (pending->memory + skb->truesize > ipoib_pending_limit(total)) {
		ipoib_drop(ctx, skb, IPOIB_TX_PENDING_FULL);
		return;
	}

	if (!moving)
		ipoib_skb_uncharge(skb);
	skb_dst_force(skb);
	cb->expires = get_jiffies_64() + IPOIB_PENDING_TIME;
	cb->memory = skb->truesize;
	pending->memory += cb->memory;
	atomic_add(cb->memory, &ctx->pending_memory);
	WRITE_ONCE(pending->busy, true);
	__skb_queue_tail(&pending->packets, skb);
	if (ipoib_pending_len(pending) == 1 || (moving && !pending->charged))
		ipoib_task_after(owner, moving ? 1 : 0);
	pending->charged |= moving;
}

/* Applies ipoib_skb_uncharge() to the packets of a queue that has stopped draining. */
void ipoib_pending_uncharge(struct ipoib_pending *pending)
{
	struct sk_buff *skb;

	lockdep_assert_held(&pending->lock);
	if (!pending->charged)
		return;
	skb_queue_walk(&pending->packets, skb)
		ipoib_skb_uncharge(skb);
	pending->charged = false;
}

void ipoib_pending_unlink(struct ipoib_ctx *ctx, struct ipoib_pending *pending, struct sk_buff *skb)
{
	lockdep_assert_held(&pending->lock);
	__skb_unlink(skb, &pending->packets);
	pending->memory -= ipoib_pending_cb(skb)->memory;
	atomic_sub(ipoib_pending_cb(skb)->memory, &ctx->pending_memory);
}

/* Dequeues the oldest packet, or returns NULL. The caller holds @pending->lock. */
struct sk_buff *ipoib_pending_take(struct ipoib_ctx *ctx, struct ipoib_pending *pending)
{
	struct sk_buff *skb = skb_peek(&pending->packets);

	if (skb)
		ipoib_pending_unlink(ctx, pending, skb);
	return skb;
}

/* Has the stack split the oldest packet, which is GSO. Its segments take its place in line. */
void ipoib_pending_segment(struct ipoib_ctx *ctx, struct ipoib_pending *pending)
{
	struct sk_buff *skb = ipoib_pending_take(ctx, pending), *next;
	u64 expires = ipoib_pending_cb(skb)->expires;
	struct sk_buff *segments = ipoib_skb_segment(ctx, skb);
	struct sk_buff_head front;

	__skb_queue_head_init(&front);
	skb_list_walk_safe(segments, skb, next) {
		*ipoib_pending_cb(skb) = (struct ipoib_pending_cb){ expires, skb->truesize };
		pending->memory += skb->truesize;
		atomic_add(skb->truesize, &ctx->pending_memory);
		__skb_queue_tail(&front, skb);
	}
	skb_queue_splice(&front, &pending->packets);
}

/* Drops the packets that have expired, and schedules @owner for the next expiry. */
void ipoib_pending_expire(struct ipoib_ctx *ctx, struct ipoib_pending *pending,
			  struct ipoib_task *owner)
{
	struct sk_buff *skb;

	lockdep_assert_held(&pending->lock);
	while ((skb = skb_peek(&pending->packets))) {
		if (!ipoib_is_due(ipoib_pending_cb(skb)->expires)) {
			ipoib_task_at(owner, ipoib_pending_cb(skb)->expires);
			return;
		}
		ipoib_drop(ctx, ipoib_pending_take(ctx, pending), IPOIB_TX_UNRESOLVED);
	}
}

void ipoib_pending_purge(struct ipoib_ctx *ctx, struct ipoib_pending *pending,
			 enum ipoib_counter cause)
{
	struct sk_buff *skb;

	lockdep_assert_held(&pending->lock);
	while ((skb = ipoib_pending_take(ctx, pending)))
		ipoib_drop(ctx, skb, cause);
}
