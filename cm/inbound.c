// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/delay.h>
#include <linux/random.h>

#include "cm/cm.h"
#include "queue/qp.h"

/* Senders close an idle connection within 90 s. This is for dead peers and lost messages. */
#define IPOIB_INBOUND_IDLE	(180 * HZ)
#define IPOIB_LAST_WQE_WAIT	(2 * HZ)
/* For the answer to a DREQ. ib_cm would wait as long as the peer has asked, which can be a day. */
#define IPOIB_DISMISSAL_WAIT	(10 * HZ)
/* Every task waits while a peer changes channels, so under a flood its order is given up. */
#define IPOIB_SETTLE_TIME	DIV_ROUND_UP(HZ, 100)
/* 7 means unlimited RNR retries, which is safe because the ring is always refilled eventually. */
#define IPOIB_RNR_RETRIES	7

#define IPOIB_CM_ENDS	(BIT(IB_CM_REJ_RECEIVED) | BIT(IB_CM_DREQ_RECEIVED) | \
			 BIT(IB_CM_REP_ERROR) | BIT(IB_CM_DREP_RECEIVED) | BIT(IB_CM_DREQ_ERROR))

static struct ipoib_cq *ipoib_inbound_cq(const struct ipoib_inbound *in)
{
	return &in->terms.channel->base.recv_cq;
}

/*
 * Releasing the ID sends a DREQ only once. If that were lost on a port that is down, the peer
 * would use the dead connection for seconds after the port returns. So the release waits.
 */
static void ipoib_inbound_release_id(struct ipoib_inbound *in)
{
	if (in->cmid && in->cm->ctx->port.state != IB_PORT_ACTIVE) {
		ipoib_cmid_adopt(in->cmid, NULL);
		list_add_tail(&in->cmid->node, &in->cm->inbounds.deferred_ids);
	} else {
		ipoib_cmid_release(in->cmid);
	}
}

/* Disconnects the peers whose connections ended while the port was down. */
void ipoib_inbounds_send_disconnects(struct ipoib_cm *cm)
{
	struct ipoib_cmid *cmid, *next;

	list_for_each_entry_safe(cmid, next, &cm->inbounds.deferred_ids, node) {
		list_del(&cmid->node);
		ipoib_cmid_release(cmid);
	}
}

/* If there is an SRQ, it must be stopped, or this QP must hold none of its slots any more. */
void ipoib_inbound_destroy(struct ipoib_inbound *in)
{
	struct ipoib_inbounds *inbounds = &in->cm->inbounds;
	int err;

	rb_erase(&in->by_gid, &inbounds->by_gid);
	inbounds->count--;
	ipoib_srq_leave(in->terms.channel, &in->node);
	ipoib_binding_put(in->terms.binding);
	ipoib_source_remove(&in->rx.source, true);
	ipoib_inbound_release_id(in);
	ipoib_recvq_stop(&in->recvq);
	err = ipoib_rc_destroy_qp(in->cm, in->qp, &in->rx.owner);
	ipoib_task_cancel(&in->task);
	if (err)
		return;
	ipoib_recvq_free(&in->recvq);
	kfree(in);
}

/*
 * Destroying a QP may discard its completions, and so lose SRQ slots and packets that were
 * already acknowledged. The QP is therefore moved to the error state first, and destroyed
 * once the HCA has reported its last WQE and the CQ has been polled past that point. May free
 * @in.
 */
static void ipoib_inbound_drain(struct ipoib_inbound *in)
{
	struct ipoib_cm *cm = in->cm;

	if (in->state == IPOIB_INBOUND_FLUSHING &&
	    (!cm->limits.srq || test_bit(IB_EVENT_QP_LAST_WQE_REACHED, &in->qp_events))) {
		in->state = IPOIB_INBOUND_DRAINING;
		in->fence = ipoib_cq_fence(ipoib_inbound_cq(in));
	}

	if (in->state == IPOIB_INBOUND_DRAINING) {
		if (ipoib_cq_passed(ipoib_inbound_cq(in), in->fence) &&
		    ipoib_source_remove(&in->rx.source, ipoib_is_due(in->flush_by)))
			ipoib_inbound_destroy(in);
		else
			ipoib_task_after(&in->task, 1);
	} else if (ipoib_is_due(in->flush_by)) {
		ipoib_warn(cm->ctx,
			   "the HCA does not finish the connection from %pI6c; replacing the shared receive queue",
			   in->addr.gid);
		ipoib_srq_request_rebuild(in->terms.channel);
	} else {
		ipoib_task_at(&in->task, in->flush_by);
	}
}

