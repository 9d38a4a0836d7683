/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A completion queue with its NAPI, shared by any number of rings.
 *
 * A work request's ID holds its ring's tag and a position, never a pointer. A
 * ring gets a new tag each time it attaches, so a completion that outlives a
 * reset or a connection finds no ring and does no harm.
 */
#ifndef IPOIB_CQ_H
#define IPOIB_CQ_H

#include <linux/dim.h>
#include <linux/hashtable.h>
#include <linux/netdevice.h>

#include "lib/context.h"
#include "queue/relay.h"

#define IPOIB_CQ_BATCH	16
/* The longest wait for a flush. It takes microseconds, and ndo_stop must not hang if it is lost. */
#define IPOIB_FLUSH_TIME	(HZ / 4)

/* Shorter packets are copied, so they pin no buffer and arrive linear. */
#define IPOIB_COPYBREAK	256

/**
 * struct ipoib_ring - a consumer of completions, guarded by its CQ's lock
 * @tag: identifies the ring in work request IDs while it is attached
 * @complete: handles one completion
 * @finish: called at the end of a poll in which @complete was called
 * @lost: called when a failed poll has lost completions, possibly this ring's
 * @hash: in &ipoib_cq.rings while it is attached
 * @touched: @finish is due in the current poll
 * @next_touched: the next ring for which it is due
 */
struct ipoib_ring {
	u32 tag;
	void (*complete)(struct ipoib_ring *ring, const struct ib_wc *wc);
	void (*finish)(struct ipoib_ring *ring);
	void (*lost)(struct ipoib_ring *ring);
	struct hlist_node hash;
	bool touched;
	struct ipoib_ring *next_touched;
};

/**
 * struct ipoib_cq - a completion queue
 * @napi: enabled while the interface is up
 * @lock: held throughout a poll; guards @cq, the polling state and @rings
 * @cq: NULL while it is unneeded or being replaced; changed under the mutex too
 * @budget: of the current poll, for napi_consume_skb()
 * @single_wc: the completion being handled is the only one in @wc
 * @gro_busy: GRO may have packets that it has not passed up yet
 * @gro_held: GRO may keep some of them beyond the end of a poll, for gro_flush_timeout
 * @rx_queue: the netdev's queue that received packets are labelled with
 * @entries: the capacity of @cq
 * @progress: counts completions polled, and @entries for each poll that emptied it
 * @errors: polls that have failed since @progress last moved
 * @error_at: the value of @progress at the last failed poll
 * @last_tag: the tag most recently given to a ring
 * @failed: the CQ is dead; set by its event, under no lock, or by a poll
 * @frames: the moderation count that the administrator set; mutex
 * @usecs: likewise, the moderation period; mutex, but senders read it without
 * @adaptive: @dim decides instead of those two; changed under the mutex
 * @ring_size: the size of the receive ring, which limits @dim's moderation count; mutex
 * @polls: counts the polls that emptied the CQ, as @dim's events
 * @dim: the kernel's adaptive moderation; its work takes the mutex
 * @vector: the completion vector on which @cq is created
 * @owner: the task to schedule when the CQ fails
 * @ctx: the interface's context
 * @name: names the CQ in messages
 * @consequence: the side effect of replacing the CQ, for the same messages
 * @traffic: counts what completes here, under @lock
 * @relay: packets of other CQs that must keep their order with this one's
 * @wc: the completions being handled
 * @rings: the attached rings, hashed by tag
 */
struct ipoib_cq {
	struct napi_struct napi;
	spinlock_t lock;	/* nests outside the transmit lock */
	struct ib_cq *cq;
	int budget;
	bool single_wc;
	bool gro_busy;
	bool gro_held;
	u16 rx_queue;
	unsigned int entries;
	u64 progress;
	unsigned int errors;
	u64 error_at;
	u32 last_tag;
	bool failed;
	u16 frames;
	u16 usecs;
	bool adaptive;
	unsigned int ring_size;
	u16 polls;
	struct dim dim;
	unsigned int vector;
	struct ipoib_task *owner;
	struct ipoib_ctx *ctx;
	const char *name;
	const char *consequence;
	struct ipoib_traffic traffic;
	struct ipoib_relay relay;
	struct ib_wc wc[IPOIB_CQ_BATCH];
	DECLARE_HASHTABLE(rings, 7);
};

static inline u64 ipoib_wr_id(const struct ipoib_ring *ring, u32 position)
{
	return (u64)ring->tag << 32 | position;
}

static inline u32 ipoib_wc_position(const struct ib_wc *wc)
{
	return lower_32_bits(wc->wr_id);
}

static inline bool ipoib_ring_attached(const struct ipoib_ring *ring)
{
	return !hlist_unhashed(&ring->hash);
}

static inline bool ipoib_cq_failed(const struct ipoib_cq *cq)
{
	return READ_ONCE(cq->failed);
}

void ipoib_cq_init(struct ipoib_cq *cq, struct ipoib_ctx *ctx, unsigned int vector,
		   const char *name, const char *consequence);
void ipoib_cq_set_rx_queue(struct ipoib_cq *cq, u16 queue);
void ipoib_cq_deliver(struct ipoib_cq *cq, struct sk_buff *skb);
int ipoib_cq_create(struct ipoib_cq *cq, unsigned int entries, struct ib_cq **ibcq);
void ipoib_cq_install(struct ipoib_cq *cq, struct ib_cq *ibcq);
void ipoib_cq_disown(struct ib_cq *ibcq);
void ipoib_cq_destroy(struct ipoib_cq *cq, struct ib_cq *ibcq);
int ipoib_cq_moderate(struct ipoib_cq *cq, u16 frames, u16 usecs, bool adaptive);
void ipoib_cq_adapt(struct ipoib_cq *cq, unsigned int ring_size);
void ipoib_cq_poll_soon(struct ipoib_cq *cq);
void ipoib_cq_poll_now(struct ipoib_cq *cq);
u64 ipoib_cq_fence(struct ipoib_cq *cq);
bool ipoib_cq_passed(struct ipoib_cq *cq, u64 fence);
void ipoib_cq_wait(struct ipoib_cq *cq, unsigned long deadline);
void ipoib_cq_attach(struct ipoib_cq *cq, struct ipoib_ring *ring);
void ipoib_cq_detach(struct ipoib_cq *cq, struct ipoib_ring *ring);

#endif
