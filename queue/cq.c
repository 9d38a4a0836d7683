// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/delay.h>
#include <net/busy_poll.h>

#include "lib/compat.h"
#include "queue/cq.h"

static struct ipoib_ring *ipoib_cq_find(struct ipoib_cq *cq, u32 tag)
{
	struct ipoib_ring *ring;

	hash_for_each_possible(cq->rings, ring, hash, tag)
		if (ring->tag == tag)
			return ring;
	return NULL;
}

static void ipoib_cq_dispatch(struct ipoib_cq *cq, int count, struct ipoib_ring **touched)
{
	struct ipoib_ring *ring = NULL;
	const struct ib_wc *wc;

	cq->single_wc = count == 1;
	for (wc = cq->wc; wc < cq->wc + count; wc++) {
		u32 tag = upper_32_bits(wc->wr_id);

		if (!ring || ring->tag != tag) {
			ring = ipoib_cq_find(cq, tag);
			if (unlikely(!ring))
				continue;
			if (!ring->touched) {
				ring->touched = true;
				ring->next_touched = *touched;
				*touched = ring;
			}
		}
		ring->complete(ring, wc);
	}
}

static void ipoib_cq_fail(struct ipoib_cq *cq)
{
	ipoib_count(cq->ctx, IPOIB_CQ_ERRORS);
	WRITE_ONCE(cq->failed, true);
	ipoib_task_kick_first(cq->owner);
}

/*
 * mthca fails a poll at an entry whose QP it cannot find, and discards the completions that
 * the poll had already taken. They could be any ring's, so all rings are told. Each failure
 * consumes an entry, so more failures in a row than the CQ has entries mean that it is dead.
 */
static noinline void ipoib_cq_poll_failed(struct ipoib_cq *cq, int err)
{
	struct ipoib_ring *ring;
	int bucket;

	if (cq->error_at != cq->progress)
		cq->errors = 0;
	cq->error_at = cq->progress;
	if (!cq->errors++)
		ipoib_warn(cq->ctx, "%s completion queue: a poll failed (%pe); restarting its queues",
			   cq->name, ERR_PTR(err));
	hash_for_each(cq->rings, bucket, ring, hash)
		ring->lost(ring);
	if (cq->errors > cq->entries + IPOIB_CQ_BATCH)
		ipoib_cq_fail(cq);
}

/* Handles up to @budget completions, and returns how many: @budget means that there may be more. */
static int ipoib_cq_drain(struct ipoib_cq *cq, int budget)
{
	struct ipoib_ring *ring, *touched = NULL;
	int done = 0, asked, got;

	lockdep_assert_held(&cq->lock);
	cq->budget = budget;
	do {
		asked = min(budget - done, IPOIB_CQ_BATCH);
		got = ib_poll_cq(cq->cq, asked, cq->wc);
		if (unlikely(got < 0)) {
			ipoib_cq_poll_failed(cq, got);
			done = budget;
			goto finish;
		}
		ipoib_cq_dispatch(cq, got, &touched);
		done += got;
	} while (got == asked && done < budget);
	cq->progress += got < asked ? cq->entries : done;
finish:
	for (ring = touched; ring; ring = ring->next_touched) {
		ring->touched = false;
		ring->finish(ring);
	}
	return done;
}

/* Returns whether a completion may have slipped in before the CQ was armed. */
static bool ipoib_cq_arm(struct ipoib_cq *cq)
{
	return ib_req_notify_cq(cq->cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS) > 0;
}

/* Applies DIM's profile, capped: it would let 256 completions gather, and the ring run empty. */
static int ipoib_cq_follow_dim(struct ipoib_cq *cq)
{
	struct dim_cq_moder step;
	u16 frames;

	step = net_dim_get_rx_moderation(cq->dim.mode, READ_ONCE(cq->dim.profile_ix));
	frames = clamp_t(unsigned int, cq->ring_size / 4, 1, step.pkts);
	return rdma_set_cq_moderation(cq->cq, frames, step.usec);
}

/* Reapplies adaptive moderation after a change of DIM's profile, the CQ or the ring's size. */
void ipoib_cq_adapt(struct ipoib_cq *cq, unsigned int ring_size)
{
	ipoib_assert_locked(cq->ctx);
	cq->ring_size = ring_size;
	if (cq->adaptive && cq->cq)
		ipoib_cq_follow_dim(cq);
}

