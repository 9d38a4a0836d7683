// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Starting and stopping the datagram QP, and repairing it by the smallest step that works. */
#include <linux/delay.h>

#include "lib/policy.h"
#include "queue/qp.h"
#include "ud/qp.h"

#define IPOIB_DRAIN_TIME	(HZ / 20)
/* Failed flushes before the QP is replaced. With the link's back-off they take about 20 s. */
#define IPOIB_MAX_REFLUSHES	16

static void ipoib_udqp_request_reset(struct ipoib_udqp *udqp)
{
	atomic_set(&udqp->reset_needed, true);
	ipoib_task_kick_first(udqp->ud.owner);
}

void ipoib_udqp_event(struct ib_event *event, void *context)
{
	struct ipoib_udqp *udqp = context;

	/* An abandoned QP can still report the failure for which it was replaced. */
	if (event->element.qp != READ_ONCE(udqp->hw.qp))
		return;
	if (!ipoib_qp_event_is_fatal(event->event)) {
		ipoib_note(udqp->ud.ctx, "datagram QP: %s (event %d); nothing to do",
			   ib_event_msg(event->event), event->event);
		return;
	}
	ipoib_count(udqp->ud.ctx, IPOIB_QP_ERRORS);
	ipoib_warn_fault(udqp->ud.ctx, &udqp->qp_fault,
			 "datagram QP: %s (event %d); resetting it",
			 ib_event_msg(event->event), event->event);
	ipoib_udqp_request_reset(udqp);
}

/* Reports a stalled send ring, and schedules a reset of the QP. Safe in any context. */
void ipoib_udqp_stalled(struct ipoib_ud *ud)
{
	struct ipoib_udqp *udqp = ipoib_udqp_of(ud);

	ipoib_count(ud->ctx, IPOIB_TX_STALLS);
	ipoib_warn_fault(ud->ctx, &udqp->send_fault,
			 "the HCA has stopped completing datagram sends; resetting the QP");
	ipoib_udqp_request_reset(udqp);
}

/* Logs the end of each fault that has not recurred for an interval. Sends must have progressed. */
static void ipoib_udqp_end_faults(struct ipoib_udqp *udqp)
{
	u64 failed = atomic64_read(&udqp->ud.ctx->stats.counters[IPOIB_RX_FAILED]);
	const struct ipoib_sendq *sq = &udqp->sendq;

	if (failed == udqp->watched_failures && ipoib_fault_end(&udqp->recv_fault))
		ipoib_info(udqp->ud.ctx, "datagram receives have stopped failing");
	udqp->watched_failures = failed;

	if (!ipoib_is_due(udqp->repair_backoff.until + IPOIB_WATCH_INTERVAL) ||
	    atomic_read(&udqp->reset_needed) || ipoib_sendq_failed(sq))
		return;
	ipoib_backoff_clear(&udqp->repair_backoff);
	if (ipoib_fault_end(&udqp->qp_fault))
		ipoib_info(udqp->ud.ctx, "the datagram QP works again");
	if (udqp->watched_tail != udqp->repaired_tail && ipoib_fault_end(&udqp->send_fault))
		ipoib_info(udqp->ud.ctx, "datagram sends work again");
}

/* The watchdog. It also polls both CQs, because one whose interrupt was lost stays disarmed. */
void ipoib_udqp_watch(struct ipoib_task *task)
{
	struct ipoib_udqp *udqp = container_of(task, typeof(*udqp), watch);
	u32 tail;

	/* Poll here, so that a starved NAPI thread is not mistaken for a stalled HCA. */
	ipoib_cq_poll_now(&udqp->channel->send_cq);
	ipoib_cq_poll_soon(&udqp->channel->send_cq);
	ipoib_cq_poll_soon(&udqp->channel->recv_cq);

	tail = READ_ONCE(udqp->sendq.tail);
	if (tail != udqp->watched_tail || !ipoib_sendq_used(&udqp->sendq))
		udqp->stalled_checks = 0;
	else if (++udqp->stalled_checks == IPOIB_STALL_CHECKS)
		ipoib_udqp_stalled(&udqp->ud);
	udqp->watched_tail = tail;

	ipoib_udqp_end_faults(udqp);
	ipoib_task_after(task, IPOIB_WATCH_INTERVAL);
}

