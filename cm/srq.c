// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "cm/cm.h"
#include "queue/qp.h"

/* The SRQ's depth before any burst has grown it: three times TCP's initial window */
#define IPOIB_SRQ_SPARE		31

void ipoib_srq_request_rebuild(struct ipoib_conn_channel *channel)
{
	atomic_set(&channel->srq.failed, true);
	ipoib_task_kick_first(&channel->srq.task);
}

static void ipoib_srq_event(struct ib_event *event, void *context)
{
	struct ipoib_conn_channel *channel = context;
	bool fatal = event->event == IB_EVENT_SRQ_ERR;

	ipoib_log(channel->cm->ctx, fatal ? IPOIB_LEVEL_WARN : IPOIB_LEVEL_NOTE,
		  "shared receive queue: %s (event %d); %s", ib_event_msg(event->event),
		  event->event, fatal ? "replacing it and its connections" : "nothing to do");
	if (fatal)
		ipoib_srq_request_rebuild(channel);
}

/* Creates the largest SRQ that the HCA allows, up to the limit, and sets *@size to its size. */
static struct ib_srq *ipoib_srq_make(struct ipoib_conn_channel *channel, unsigned int *size)
{
	struct ipoib_cm *cm = channel->cm;
	struct ib_srq *srq;

	*size = cm->limits.recv_depth;
	do {
		struct ib_srq_init_attr attr = {
			.event_handler = ipoib_srq_event,
			.srq_context = channel,
			.attr.max_wr = *size,
			.attr.max_sge = cm->limits.slot_buffers,
			.srq_type = IB_SRQT_BASIC,
		};

		srq = ib_create_srq(cm->ctx->hca.pd, &attr);
	} while (ipoib_try_smaller(PTR_ERR_OR_ZERO(srq), size, IPOIB_MIN_SRQ));
	return srq;
}

/* Returns false if the HCA refuses, after which it may still use the buffers in @srq. */
static bool ipoib_srq_discard(struct ipoib_ctx *ctx, struct ib_srq *srq)
{
	int err = ib_destroy_srq_user(srq, NULL);

	if (err)
		ipoib_abandon(ctx, "the shared receive queue", err);
	return !err;
}

static int ipoib_srq_create(struct ipoib_conn_channel *channel)
{
	struct ipoib_recvq *rq = &channel->srq.ring;
	struct ipoib_cm *cm = channel->cm;
	struct ib_srq *srq;
	unsigned int size;
	int err;

	srq = ipoib_srq_make(channel, &size);
	if (IS_ERR(srq))
		return PTR_ERR(srq);
	err = ipoib_rc_recvq_alloc(channel, rq, size);
	if (err) {
		ipoib_srq_discard(cm->ctx, srq);
		return err;
	}
	ipoib_cm_report_size(cm, "the shared receive queue", cm->limits.recv_depth, size);
	rq->srq = srq;
	rq->owner = &channel->srq.task;
	ipoib_recvq_start(rq, PAGE_SIZE);
	ipoib_note(cm->ctx, "shared receive queue made: up to %u slots of %u bytes, on channel %u",
		   rq->size, cm->limits.recv_size, channel->index);
	return 0;
}

static int ipoib_srq_create_cq(struct ipoib_conn_channel *channel)
{
	const struct ipoib_conn_limits *limits = &channel->cm->limits;
	struct ipoib_cq *cq = &channel->base.recv_cq;
	struct ib_cq *made;
	int err;

	err = ipoib_cq_create(cq, limits->recv_entries, &made);
	if (err)
		return err;
	ipoib_cq_install(cq, made);
	ipoib_cq_adapt(cq, limits->recv_depth);
	ipoib_cq_poll_soon(cq);
	return 0;
}

/* Creates the queues that a connection which has just joined needs. May sleep. */
int ipoib_srq_prepare(struct ipoib_conn_channel *channel)
{
	struct ipoib_srq *srq = &channel->srq;
	int err = channel->base.recv_cq.cq ? 0 : ipoib_srq_create_cq(channel);

	if (err || !channel->cm->limits.srq)
		return err;
	err = srq->ring.srq ? 0 : ipoib_srq_create(channel);
	/* A peer that dies in the middle of a packet ties up a slot, so add one per connection. */
	if (!err)
		ipoib_recvq_grow_to(&srq->ring, IPOIB_SRQ_SPARE + srq->count);
	return err;
}

