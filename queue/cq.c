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

	cq->lone = count == 1;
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
	ipoib_task_rush(cq->owner);
}

/*
 * mthca fails a poll on an entry that it cannot place, and discards those that
 * it had taken before it. Nothing says whose they were. Each such failure uses
 * an entry up, so more of them than the CQ can hold mean that it is dead.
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
		ring->lose(ring);
	if (cq->errors > cq->entries + IPOIB_CQ_BATCH)
		ipoib_cq_fail(cq);
}

/* Returns @budget if there may be more. */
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

/* DIM would let 256 completions gather, and a datagram that finds no buffer is lost. */
static int ipoib_cq_follow_dim(struct ipoib_cq *cq)
{
	struct dim_cq_moder step;
	u16 frames;

	step = net_dim_get_rx_moderation(cq->dim.mode, READ_ONCE(cq->dim.profile_ix));
	frames = clamp_t(unsigned int, cq->ring_size / 4, 1, step.pkts);
	return rdma_set_cq_moderation(cq->cq, frames, step.usec);
}

/* For a new step of DIM's, a new CQ or a new size of ring; mutex */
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

/*
 * GRO and its lists pay off over a batch. A short packet that came alone goes
 * straight up, unless that could let it overtake one that GRO still has.
 */
void ipoib_cq_deliver(struct ipoib_cq *cq, struct sk_buff *skb)
{
	lockdep_assert_held(&cq->lock);
	ipoib_traffic_add(&cq->traffic, 1, skb->len, skb->pkt_type == PACKET_MULTICAST);
	if (cq->lone && skb->len <= IPOIB_COPYBREAK && !cq->gro_busy) {
		skb_mark_napi_id(skb, &cq->napi);
		netif_receive_skb(skb);
		return;
	}
	cq->gro_busy = true;
	if (napi_gro_receive(&cq->napi, skb) != GRO_NORMAL)
		cq->gro_held = true;
}

/*
 * Ending a poll makes GRO pass up all packets but those that it is merging. If
 * gro_flush_timeout is set, they stay until a poll that finds no work.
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

int ipoib_cq_poll(struct napi_struct *napi, int budget)
{
	struct ipoib_cq *cq = container_of(napi, struct ipoib_cq, napi);
	int done = 0;
	bool usable;

	/* Netpoll, which may have interrupted a holder of the lock */
	if (unlikely(!budget))
		return 0;

	spin_lock(&cq->lock);
	usable = cq->cq && !ipoib_cq_failed(cq);
	if (likely(usable))
		done = ipoib_cq_drain(cq, budget);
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

void ipoib_cq_init(struct ipoib_cq *cq, struct ipoib_ctx *ctx, const char *name,
		   const char *consequence)
{
	static atomic_t next_vector;

	/* Chosen once: mlx5 allocates an interrupt at a vector's first use, and never frees it. */
	cq->vector = (u32)atomic_fetch_inc(&next_vector) %
		     max(ctx->hca.device->num_comp_vectors, 1);
	cq->ctx = ctx;
	cq->name = name;
	cq->consequence = consequence;
	u64_stats_init(&cq->traffic.sync);
	spin_lock_init(&cq->lock);
	hash_init(cq->rings);
	cq->dim.mode = DIM_CQ_PERIOD_MODE_START_FROM_EQE;
	INIT_WORK(&cq->dim.work, ipoib_cq_dim_work);
}

/* Makes a CQ that can be installed in @cq. */
int ipoib_cq_create(struct ipoib_cq *cq, unsigned int entries, struct ib_cq **ibcq)
{
	struct ib_device *device = cq->ctx->hca.device;
	struct ib_cq_init_attr attr = { .cqe = entries, .comp_vector = cq->vector };
	struct ib_cq *made;

	made = ib_create_cq(device, ipoib_cq_interrupt, ipoib_cq_event, cq, &attr);
	/* The host has run out of interrupts, but the first vector has one already. */
	if (PTR_ERR_OR_ZERO(made) == -ENOSPC && attr.comp_vector) {
		attr.comp_vector = 0;
		made = ib_create_cq(device, ipoib_cq_interrupt, ipoib_cq_event, cq, &attr);
	}
	if (IS_ERR(made))
		return PTR_ERR(made);
	/* Only a matter of tuning, which is no reason to go without a CQ */
	if (cq->frames || cq->usecs)
		rdma_set_cq_moderation(made, cq->frames, cq->usecs);
	*ibcq = made;
	return 0;
}

