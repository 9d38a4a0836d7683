/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Packets that wait, in order, for their destination to become reachable. */
#ifndef IPOIB_PENDING_H
#define IPOIB_PENDING_H

#include <net/sock.h>

#include "lib/context.h"

/* Pending datagrams sent along with each new one, so that the queue shrinks at any send rate */
#define IPOIB_PENDING_CATCH_UP	2

/**
 * struct ipoib_pending - one destination's pending packets
 * @lock: the destination's lock, which guards the rest
 * @closed: the destination has left its table, so a sender that found it must look again
 * @busy: packets are waiting, or the last of them is still on its way to a send ring
 * @packets: oldest first
 * @memory: the sum of their truesize
 * @charged: some may still be charged to a socket that has other destinations
 */
struct ipoib_pending {
	spinlock_t lock;	/* nests inside a transmit lock */
	bool closed;
	bool busy;
	struct sk_buff_head packets;
	unsigned int memory;
	bool charged;
};

static inline void ipoib_pending_init(struct ipoib_pending *pending)
{
	spin_lock_init(&pending->lock);
	__skb_queue_head_init(&pending->packets);
}

/* Without the lock, the result is only a hint. */
static inline unsigned int ipoib_pending_len(const struct ipoib_pending *pending)
{
	return skb_queue_len_lockless(&pending->packets);
}

/* Whether a sender on any queue may go ahead without the lock, and overtake nothing */
static inline bool ipoib_pending_is_idle(const struct ipoib_pending *pending)
{
	/* Pairs with ipoib_pending_settle(). */
	return !smp_load_acquire(&pending->busy);
}

/* Called under the lock, once the packets that were taken have been sent. */
static inline void ipoib_pending_settle(struct ipoib_pending *pending)
{
	/* Pairs with ipoib_pending_is_idle(). */
	smp_store_release(&pending->busy, ipoib_pending_len(pending));
}

static inline bool ipoib_skb_has_tcp_owner(const struct sk_buff *skb)
{
	return skb->sk && sk_fullsock(skb->sk) && sk_is_tcp(skb->sk);
}

/*
 * Orphans a packet that may wait long, so that it does not fill its socket's send buffer and
 * block traffic to other destinations. A TCP socket has only one destination and paces itself
 * by that accounting, so its packets are left alone.
 */
static inline void ipoib_skb_uncharge(struct sk_buff *skb)
{
	if (!skb->sk || ipoib_skb_has_tcp_owner(skb))
		return;
	/* A transmit timestamp still needs skb->sk. */
	if (unlikely(skb_shinfo(skb)->tx_flags & SKBTX_ANY_TSTAMP))
		skb_orphan_partial(skb);
	else
		skb_orphan(skb);
}

struct sk_buff *ipoib_skb_segment(struct ipoib_ctx *ctx, struct sk_buff *skb);

void ipoib_pending_add(struct ipoib_ctx *ctx, struct ipoib_pending *pending, struct sk_buff *skb,
		       struct ipoib_task *owner, bool moving);
void ipoib_pending_uncharge(struct ipoib_pending *pending);
void ipoib_pending_unlink(struct ipoib_ctx *ctx, struct ipoib_pending *pending,
			  struct sk_buff *skb);
void ipoib_pending_segment(struct ipoib_ctx *ctx, struct ipoib_pending *pending);
struct sk_buff *ipoib_pending_take(struct ipoib_ctx *ctx, struct ipoib_pending *pending);
void ipoib_pending_expire(struct ipoib_ctx *ctx, struct ipoib_pending *pending,
			  struct ipoib_task *owner);
void ipoib_pending_purge(struct ipoib_ctx *ctx, struct ipoib_pending *pending,
			 enum ipoib_counter cause);

#endif
