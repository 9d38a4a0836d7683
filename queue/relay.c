// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <net/gro.h>

#include "lib/policy.h"
#include "queue/cq.h"

/* The most that waits for one CQ. It takes a starved NAPI thread, or a flood, to reach it. */
#define IPOIB_RELAY_MEMORY	SZ_8M

/**
 * struct ipoib_relay_cb - a waiting packet's skb->cb
 * @home: the CQ that is to pass it to the stack
 * @first: it is the first of a connection, not a datagram
 * @ticket: for that one and its followers, see &struct ipoib_source
 */
struct ipoib_relay_cb {
	struct ipoib_cq *home;
	bool first;
	u32 ticket;
};

static const struct rhashtable_params ipoib_source_hash = {
	.head_offset = offsetof(struct ipoib_source, node),
	.key_offset = offsetof(struct ipoib_source, key),
	.key_len = sizeof(struct ipoib_source_key),
	.nelem_hint = 1,
	.automatic_shrinking = true,
};

static struct ipoib_relay_cb *ipoib_relay_cb(struct sk_buff *skb)
{
	BUILD_BUG_ON(sizeof(struct ipoib_relay_cb) > sizeof(skb->cb));
	return (struct ipoib_relay_cb *)skb->cb;
}

static bool ipoib_relay_is_full(const struct ipoib_relay *relay)
{
	return atomic_read(&relay->memory) >= IPOIB_RELAY_MEMORY;
}

static void ipoib_relay_hold(struct sk_buff *skb, struct ipoib_relay_cb cb)
{
	atomic_add(skb->truesize, &cb.home->relay.memory);
	*ipoib_relay_cb(skb) = cb;
}

/* The packet goes through GRO even if it is short, since others may be ahead of it there. */
static void ipoib_relay_deliver(struct ipoib_cq *cq, struct sk_buff *skb)
{
	atomic_sub(skb->truesize, &cq->relay.memory);
	cq->single_wc = false;
	ipoib_cq_deliver(cq, skb);
}

static void ipoib_relay_release_followers(struct ipoib_cq *cq, u32 ticket)
{
	struct sk_buff *skb, *next;

	skb_queue_walk_safe(&cq->relay.followers, skb, next) {
		if (ipoib_relay_cb(skb)->ticket != ticket)
			continue;
		__skb_unlink(skb, &cq->relay.followers);
		ipoib_relay_deliver(cq, skb);
	}
}

static void ipoib_relay_to(struct ipoib_cq *cq, struct sk_buff *skb)
{
	atomic_inc(&cq->relay.count);
	skb_queue_tail(&cq->relay.inbox, skb);
	napi_schedule(&cq->napi);
}

/**
 * ipoib_relay_datagram() - relay a datagram, if its sender has a connection
 * @sources: the senders that have one
 * @key: the sender
 * @skb: the packet
 *
 * Context: NAPI poll, with the datagram CQ's lock held.
 * Return: whether @skb has been consumed.
 */
bool ipoib_relay_datagram(struct ipoib_sources *sources, struct ipoib_source_key key,
			  struct sk_buff *skb)
{
	struct ipoib_source *source;
	struct rhlist_head *found;

	lockdep_assert_held(&sources->cq->lock);
	rcu_read_lock();
	found = rhltable_lookup(&sources->table, &key, ipoib_source_hash);
	rcu_read_unlock();
	if (!found)
		return false;
	source = container_of(found, struct ipoib_source, node);
	if (ipoib_relay_is_full(&source->cq->relay)) {
		ipoib_drop(source->cq->ctx, skb, IPOIB_RX_BACKLOG);
		return true;
	}
	ipoib_relay_hold(skb, (struct ipoib_relay_cb){ .home = source->cq });
	source->last_given = ++source->cq->relay.given;
	ipoib_relay_to(source->cq, skb);
	return true;
}

/**
 * ipoib_relay_connected() - take a packet of a connection that is not known to be in order
 * @sources: has the datagram CQ
 * @source: the connection's sender
 * @skb: the packet, which is consumed
 *
 * The HCA has acknowledged it. So if too much waits, it is the order that is given up.
 *
 * Context: NAPI poll, with the lock of @source->cq held.
 */
void ipoib_relay_connected(struct ipoib_sources *sources, struct ipoib_source *source,
			   struct sk_buff *skb)
{
	struct ipoib_relay_cb cb = { source->cq, !source->departed, source->ticket };
	struct ipoib_relay *relay = &source->cq->relay;

	lockdep_assert_held(&source->cq->lock);
	if ((source->departed && (s32)(relay->returned - source->ticket) >= 0) ||
	    ipoib_relay_is_full(relay)) {
		if (source->departed)
			ipoib_relay_release_followers(source->cq, source->ticket);
		source->in_order = true;
		ipoib_cq_deliver(source->cq, skb);
		return;
	}
	ipoib_relay_hold(skb, cb);
	if (!cb.first) {
		__skb_queue_tail(&relay->followers, skb);
		return;
	}
	source->departed = true;
	source->ticket = ++relay->departed;
	ipoib_relay_to(sources->cq, skb);
}