/* It is first armed by a poll: see ipoib_cq_poll_soon(). */
void ipoib_cq_install(struct ipoib_cq *cq, struct ib_cq *ibcq)
{
	spin_lock_bh(&cq->lock);
	cq->cq = ibcq;
	cq->entries = ibcq ? ibcq->cqe : 0;
	cq->errors = 0;
	WRITE_ONCE(cq->failed, false);
	spin_unlock_bh(&cq->lock);
}

/* @ibcq may be installed, or not, or NULL. */
void ipoib_cq_destroy(struct ipoib_cq *cq, struct ib_cq *ibcq)
{
	if (!ibcq)
		return;
	if (cq->cq == ibcq)
		ipoib_cq_install(cq, NULL);
	if (ib_destroy_cq_user(ibcq, NULL))
		ipoib_pin(cq->ctx);
}

/* An HCA that cannot moderate gives -EOPNOTSUPP, but a wish for fixed values is kept. */
int ipoib_cq_moderate(struct ipoib_cq *cq, u16 frames, u16 usecs, bool adaptive)
{
	int err = 0;

	if (frames == cq->frames && usecs == cq->usecs && adaptive == cq->adaptive)
		return 0;
	if (cq->cq)
		err = adaptive ? ipoib_cq_follow_dim(cq) :
				 rdma_set_cq_moderation(cq->cq, frames, usecs);
	if (!err || (err == -EOPNOTSUPP && !adaptive)) {
		cq->frames = frames;
		cq->usecs = usecs;
		WRITE_ONCE(cq->adaptive, adaptive);
	}
	return err;
}

/*
 * Has NAPI poll and arm the CQ without waiting for an interrupt. That may be
 * over on return, or left to a thread or another CPU: see ipoib_cq_passed().
 */
void ipoib_cq_poll_soon(struct ipoib_cq *cq)
{
	local_bh_disable();
	napi_schedule(&cq->napi);
	local_bh_enable();
}

/* Handles all that a CQ of sends holds. Not for receives, since only NAPI may touch GRO. */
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

/* A point behind everything that is in the CQ now */
u64 ipoib_cq_fence(struct ipoib_cq *cq)
{
	u64 fence;

	spin_lock_bh(&cq->lock);
	fence = cq->progress + cq->entries;
	spin_unlock_bh(&cq->lock);
	return fence;
}

/* Whether polling has got past @fence, or never will. It is helped along. */
bool ipoib_cq_passed(struct ipoib_cq *cq, u64 fence)
{
	bool passed;

	ipoib_cq_poll_soon(cq);
	spin_lock_bh(&cq->lock);
	passed = cq->progress >= fence || ipoib_cq_failed(cq);
	spin_unlock_bh(&cq->lock);
	return passed;
}

/* Waits until NAPI has handled all that the CQ holds now, but not beyond @give_up, in jiffies. */
void ipoib_cq_wait(struct ipoib_cq *cq, unsigned long give_up)
{
	u64 fence = ipoib_cq_fence(cq);

	while (!ipoib_cq_passed(cq, fence) && time_before(jiffies, give_up))
		usleep_range(200, 1000);
}

void ipoib_cq_attach(struct ipoib_cq *cq, struct ipoib_ring *ring)
{
	spin_lock_bh(&cq->lock);
	do {
		ring->tag = ++cq->last_tag;
	} while (ipoib_cq_find(cq, ring->tag));
	hash_add(cq->rings, &ring->hash, ring->tag);
	spin_unlock_bh(&cq->lock);
}

/* On return none of the ring's callbacks is running, or will be. */
void ipoib_cq_detach(struct ipoib_cq *cq, struct ipoib_ring *ring)
{
	spin_lock_bh(&cq->lock);
	hash_del(&ring->hash);
	spin_unlock_bh(&cq->lock);
}