/* Stops posting sends and receives. The QP's state does not change. */
void ipoib_udqp_halt(struct ipoib_udqp *udqp)
{
	if (!udqp->ud.started)
		return;
	udqp->ud.started = false;
	ipoib_task_cancel(&udqp->watch);
	ipoib_udqp_pause(udqp);
	ipoib_recvq_pause(&udqp->recvq);
	/* A reset may discard completions, and what was sent would count as failed. */
	ipoib_cq_poll_now(&udqp->channel->send_cq);
}

/* Frees the outstanding sends, once the QP has been reset or destroyed. */
void ipoib_udqp_released(struct ipoib_udqp *udqp)
{
	if (!udqp->dirty)
		return;
	ipoib_udqp_reclaim(udqp);
	/* Not every HCA removes a QP's completions, and this CQ has no room to spare. */
	ipoib_cq_poll_now(&udqp->channel->send_cq);
	udqp->dirty = false;
}

/* Only the error state makes every HCA give its receives back. */
static void ipoib_udqp_flush_receives(struct ipoib_udqp *udqp, bool mark)
{
	struct ipoib_recvq *rq = &udqp->recvq;
	unsigned long deadline;

	if (ipoib_recvq_is_empty(rq) || ipoib_cq_failed(&udqp->channel->recv_cq) ||
	    ipoib_qp_move(udqp->hw.qp, IB_QPS_ERR))
		return;
	if (mark)
		ipoib_recvq_mark(rq);
	deadline = jiffies + IPOIB_FLUSH_TIME;
	for (;;) {
		bool late = time_after(jiffies, deadline);

		ipoib_cq_wait(&udqp->channel->recv_cq, deadline);
		if (ipoib_recvq_is_empty(rq) || READ_ONCE(rq->lost) || late)
			return;
		usleep_range(200, 1000);
	}
}

/* Resets the QP, which returns the sends, and the receives too if the HCA flushes them in time. */
static int ipoib_udqp_clear(struct ipoib_udqp *udqp, bool mark)
{
	int err;

	ipoib_udqp_flush_receives(udqp, mark);
	if (udqp->hw.attachments)
		udqp->ud.client->leave_qp(&udqp->ud);
	err = ipoib_qp_move(udqp->hw.qp, IB_QPS_RESET);
	if (!err)
		ipoib_udqp_released(udqp);
	return err;
}

static int ipoib_udqp_reset(struct ipoib_udqp *udqp)
{
	ipoib_udqp_halt(udqp);
	return udqp->dirty ? ipoib_udqp_clear(udqp, false) : 0;
}

/* Ends all traffic, and drops the packets that have not been sent. */
int ipoib_udqp_stop(struct ipoib_ud *ud)
{
	struct ipoib_udqp *udqp = ipoib_udqp_of(ud);

	ipoib_udqp_purge(udqp);
	return ipoib_udqp_reset(udqp);
}

static int ipoib_udqp_to_init(struct ipoib_udqp *udqp, const struct ipoib_ud_config *config)
{
	struct ib_qp_attr attr = {
		.qp_state = IB_QPS_INIT,
		.pkey_index = config->pkey_index,
		.port_num = udqp->ud.ctx->hca.port,
		.qkey = config->qkey,
	};

	udqp->dirty = true;
	return ib_modify_qp(udqp->hw.qp, &attr,
			    IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY);
}

static int ipoib_udqp_to_rts(struct ib_qp *qp)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_RTS };

	return ipoib_qp_move(qp, IB_QPS_RTR) ?:
	       ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_SQ_PSN);
}

/*
 * The reset has either kept or dropped the receives whose flush did not arrive. Flush again,
 * with a marker request that completes in both cases.
 */
static int ipoib_udqp_reflush(struct ipoib_udqp *udqp)
{
	int err = ipoib_udqp_to_init(udqp, &udqp->config) ?: ipoib_udqp_clear(udqp, true);

	if (err || ipoib_recvq_is_empty(&udqp->recvq))
		return err;
	udqp->reflushes++;
	return -ETIMEDOUT;
}