static void ipoib_cq_dim_work(struct work_struct *work)
{
	struct ipoib_cq *cq = container_of(work, struct ipoib_cq, dim.work);

	ipoib_lock(cq->ctx);
	ipoib_cq_adapt(cq, cq->ring_size);
	spin_lock_bh(&cq->lock);
	cq->dim.state = DIM_START_MEASURE;
	spin_unlock_bh(&cq->lock);
	ipoib_unlock(cq->ctx);
}

static void ipoib_cq_sample(struct ipoib_cq *cq)
{
	struct dim_sample sample = {};

	dim_update_sample(++cq->polls, u64_stats_read(&cq->traffic.packets),
			  u64_stats_read(&cq->traffic.bytes), &sample);
	ipoib_net_dim(&cq->dim, &sample);
}

/**
 * ipoib_cq_deliver() - count a received packet and pass it up the stack
 * @cq: the receive CQ
 * @skb: the packet, which is consumed
 *
 * GRO pays off only over a batch. A short packet that came alone bypasses it, unless the
 * packet could then overtake one that GRO still has.
 *
 * Context: NAPI poll, with @cq->lock held.
 */
void ipoib_cq_deliver(struct ipoib_cq *cq, struct sk_buff *skb)
{
	lockdep_assert_held(&cq->lock);
	ipoib_traffic_add(&cq->traffic, 1, skb->len, skb->pkt_type == PACKET_MULTICAST);
	if (cq->rx_queue)
		skb_record_rx_queue(skb, cq->rx_queue);
	if (cq->single_wc && skb->len <= IPOIB_COPYBREAK && !cq->gro_busy) {
		skb_mark_napi_id(skb, &cq->napi);
		netif_receive_skb(skb);
		return;
	}
	cq->gro_busy = true;
	if (napi_gro_receive(&cq->napi, skb) != GRO_NORMAL)
		cq->gro_held = true;
}

/*
 * napi_complete_done() makes GRO pass up all packets but those that it is merging. If
 * gro_flush_timeout is set, those stay until a poll that finds no work.
 */
static bool ipoib_cq_complete_poll(struct ipoib_cq *cq, int done)
{
	if (!napi_complete_done(&cq->napi, done))
		return false;
	if (!done)
		cq->gro_held = false;
	cq->gro_busy = cq->gro_held;
	return true;
}

static int ipoib_cq_poll(struct napi_struct *napi, int budget)
{
	struct ipoib_cq *cq = container_of(napi, struct ipoib_cq, napi);
	bool usable, relays;
	int done = 0;

	/* A budget of 0 comes from netpoll, which may have interrupted the lock's holder. */
	if (unlikely(!budget))
		return 0;

	spin_lock(&cq->lock);
	usable = cq->cq && !ipoib_cq_failed(cq);
	relays = atomic_read(&cq->relay.count);
	if (unlikely(relays))
		ipoib_relay_begin_poll(cq);
	if (likely(usable))
		done = ipoib_cq_drain(cq, budget);
	if (unlikely(relays) && ipoib_relay_end_poll(cq, usable))
		done = budget;
	if (READ_ONCE(cq->adaptive) && done && done < budget)
		ipoib_cq_sample(cq);
	if (done < budget && ipoib_cq_complete_poll(cq, done) && usable && ipoib_cq_arm(cq))
		napi_schedule(napi);
	spin_unlock(&cq->lock);
	return done;
}

static void ipoib_cq_interrupt(struct ib_cq *ibcq, void *context)
{
	struct ipoib_cq *cq = context;

	napi_schedule(&cq->napi);
}

static void ipoib_cq_event(struct ib_event *event, void *context)
{
	struct ipoib_cq *cq = context;

	ipoib_warn(cq->ctx, "%s completion queue: %s (event %d); replacing it%s",
		   cq->name, ib_event_msg(event->event), event->event, cq->consequence);
	ipoib_cq_fail(cq);
}

