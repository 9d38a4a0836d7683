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

#define IPOIB_CQ_BATCH	16
/* A flush and a poll take microseconds. Down must not wait long for one that does not come. */
#define IPOIB_FLUSH_TIME	(HZ / 4)

/* Shorter packets are copied, so they pin no buffer and arrive linear. */
#define IPOIB_COPYBREAK	256

/**
 * struct ipoib_ring - a consumer of completions, guarded by its CQ's lock
 * @tag: identifies it while it is attached
 * @complete: takes one completion
 * @finish: ends a poll in which @complete was called
 * @lose: is told that completions have been lost, which may have been its own
 * @hash: in &ipoib_cq.rings while it is attached
 * @touched: it awaits @finish
 * @next_touched: the next ring that does
 */
struct ipoib_ring {
	u32 tag;
	void (*complete)(struct ipoib_ring *ring, const struct ib_wc *wc);
	void (*finish)(struct ipoib_ring *ring);
	void (*lose)(struct ipoib_ring *ring);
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
 * @lone: the completion being handled is the only one in @wc
 * @gro_busy: GRO may have packets that it has not passed up yet
 * @gro_held: it may keep some of them beyond the end of a poll, for its flush timer
 * @entries: how many it can hold
 * @progress: counts completions polled, and @entries for each poll that emptied it
 * @errors: polls that have failed since @progress last moved
 * @error_at: what @progress was then
 * @last_tag: the latest that was given out
 * @failed: the CQ is dead; set by its event, under no lock, or by a poll
 * @frames: completions for one interrupt, as the administrator asked; mutex
 * @usecs: or the wait for one; mutex
 * @adaptive: @dim decides instead of those two; changed under the mutex
 * @ring_size: of the ring that @dim must not let run dry; mutex
 * @polls: counts those that emptied it, for @dim
 * @dim: the kernel's adaptive moderation; its work takes the mutex
 * @vector: the completion vector of each of its CQs
 * @owner: is told when it has failed
 * @ctx: the interface's context
 * @name: names the CQ in messages
 * @consequence: what else its replacement costs, for the same messages
 * @traffic: counts what completes here, under @lock
 * @wc: the completions being handled
 * @rings: by tag
 */
struct ipoib_cq {
	struct napi_struct napi;
	spinlock_t lock;	/* nests outside the transmit lock */
	struct ib_cq *cq;
	int budget;
	bool lone;
	bool gro_busy;
	bool gro_held;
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

void ipoib_cq_init(struct ipoib_cq *cq, struct ipoib_ctx *ctx, const char *name,
		   const char *consequence);
int ipoib_cq_poll(struct napi_struct *napi, int budget);
void ipoib_cq_deliver(struct ipoib_cq *cq, struct sk_buff *skb);
int ipoib_cq_create(struct ipoib_cq *cq, unsigned int entries, struct ib_cq **ibcq);
void ipoib_cq_install(struct ipoib_cq *cq, struct ib_cq *ibcq);
void ipoib_cq_destroy(struct ipoib_cq *cq, struct ib_cq *ibcq);
int ipoib_cq_moderate(struct ipoib_cq *cq, u16 frames, u16 usecs, bool adaptive);
void ipoib_cq_adapt(struct ipoib_cq *cq, unsigned int ring_size);
void ipoib_cq_poll_soon(struct ipoib_cq *cq);
void ipoib_cq_poll_now(struct ipoib_cq *cq);
u64 ipoib_cq_fence(struct ipoib_cq *cq);
bool ipoib_cq_passed(struct ipoib_cq *cq, u64 fence);
void ipoib_cq_wait(struct ipoib_cq *cq, unsigned long give_up);
void ipoib_cq_attach(struct ipoib_cq *cq, struct ipoib_ring *ring);
void ipoib_cq_detach(struct ipoib_cq *cq, struct ipoib_ring *ring);

#endif