/* May free @in. */
static void ipoib_inbound_close(struct ipoib_inbound *in, const char *why)
{
	ipoib_note(in->cm->ctx, "closing the connection from %pI6c, QP %#x: %s", in->addr.gid,
		   ipoib_addr_qpn(&in->addr), why);
	ipoib_cmid_release(in->cmid);
	in->cmid = NULL;
	in->state = IPOIB_INBOUND_FLUSHING;
	in->flush_by = get_jiffies_64() + IPOIB_LAST_WQE_WAIT;
	/* If this fails, ipoib_inbound_drain() times out at @flush_by. */
	ipoib_qp_move(in->qp, IB_QPS_ERR);
	ipoib_inbound_drain(in);
}

static bool ipoib_inbound_failed_before(const struct ipoib_inbound *in)
{
	return ipoib_addr_equal(&in->addr, &in->cm->inbounds.last_failed);
}

/* Returns whether the QP has failed, and logs the cause if it is more than a flush. */
static bool ipoib_inbound_qp_failed(struct ipoib_inbound *in, const struct ipoib_rc_rx *rx)
{
	enum ipoib_level level = ipoib_inbound_failed_before(in) ? IPOIB_LEVEL_NOTE :
								   IPOIB_LEVEL_WARN;
	unsigned long events = READ_ONCE(in->qp_events);
	unsigned long fatal = events & ~BIT(IB_EVENT_QP_LAST_WQE_REACHED);

	if (!fatal && (rx->status == IB_WC_SUCCESS || rx->status == IB_WC_WR_FLUSH_ERR))
		return events || rx->status != IB_WC_SUCCESS;

	in->cm->inbounds.last_failed = in->addr;
	if (fatal)
		ipoib_log(in->cm->ctx, level,
			  "connection from %pI6c, QP %#x: %s (event %u); closing it",
			  in->addr.gid, ipoib_addr_qpn(&in->addr), ib_event_msg(__ffs(fatal)),
			  (unsigned int)__ffs(fatal));
	else
		ipoib_log(in->cm->ctx, level,
			  "connection from %pI6c, QP %#x: %s (status %d, vendor code %#x); closing it",
			  in->addr.gid, ipoib_addr_qpn(&in->addr), ib_wc_status_msg(rx->status),
			  rx->status, rx->vendor_err);
	return true;
}

/*
 * Asks the peer to end a connection that is outdated, and so to make a new one. The QP works
 * until the peer has answered, so that nothing is lost. Returns false if asking fails, or if there
 * is no answer in time.
 */
static bool ipoib_inbound_review(struct ipoib_inbound *in)
{
	const char *why = ipoib_cm_why_outdated(&in->terms);
	int err;

	if (!in->end_by) {
		if (!why || in->state != IPOIB_INBOUND_ESTABLISHED)
			return true;
		ipoib_note(in->cm->ctx, "asking %pI6c, QP %#x, to connect again: %s", in->addr.gid,
			   ipoib_addr_qpn(&in->addr), why);
		in->end_by = get_jiffies_64() + IPOIB_DISMISSAL_WAIT;
	}
	/* -EINVAL means that it has been sent already, or that the RTU has yet to kick the task. */
	err = ib_send_cm_dreq(in->cmid->id, NULL, 0);
	if (err && err != -EINVAL)
		return false;
	ipoib_task_at(&in->task, in->end_by);
	return !ipoib_is_due(in->end_by);
}

static void ipoib_inbound_watch(struct ipoib_inbound *in)
{
	struct ipoib_cm_state state = ipoib_cmid_state(in->cmid);
	struct ipoib_cq *cq = ipoib_inbound_cq(in);
	struct ipoib_rc_rx rx = {};
	unsigned long quiet;

	spin_lock_bh(&cq->lock);
	rx.heard_at = in->rx.heard_at;
	rx.traffic = in->rx.traffic;
	rx.status = in->rx.status;
	rx.vendor_err = in->rx.vendor_err;
	spin_unlock_bh(&cq->lock);
	quiet = jiffies - rx.heard_at;

	/*
	 * Data can arrive before the RTU. If that was lost, ib_cm repeats the REP to get another,
	 * and data makes up for all of them. ib_cm_notify() is no shortcut: if the connection ends
	 * right after it, ib_cm never cancels the REP, and the ID outlives every repeat.
	 */
	if (rx.traffic.packets)
		state.events &= ~BIT(IB_CM_REP_ERROR);
	if (rx.traffic.packets || (state.events & BIT(IB_CM_RTU_RECEIVED)))
		in->state = IPOIB_INBOUND_ESTABLISHED;

	if (ipoib_inbound_qp_failed(in, &rx)) {
		ipoib_count(in->cm->ctx, IPOIB_CONN_FAILURES);
		ipoib_inbound_close(in, "its QP has failed");
	} else if (READ_ONCE(in->recvq.lost)) {
		ipoib_inbound_close(in, "it may have lost buffers");
	} else if (state.events & IPOIB_CM_ENDS) {
		ipoib_inbound_close(in, "the peer has let go of it");
	} else if (quiet >= IPOIB_INBOUND_IDLE) {
		ipoib_inbound_close(in, "it is idle");
	} else if (!ipoib_inbound_review(in)) {
		ipoib_inbound_close(in, "it is outdated, and the peer has not ended it");
	} else {
		if (rx.traffic.packets && ipoib_inbound_failed_before(in)) {
			ipoib_info(in->cm->ctx, "the connection from %pI6c carries data again",
				   in->addr.gid);
			in->cm->inbounds.last_failed = (struct ipoib_addr){};
		}
		ipoib_task_after(&in->task, IPOIB_INBOUND_IDLE - quiet);
	}
}