/* Adds the CQ's NAPI to the netdev. Called under netdev_lock_ops(). */
void ipoib_cq_init(struct ipoib_cq *cq, struct ipoib_ctx *ctx, unsigned int vector,
		   const char *name, const char *consequence)
{
	cq->vector = vector % max(ctx->hca.device->num_comp_vectors, 1);
	cq->ctx = ctx;
	cq->name = name;
	cq->consequence = consequence;
	u64_stats_init(&cq->traffic.sync);
	spin_lock_init(&cq->lock);
	hash_init(cq->rings);
	cq->dim.mode = DIM_CQ_PERIOD_MODE_START_FROM_EQE;
	INIT_WORK(&cq->dim.work, ipoib_cq_dim_work);
	ipoib_relay_init(&cq->relay);
	ipoib_napi_add(ctx->dev, &cq->napi, ipoib_cq_poll);
}

/* Labels received packets with @queue, and waits for GRO to pass up any with the old label. */
void ipoib_cq_set_rx_queue(struct ipoib_cq *cq, u16 queue)
{
	bool labelled;

	spin_lock_bh(&cq->lock);
	labelled = cq->rx_queue && cq->rx_queue != queue && cq->gro_busy;
	cq->rx_queue = queue;
	spin_unlock_bh(&cq->lock);
	if (labelled)
		ipoib_cq_wait(cq, jiffies + IPOIB_FLUSH_TIME);
}

/**
 * ipoib_cq_create() - create an ib_cq, for ipoib_cq_install()
 * @cq: supplies the completion vector and moderation, and gets the events
 * @entries: the least capacity
 * @ibcq: the result
 *
 * Context: The mutex held. May sleep.
 * Return: 0 or a negative errno.
 */
int ipoib_cq_create(struct ipoib_cq *cq, unsigned int entries, struct ib_cq **ibcq)
{
	struct ib_device *device = cq->ctx->hca.device;
	struct ib_cq_init_attr attr = { .cqe = entries, .comp_vector = cq->vector };
	struct ib_cq *made;

	ipoib_assert_locked(cq->ctx);
	made = ib_create_cq(device, ipoib_cq_interrupt, ipoib_cq_event, cq, &attr);
	/* The host has run out of interrupts, but the first vector has one already. */
	if (PTR_ERR_OR_ZERO(made) == -ENOSPC && attr.comp_vector) {
		attr.comp_vector = 0;
		made = ib_create_cq(device, ipoib_cq_interrupt, ipoib_cq_event, cq, &attr);
	}
	if (IS_ERR(made))
		return PTR_ERR(made);
	/* Moderation is only tuning, so a failure is ignored. */
	if (cq->frames || cq->usecs)
		rdma_set_cq_moderation(made, cq->frames, cq->usecs);
	*ibcq = made;
	return 0;
}

/* Makes @cq poll @ibcq, which may be NULL. It is not armed until ipoib_cq_poll_soon(). */
void ipoib_cq_install(struct ipoib_cq *cq, struct ib_cq *ibcq)
{
	spin_lock_bh(&cq->lock);
	cq->cq = ibcq;
	cq->entries = ibcq ? ibcq->cqe : 0;
	cq->errors = 0;
	WRITE_ONCE(cq->failed, false);
	spin_unlock_bh(&cq->lock);
}

static void ipoib_cq_ignore(struct ib_event *event, void *context)
{
}

/*
 * Cuts an abandoned @ibcq off from its owner, which by the time of an error may poll a sound CQ,
 * or be freed. Providers call the handler from an interrupt, so a grace period ends earlier calls.
 */
void ipoib_cq_disown(struct ib_cq *ibcq)
{
	WRITE_ONCE(ibcq->event_handler, ipoib_cq_ignore);
}

/* Destroys @ibcq, if not NULL, and uninstalls it first if need be. The caller holds the mutex. */
void ipoib_cq_destroy(struct ipoib_cq *cq, struct ib_cq *ibcq)
{
	int err;

	ipoib_assert_locked(cq->ctx);
	if (!ibcq)
		return;
	if (cq->cq == ibcq)
		ipoib_cq_install(cq, NULL);
	err = ib_destroy_cq_user(ibcq, NULL);
	if (!err)
		return;
	ipoib_abandon(cq->ctx, "a completion queue", err);
	ipoib_cq_disown(ibcq);
}