/* Leaves the QP in RESET with no request posted, so that the rings may be reused or freed. */
int ipoib_udqp_drain(struct ipoib_udqp *udqp)
{
	int err = ipoib_udqp_reset(udqp);

	if (!err && !ipoib_recvq_is_empty(&udqp->recvq))
		err = ipoib_udqp_reflush(udqp);
	if (err)
		return err;
	udqp->reflushes = 0;
	ipoib_recvq_stop(&udqp->recvq);
	return 0;
}

/* Receives are posted in INIT, because peers know the QP's number and may be sending already. */
static int ipoib_udqp_post_receives(struct ipoib_udqp *udqp, const struct ipoib_ud_config *config)
{
	struct ipoib_recvq *rq = &udqp->recvq;

	ipoib_cq_adapt(&udqp->channel->recv_cq, udqp->ud.sizes.recv);
	rq->qp = udqp->hw.qp;
	rq->owner = udqp->ud.owner;
	ipoib_recvq_start(rq, ipoib_buffer_size(config->port_mtu));
	if (udqp->ud.ctx->hca.stale_recv_count && ipoib_recvq_posted(rq) < udqp->hw.last_recv_size)
		return -ENOMEM;
	return 0;
}

static void ipoib_udqp_apply_config(struct ipoib_udqp *udqp, const struct ipoib_ud_config *config)
{
	udqp->config = *config;
	ipoib_recvq_expect(&udqp->recvq, config->mtu);
	ipoib_ud_lock(&udqp->ud);
	udqp->qkey = config->qkey;
	WRITE_ONCE(udqp->ud.mtu, config->mtu);
	ipoib_ud_unlock(&udqp->ud);
}

static int ipoib_udqp_restart(struct ipoib_udqp *udqp, const struct ipoib_ud_config *config)
{
	int err;

	err = ipoib_udqp_drain(udqp);
	if (err)
		return err;
	atomic_set(&udqp->reset_needed, false);
	atomic_set(&udqp->recv_failed, false);
	udqp->drain_by = 0;
	udqp->stalled_checks = 0;
	err = ipoib_udqp_to_init(udqp, config);
	if (err)
		return err;
	err = ipoib_udqp_post_receives(udqp, config) ?: ipoib_udqp_to_rts(udqp->hw.qp);
	if (err) {
		ipoib_recvq_pause(&udqp->recvq);
		return err;
	}

	udqp->hw.last_recv_size = udqp->ud.sizes.recv;
	udqp->ud.mute_until = 0;
	ipoib_sendq_start(&udqp->sendq);
	udqp->repaired_tail = udqp->sendq.tail;
	ipoib_udqp_apply_config(udqp, config);
	ipoib_udqp_resume(udqp);
	udqp->ud.started = true;
	ipoib_task_kick(&udqp->watch);
	ipoib_note(udqp->ud.ctx, "datagram QP %#x is running: P_Key index %u, buffers of %u bytes",
		   udqp->hw.qp->qp_num, config->pkey_index, udqp->recvq.pools.buffer_size);
	return 0;
}

static void ipoib_udqp_log_send_error(struct ipoib_udqp *udqp)
{
	const struct ipoib_sendq *sq = &udqp->sendq;

	if (sq->post_error)
		ipoib_warn_fault(udqp->ud.ctx, &udqp->send_fault,
				 "the HCA refused a datagram send (%pe); resetting the QP",
				 ERR_PTR(sq->post_error));
	else if (sq->status != IB_WC_SUCCESS && sq->status != IB_WC_WR_FLUSH_ERR)
		ipoib_warn_fault(udqp->ud.ctx, &udqp->send_fault,
				 "a datagram send failed: %s (status %d, vendor code %#x); restarting the send queue",
				 ib_wc_status_msg(sq->status), sq->status, sq->vendor_err);
}

/*
 * A failed send leaves the QP in SQE, still receiving, and flushes the sends behind it.
 * Returns 0 if sending has resumed or the flush is still awaited, or an error if the QP needs
 * a reset.
 */