static void ipoib_inbound_run(struct ipoib_task *task)
{
	struct ipoib_inbound *in = container_of(task, struct ipoib_inbound, task);

	if (in->cmid)
		ipoib_inbound_watch(in);
	else
		ipoib_inbound_drain(in);
}

int ipoib_inbound_cmp(const void *gid, const struct rb_node *node)
{
	return memcmp(gid, ipoib_inbound_at(node)->addr.gid, sizeof(union ib_gid));
}

static bool ipoib_inbound_less(struct rb_node *one, const struct rb_node *other)
{
	return ipoib_inbound_cmp(ipoib_inbound_at(one)->addr.gid, other) < 0;
}

/* Closes the old connection from @addr. A peer keeps only one, so a new REQ means it is lost. */
void ipoib_inbounds_supersede(struct ipoib_cm *cm, const struct ipoib_addr *addr)
{
	struct rb_node *node;

	rb_for_each(node, addr->gid, &cm->inbounds.by_gid, ipoib_inbound_cmp) {
		struct ipoib_inbound *in = ipoib_inbound_at(node);

		if (in->cmid && ipoib_addr_equal(&in->addr, addr)) {
			ipoib_inbound_close(in, "the peer asks for a new one");
			return;
		}
	}
}

unsigned int ipoib_inbounds_from(struct ipoib_cm *cm, const u8 *gid)
{
	unsigned int count = 0;
	struct rb_node *node;

	rb_for_each(node, gid, &cm->inbounds.by_gid, ipoib_inbound_cmp)
		count++;
	return count;
}

/* Has each connection check whether it is outdated. */
void ipoib_inbounds_kick(struct ipoib_cm *cm)
{
	struct ipoib_inbound *in;

	for (in = ipoib_inbounds_first(&cm->inbounds); in; in = ipoib_inbound_next(in))
		ipoib_task_kick(&in->task);
}

static void ipoib_inbound_qp_event(struct ib_event *event, void *context)
{
	struct ipoib_inbound *in = container_of(context, struct ipoib_inbound, rx);

	if (event->event != IB_EVENT_QP_LAST_WQE_REACHED &&
	    !ipoib_qp_event_is_fatal(event->event)) {
		ipoib_note(in->cm->ctx, "connection from %pI6c: %s (event %d); nothing to do",
			   in->addr.gid, ib_event_msg(event->event), event->event);
		return;
	}
	if (event->event != IB_EVENT_QP_LAST_WQE_REACHED)
		ipoib_count(in->cm->ctx, IPOIB_QP_ERRORS);
	set_bit(event->event, &in->qp_events);
	ipoib_rc_kick_owner(&in->rx.owner);
}

static int ipoib_inbound_create_qp(struct ipoib_inbound *in)
{
	struct ipoib_cm *cm = in->cm;
	struct ib_qp_init_attr attr = {
		.event_handler = ipoib_inbound_qp_event,
		.qp_context = &in->rx,
		.send_cq = ipoib_inbound_cq(in)->cq,
		.recv_cq = ipoib_inbound_cq(in)->cq,
		.srq = in->terms.channel->srq.ring.srq,
		/* Nothing is ever sent, but not every HCA takes a size of 0. */
		.cap.max_send_wr = 1,
		.cap.max_send_sge = 1,
		.qp_type = IB_QPT_RC,
	};
	struct ib_qp *qp;

	if (!attr.srq) {
		attr.cap.max_recv_wr = cm->limits.recv_depth;
		attr.cap.max_recv_sge = cm->limits.slot_buffers;
	}
	qp = ipoib_qp_create(&cm->ctx->hca, &attr);
	if (IS_ERR(qp))
		return PTR_ERR(qp);
	in->qp = qp;
	return 0;
}