/**
 * ipoib_cq_moderate() - set a CQ's interrupt moderation
 * @cq: the CQ; the settings also apply to any ib_cq that is created for it later
 * @frames: the completions per interrupt
 * @usecs: the longest delay of an interrupt
 * @adaptive: let DIM choose instead
 *
 * Context: The mutex held. May sleep.
 * Return: 0 or a negative errno. An HCA that cannot moderate gives -EOPNOTSUPP, but fixed values
 *	are stored even then.
 */
int ipoib_cq_moderate(struct ipoib_cq *cq, u16 frames, u16 usecs, bool adaptive)
{
	int err = 0;

	ipoib_assert_locked(cq->ctx);
	if (frames == cq->frames && usecs == cq->usecs && adaptive == cq->adaptive)
		return 0;
	if (cq->cq)
		err = adaptive ? ipoib_cq_follow_dim(cq) :
				 rdma_set_cq_moderation(cq->cq, frames, usecs);
	if (!err || (err == -EOPNOTSUPP && !adaptive)) {
		cq->frames = frames;
		WRITE_ONCE(cq->usecs, usecs);
		WRITE_ONCE(cq->adaptive, adaptive);
	}
	return err;
}

/**
 * ipoib_cq_poll_soon() - have NAPI poll and arm a CQ, without waiting for an interrupt
 * @cq: the CQ
 *
 * The poll may run later, in a thread or on another CPU: see ipoib_cq_passed().
 *
 * Context: Process context, with no CQ or transmit lock held.
 */
void ipoib_cq_poll_soon(struct ipoib_cq *cq)
{
	local_bh_disable();
	napi_schedule(&cq->napi);
	local_bh_enable();
}

/**
 * ipoib_cq_poll_now() - handle all the completions that are in a send CQ
 * @cq: the CQ; never the receive CQ, because only NAPI may call GRO
 *
 * Context: Process context. Takes @cq->lock and the transmit lock.
 */
void ipoib_cq_poll_now(struct ipoib_cq *cq)
{
	u64 fence = ipoib_cq_fence(cq);
	bool more;

	do {
		spin_lock_bh(&cq->lock);
		more = cq->cq && !ipoib_cq_failed(cq) && cq->progress < fence;
		if (more)
			ipoib_cq_drain(cq, NAPI_POLL_WEIGHT);
		spin_unlock_bh(&cq->lock);
	} while (more);
}

/* Returns the value of @cq->progress by which all that is in the CQ now will have been polled. */
u64 ipoib_cq_fence(struct ipoib_cq *cq)
{
	u64 fence;

	spin_lock_bh(&cq->lock);
	fence = cq->progress + cq->entries;
	spin_unlock_bh(&cq->lock);
	return fence;
}

/* Schedules a poll, and returns whether polling has reached @fence or the CQ has failed. */
bool ipoib_cq_passed(struct ipoib_cq *cq, u64 fence)
{
	bool passed;

	ipoib_cq_poll_soon(cq);
	spin_lock_bh(&cq->lock);
	passed = cq->progress >= fence || ipoib_cq_failed(cq) || !cq->cq;
	spin_unlock_bh(&cq->lock);
	return passed;
}

/**
 * ipoib_cq_wait() - wait until NAPI has handled the completions that are in a CQ now
 * @cq: the CQ
 * @deadline: when to stop waiting, in jiffies
 *
 * Context: Sleeps. Takes @cq->lock.
 */
void ipoib_cq_wait(struct ipoib_cq *cq, unsigned long deadline)
{
	u64 fence = ipoib_cq_fence(cq);

	while (!ipoib_cq_passed(cq, fence) && time_before(jiffies, deadline))
		usleep_range(200, 1000);
}

/* Gives @ring a new tag, and starts passing it completions. Takes @cq->lock. */
void ipoib_cq_attach(struct ipoib_cq *cq, struct ipoib_ring *ring)
{
	spin_lock_bh(&cq->lock);
	do {
		ring->tag = ++cq->last_tag;
	} while (ipoib_cq_find(cq, ring->tag));
	hash_add(cq->rings, &ring->hash, ring->tag);
	spin_unlock_bh(&cq->lock);
}

/* Takes @cq->lock, so on return none of the ring's callbacks is running or will be called. */
void ipoib_cq_detach(struct ipoib_cq *cq, struct ipoib_ring *ring)
{
	spin_lock_bh(&cq->lock);
	hash_del(&ring->hash);
	spin_unlock_bh(&cq->lock);
}