static void ipoib_relay_handle(struct ipoib_cq *cq, struct sk_buff *skb)
{
	struct ipoib_relay_cb cb = *ipoib_relay_cb(skb);

	cq->relay.handled++;
	if (cb.home != cq) {
		ipoib_relay_to(cb.home, skb);
		return;
	}
	ipoib_relay_deliver(cq, skb);
	/* First packets return in the order in which they left, so their count is the ticket. */
	if (cb.first)
		ipoib_relay_release_followers(cq, ++cq->relay.returned);
	else
		cq->relay.delivered++;
}

/* GRO has by now passed up what the last poll gave it. */
void ipoib_relay_begin_poll(struct ipoib_cq *cq)
{
	struct ipoib_relay *relay = &cq->relay;

	WRITE_ONCE(relay->flushed, relay->delivered);
	atomic_sub(relay->handled, &relay->count);
	relay->handled = 0;
	if (!skb_queue_empty(&relay->waiting))
		return;
	spin_lock_irq(&relay->inbox.lock);
	skb_queue_splice_init(&relay->inbox, &relay->waiting);
	spin_unlock_irq(&relay->inbox.lock);
	relay->fence = cq->progress + cq->entries;
}

/* Handles the packets whose turn has come. Returns whether another poll must follow. */
bool ipoib_relay_end_poll(struct ipoib_cq *cq, bool usable)
{
	struct ipoib_relay *relay = &cq->relay;
	struct sk_buff *skb;

	if (skb_queue_empty(&relay->waiting))
		return !skb_queue_empty_lockless(&relay->inbox);
	if (usable && cq->progress < relay->fence)
		return true;
	/* GRO must not go on holding earlier datagrams while a first packet goes home. */
	napi_gro_flush(&cq->napi, false);
	while ((skb = __skb_dequeue(&relay->waiting)))
		ipoib_relay_handle(cq, skb);
	napi_gro_flush(&cq->napi, false);
	return true;
}

static void ipoib_relay_drop_all(struct ipoib_cq *cq, struct sk_buff_head *packets)
{
	struct sk_buff *skb;

	while ((skb = __skb_dequeue(packets)))
		ipoib_drop(cq->ctx, skb, IPOIB_RX_BACKLOG);
}

/* Drops what waits, once the NAPIs of all the interface's CQs have been disabled. */
void ipoib_relay_purge(struct ipoib_cq *cq)
{
	ipoib_relay_drop_all(cq, &cq->relay.inbox);
	ipoib_relay_drop_all(cq, &cq->relay.waiting);
	ipoib_relay_drop_all(cq, &cq->relay.followers);
	ipoib_relay_init(&cq->relay);
}

void ipoib_relay_init(struct ipoib_relay *relay)
{
	*relay = (struct ipoib_relay){};
	skb_queue_head_init(&relay->inbox);
	__skb_queue_head_init(&relay->waiting);
	__skb_queue_head_init(&relay->followers);
}

/* Starts relaying the datagrams of @source, whose key and CQ are set. Returns 0 or an errno. */
int ipoib_source_add(struct ipoib_sources *sources, struct ipoib_source *source)
{
	int err;

	spin_lock_bh(&sources->cq->lock);
	source->last_given = source->cq->relay.given;
	err = rhltable_insert(&sources->table, &source->node, ipoib_source_hash);
	if (!err) {
		source->sources = sources;
		sources->count++;
	}
	spin_unlock_bh(&sources->cq->lock);
	return err;
}

/**
 * ipoib_source_remove() - stop relaying a peer's datagrams
 * @source: the peer, which need not have been added
 * @force: stop even if the next datagram could then overtake one that is still being relayed
 *
 * Context: The mutex held. Takes the datagram CQ's lock.
 * Return: whether relaying has stopped.
 */
bool ipoib_source_remove(struct ipoib_source *source, bool force)
{
	struct ipoib_sources *sources = source->sources;
	struct ipoib_relay *relay;

	if (!sources)
		return true;
	relay = &source->cq->relay;
	spin_lock_bh(&sources->cq->lock);
	if (force || !ipoib_ring_holds(READ_ONCE(relay->flushed), relay->given,
				       source->last_given - 1)) {
		rhltable_remove(&sources->table, &source->node, ipoib_source_hash);
		source->sources = NULL;
		sources->count--;
	}
	spin_unlock_bh(&sources->cq->lock);
	return !source->sources;
}

int ipoib_sources_init(struct ipoib_sources *sources, struct ipoib_cq *cq)
{
	sources->cq = cq;
	return rhltable_init(&sources->table, &ipoib_source_hash);
}

void ipoib_sources_cleanup(struct ipoib_sources *sources)
{
	rhltable_destroy(&sources->table);
}