/* The buffers are posted first: the peer sends as soon as it has the reply. */
static int ipoib_inbound_reply(struct ipoib_inbound *in, struct ipoib_cmid *cmid)
{
	struct ipoib_cm *cm = in->cm;
	struct ipoib_cm_data data = ipoib_cm_data(cm->ud->qpn, cm->limits.recv_size,
						  in->terms.offered);
	struct ib_cm_rep_param reply = {
		.qp_num = in->qp->qp_num,
		.starting_psn = get_random_u32() & IPOIB_PSN_MASK,
		.private_data = &data,
		.private_data_len = sizeof(data),
		.rnr_retry_count = IPOIB_RNR_RETRIES,
		.srq = cm->limits.srq,
	};
	int err;

	err = ipoib_cmid_ready_qp(cmid, in->qp, reply.starting_psn);
	if (err)
		return err;
	if (!cm->limits.srq) {
		in->recvq.qp = in->qp;
		in->recvq.owner = &in->task;
		ipoib_recvq_start(&in->recvq, PAGE_SIZE);
	}
	return ib_send_cm_rep(cmid->id, &reply);
}

static int ipoib_inbound_get_buffers(struct ipoib_inbound *in)
{
	int err = ipoib_srq_prepare(in->terms.channel);

	if (err || in->cm->limits.srq)
		return err;
	return ipoib_rc_recvq_alloc(in->terms.channel, &in->recvq, in->cm->limits.recv_depth);
}

/* Waits until the stack has all that has come by way of @old's channel, which takes one poll. */
static void ipoib_inbound_settle(struct ipoib_inbound *old)
{
	unsigned long deadline = jiffies + IPOIB_SETTLE_TIME;

	ipoib_cq_wait(ipoib_inbound_cq(old), deadline);
	while (!ipoib_source_remove(&old->rx.source, time_after(jiffies, deadline)))
		usleep_range(200, 1000);
}

/* Keeps @in's packets behind all that the peer has sent before, also on another channel. */
static int ipoib_inbound_keep_order(struct ipoib_inbound *in, const struct ipoib_cmid *cmid)
{
	struct rb_node *node;

	rb_for_each(node, in->addr.gid, &in->cm->inbounds.by_gid, ipoib_inbound_cmp) {
		struct ipoib_inbound *old = ipoib_inbound_at(node);

		if (old->terms.binding == in->terms.binding &&
		    old->terms.channel != in->terms.channel)
			ipoib_inbound_settle(old);
	}
	in->rx.sources = in->cm->ud->sources;
	in->rx.source.key.lid = cmid->request.lid;
	in->rx.source.key.qpn = ipoib_addr_qpn(&in->addr);
	in->rx.source.cq = ipoib_inbound_cq(in);
	return ipoib_source_add(in->rx.sources, &in->rx.source);
}

static struct ipoib_inbound *ipoib_inbound_alloc(struct ipoib_cm *cm, const struct ipoib_addr *addr)
{
	struct ipoib_inbound *in = kzalloc(sizeof(*in), GFP_KERNEL);

	if (!in || ipoib_terms_get(cm, &in->terms, addr)) {
		kfree(in);
		return NULL;
	}
	in->cm = cm;
	in->addr = *addr;
	in->opened = jiffies;
	in->rx.heard_at = jiffies;
	in->rx.owner = &in->task;
	ipoib_task_init(&in->task, &cm->ctx->scheduler, ipoib_inbound_run);
	rb_add(&in->by_gid, &cm->inbounds.by_gid, ipoib_inbound_less);
	cm->inbounds.count++;
	ipoib_srq_join(in->terms.channel, &in->node);
	return in;
}

/* Sets up a QP for the request @cmid and sends the REP. On success, the connection owns @cmid. */
int ipoib_inbound_accept(struct ipoib_cm *cm, struct ipoib_cmid *cmid,
			 const struct ipoib_addr *addr)
{
	struct ipoib_inbound *in = ipoib_inbound_alloc(cm, addr);
	struct ipoib_cm_data data = ipoib_cmid_state(cmid).data;
	int err;

	if (!in)
		return -ENOMEM;
	in->rx.trusts_icrc = in->terms.offered && ipoib_cm_data_trusts_icrc(&data);
	err = ipoib_inbound_get_buffers(in) ?: ipoib_inbound_create_qp(in) ?:
	      ipoib_inbound_keep_order(in, cmid) ?: ipoib_inbound_reply(in, cmid);
	if (err) {
		/* The peer never learned the QP or its PSN, so no slot was taken. */
		ipoib_inbound_destroy(in);
		return err;
	}
	in->cmid = cmid;
	ipoib_cmid_adopt(cmid, &in->task);
	ipoib_task_kick(&in->task);
	return 0;
}

void ipoib_inbounds_init(struct ipoib_cm *cm)
{
	cm->inbounds.by_gid = RB_ROOT;
	INIT_LIST_HEAD(&cm->inbounds.deferred_ids);
}