void ipoib_srq_join(struct ipoib_conn_channel *channel, struct list_head *node)
{
	list_add_tail(node, &channel->srq.inbounds);
	channel->srq.count++;
	ipoib_task_after(&channel->srq.task, HZ);
}

void ipoib_srq_leave(struct ipoib_conn_channel *channel, struct list_head *node)
{
	list_del(node);
	if (!--channel->srq.count)
		channel->srq.emptied_at = get_jiffies_64();
}

/* Stops receiving, and starts resetting all QPs. ipoib_qp_await_resets() must follow. */
void ipoib_srq_begin_resets(struct ipoib_conn_channel *channel)
{
	struct ipoib_inbound *in;

	ipoib_recvq_stop(&channel->srq.ring);
	list_for_each_entry(in, &channel->srq.inbounds, node) {
		ipoib_recvq_stop(&in->recvq);
		ipoib_qp_begin_reset(in->qp);
	}
}

/* Destroys all connections and their queues. The slots go too, so no QP has to be drained. */
void ipoib_srq_destroy(struct ipoib_conn_channel *channel)
{
	struct ipoib_recvq *rq = &channel->srq.ring;
	struct ipoib_ctx *ctx = channel->cm->ctx;
	struct ipoib_inbound *in, *next;

	ipoib_recvq_stop(rq);
	list_for_each_entry_safe(in, next, &channel->srq.inbounds, node)
		ipoib_inbound_destroy(in);
	if (rq->srq) {
		/* An abandoned QP keeps the SRQ, and that keeps its buffers. */
		if (ipoib_srq_discard(ctx, rq->srq))
			ipoib_note(ctx, "shared receive queue released, on channel %u",
				   channel->index);
		else
			memset(rq, 0, sizeof(*rq));
		ipoib_recvq_free(rq);
	}
	ipoib_cq_destroy(&channel->base.recv_cq, channel->base.recv_cq.cq);
	atomic_set(&channel->srq.failed, false);
	ipoib_task_cancel(&channel->srq.task);
}

static void ipoib_srq_rebuild(struct ipoib_conn_channel *channel)
{
	if (channel->srq.ring.srq)
		ipoib_count(channel->cm->ctx, IPOIB_SRQ_REBUILDS);
	if (ipoib_cm_resets_in_parallel(channel->cm, channel->srq.count)) {
		ipoib_srq_begin_resets(channel);
		ipoib_qp_await_resets();
	}
	ipoib_srq_destroy(channel);
}

static void ipoib_srq_run(struct ipoib_task *task)
{
	struct ipoib_conn_channel *channel = container_of(task, typeof(*channel), srq.task);
	struct ipoib_srq *srq = &channel->srq;

	if (atomic_read(&srq->failed) || READ_ONCE(srq->ring.lost) ||
	    ipoib_cq_failed(&channel->base.recv_cq)) {
		ipoib_srq_rebuild(channel);
	} else if (srq->count) {
		/* A CQ whose interrupt was lost stays disarmed until it is polled. */
		ipoib_cq_poll_soon(&channel->base.recv_cq);
		ipoib_task_after(task, HZ);
	} else if (ipoib_is_due(srq->emptied_at + IPOIB_RC_LINGER)) {
		ipoib_srq_destroy(channel);
	} else {
		ipoib_task_at(task, srq->emptied_at + IPOIB_RC_LINGER);
	}
}

/* The number of receive slots posted for the channel's accepted connections */
unsigned int ipoib_srq_posted(struct ipoib_conn_channel *channel)
{
	unsigned int posted = ipoib_recvq_posted(&channel->srq.ring);
	struct ipoib_inbound *in;

	ipoib_assert_locked(channel->cm->ctx);
	list_for_each_entry(in, &channel->srq.inbounds, node)
		posted += ipoib_recvq_posted(&in->recvq);
	return posted;
}

void ipoib_srq_init(struct ipoib_conn_channel *channel)
{
	INIT_LIST_HEAD(&channel->srq.inbounds);
	ipoib_task_init(&channel->srq.task, &channel->cm->ctx->scheduler, ipoib_srq_run);
	channel->base.recv_cq.owner = &channel->srq.task;
}