static int ipoib_udqp_resume_sends(struct ipoib_udqp *udqp)
{
	enum ib_qp_state state;

	if (ipoib_sendq_used(&udqp->sendq)) {
		if (ipoib_is_due(udqp->drain_by))
			return -ETIMEDOUT;
		ipoib_task_at(udqp->ud.owner, udqp->drain_by);
		return 0;
	}
	state = ipoib_qp_state(udqp->hw.qp);
	if (state != IB_QPS_RTS && (state != IB_QPS_SQE || ipoib_qp_move(udqp->hw.qp, IB_QPS_RTS)))
		return -EIO;

	udqp->drain_by = 0;
	ipoib_sendq_clear_error(&udqp->sendq);
	udqp->repaired_tail = udqp->sendq.tail;
	ipoib_udqp_resume(udqp);
	ipoib_count(udqp->ud.ctx, IPOIB_QP_RESUMES);
	ipoib_note(udqp->ud.ctx, "datagram sends have resumed");
	return 0;
}

/* A failed receive may or may not have put the QP in the error state, so query it. */
static void ipoib_udqp_check_receives(struct ipoib_udqp *udqp)
{
	enum ib_qp_state state;

	if (READ_ONCE(udqp->recvq.lost))
		atomic_set(&udqp->reset_needed, true);
	if (!atomic_xchg(&udqp->recv_failed, false))
		return;
	state = ipoib_qp_state(udqp->hw.qp);
	if (READ_ONCE(udqp->recvq.flushed) || (state != IB_QPS_RTS && state != IB_QPS_SQE))
		atomic_set(&udqp->reset_needed, true);
}

static int ipoib_udqp_repair(struct ipoib_udqp *udqp, const struct ipoib_ud_config *config)
{
	struct ipoib_sendq *sq = &udqp->sendq;

	ipoib_udqp_check_receives(udqp);
	if (!atomic_read(&udqp->reset_needed) && !ipoib_sendq_failed(sq))
		return 0;

	if (!udqp->drain_by) {
		if (ipoib_backoff_defers(&udqp->repair_backoff, udqp->ud.owner))
			return 0;
		ipoib_udqp_log_send_error(udqp);
		ipoib_backoff_fail(&udqp->repair_backoff, -EIO, 1, 100);
		udqp->drain_by = get_jiffies_64() + IPOIB_DRAIN_TIME;
	}
	if (!atomic_read(&udqp->reset_needed) && !READ_ONCE(sq->post_error) &&
	    !ipoib_udqp_resume_sends(udqp))
		return 0;

	ipoib_count(udqp->ud.ctx, IPOIB_QP_RESETS);
	return ipoib_udqp_restart(udqp, config);
}

/* Returns 0 if the QP is configured as @config says, and is running or being repaired. */
int ipoib_udqp_start(struct ipoib_ud *ud, const struct ipoib_ud_config *config)
{
	struct ipoib_udqp *udqp = ipoib_udqp_of(ud);
	struct ib_qp_attr attr = { .qkey = config->qkey };

	ipoib_assert_locked(ud->ctx);
	if (!ud->started || config->pkey_index != udqp->config.pkey_index ||
	    ipoib_buffer_size(config->port_mtu) != udqp->recvq.pools.buffer_size)
		return ipoib_udqp_restart(udqp, config);

	if (config->qkey != udqp->config.qkey && ib_modify_qp(udqp->hw.qp, &attr, IB_QP_QKEY))
		return ipoib_udqp_restart(udqp, config);
	ipoib_udqp_apply_config(udqp, config);
	return ipoib_udqp_repair(udqp, config);
}

bool ipoib_udqp_is_lost(struct ipoib_ud *ud)
{
	struct ipoib_udqp *udqp = ipoib_udqp_of(ud);

	return ipoib_cq_failed(&udqp->channel->send_cq) ||
	       ipoib_cq_failed(&udqp->channel->recv_cq) || udqp->reflushes >= IPOIB_MAX_REFLUSHES;
}
