// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/delay.h>

#include "ipoib.h"

#define IPOIB_WATCH_INTERVAL	HZ
/* A congested fabric can hold a packet back for about a second. */
#define IPOIB_STALL_LOOKS	4
#define IPOIB_DRAIN_TIME	(HZ / 20)
/* With the link's back-off, this many take about 20 s. */
#define IPOIB_MAX_REFLUSHES	16

static void ipoib_udqp_request_reset(struct ipoib_udqp *udqp)
{
	atomic_set(&udqp->reset_needed, true);
	ipoib_task_rush(udqp->owner);
}

static void ipoib_udqp_event(struct ib_event *event, void *context)
{
	struct ipoib_iface *iface = context;

	if (!ipoib_qp_event_is_fatal(event->event)) {
		ipoib_note(iface, "datagram QP: %s (event %d); nothing to do",
			   ib_event_msg(event->event), event->event);
		return;
	}
	ipoib_count(iface, IPOIB_QP_ERRORS);
	ipoib_report_fault(iface, &iface->udqp.qp_fault, "datagram QP: %s (event %d); resetting it",
		       ib_event_msg(event->event), event->event);
	ipoib_udqp_request_reset(&iface->udqp);
}

/* Safe in any context */
void ipoib_udqp_stalled(struct ipoib_iface *iface)
{
	ipoib_count(iface, IPOIB_TX_STALLS);
	ipoib_report_fault(iface, &iface->udqp.send_fault,
		       "the HCA has stopped completing datagram sends; resetting the QP");
	ipoib_udqp_request_reset(&iface->udqp);
}

/* A fault is over when a whole interval has passed without it, and work has been done. */
static void ipoib_udqp_review(struct ipoib_iface *iface)
{
	u64 failed = atomic64_read(&iface->stats.counters[IPOIB_RX_FAILED]);
	const struct ipoib_sendq *sq = &iface->ud.sendq;
	struct ipoib_udqp *udqp = &iface->udqp;

	if (failed == udqp->watched_failures && ipoib_fault_end(&iface->ud.recv_fault))
		ipoib_info(iface, "datagram receives have stopped failing");
	udqp->watched_failures = failed;

	if (!ipoib_is_due(udqp->repair_backoff.until + IPOIB_WATCH_INTERVAL) ||
	    atomic_read(&udqp->reset_needed) || ipoib_sendq_failed(sq))
		return;
	ipoib_backoff_clear(&udqp->repair_backoff);
	if (ipoib_fault_end(&udqp->qp_fault))
		ipoib_info(iface, "the datagram QP works again");
	if (udqp->watched_tail != udqp->repaired_tail && ipoib_fault_end(&udqp->send_fault))
		ipoib_info(iface, "datagram sends work again");
}

/* A CQ whose interrupt was lost stays disarmed, so each is polled now and then. */
static void ipoib_udqp_watch(struct ipoib_task *task)
{
	struct ipoib_iface *iface = container_of(task, typeof(*iface), udqp.watch);
	struct ipoib_udqp *udqp = &iface->udqp;
	u32 tail;

	/* A NAPI thread that gets no time must not pass for an HCA that has stalled. */
	ipoib_cq_poll_now(&iface->send_cq);
	ipoib_cq_poll_soon(&iface->send_cq);
	ipoib_cq_poll_soon(&iface->recv_cq);
	ipoib_rc_cq_watch(iface);

	tail = READ_ONCE(iface->ud.sendq.tail);
	if (tail != udqp->watched_tail || !ipoib_sendq_used(&iface->ud.sendq))
		udqp->still = 0;
	else if (++udqp->still == IPOIB_STALL_LOOKS)
		ipoib_udqp_stalled(iface);
	udqp->watched_tail = tail;

	ipoib_udqp_review(iface);
	ipoib_task_after(task, IPOIB_WATCH_INTERVAL);
}

static void ipoib_udqp_halt(struct ipoib_iface *iface)
{
	if (!iface->udqp.started)
		return;
	iface->udqp.started = false;
	ipoib_task_cancel(&iface->udqp.watch);
	ipoib_ud_pause(iface);
	ipoib_recvq_pause(&iface->ud.recvq);
	/* A reset may discard completions, and what was sent would count as failed. */
	ipoib_cq_poll_now(&iface->send_cq);
}

/* The HCA has let go of the sends. */
static void ipoib_udqp_released(struct ipoib_iface *iface)
{
	if (!iface->udqp.dirty)
		return;
	ipoib_ud_reclaim(iface);
	/* Not every HCA removes a QP's completions, and this CQ has no room to spare. */
	ipoib_cq_poll_now(&iface->send_cq);
	iface->udqp.dirty = false;
}

/* Only the error state makes every HCA give its receives back. */
static void ipoib_udqp_flush(struct ipoib_iface *iface, bool mark)
{
	struct ipoib_recvq *rq = &iface->ud.recvq;
	unsigned long give_up;

	if (ipoib_recvq_is_empty(rq) || ipoib_cq_failed(&iface->recv_cq) ||
	    ipoib_qp_move(iface->udqp.hw.qp, IB_QPS_ERR))
		return;
	if (mark)
		ipoib_recvq_mark(rq);
	give_up = jiffies + IPOIB_FLUSH_TIME;
	for (;;) {
		bool late = time_after(jiffies, give_up);

		ipoib_cq_wait(&iface->recv_cq, give_up);
		if (ipoib_recvq_is_empty(rq) || READ_ONCE(rq->lost) || late)
			return;
		usleep_range(200, 1000);
	}
}

/* Takes the sends back, and the receives too unless the HCA is not answering. */
static int ipoib_udqp_clear(struct ipoib_iface *iface, bool mark)
{
	int err;

	ipoib_udqp_flush(iface, mark);
	err = ipoib_qp_move(iface->udqp.hw.qp, IB_QPS_RESET);
	if (!err)
		ipoib_udqp_released(iface);
	return err;
}

static int ipoib_udqp_reset(struct ipoib_iface *iface)
{
	ipoib_udqp_halt(iface);
	return iface->udqp.dirty ? ipoib_udqp_clear(iface, false) : 0;
}

/* Ends all traffic and drops what was on its way. */
int ipoib_udqp_stop(struct ipoib_iface *iface)
{
	ipoib_rc_cq_release(iface);
	ipoib_ud_purge(iface);
	return ipoib_udqp_reset(iface);
}

static int ipoib_udqp_to_init(struct ipoib_iface *iface, const struct ipoib_udqp_config *config)
{
	struct ib_qp_attr attr = {
		.qp_state = IB_QPS_INIT,
		.pkey_index = config->pkey_index,
		.port_num = iface->hca.port,
		.qkey = config->qkey,
	};

	iface->udqp.dirty = true;
	return ib_modify_qp(iface->udqp.hw.qp, &attr,
			    IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY);
}

static int ipoib_udqp_to_rts(struct ib_qp *qp)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_RTS };

	return ipoib_qp_move(qp, IB_QPS_RTR) ?:
	       ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_SQ_PSN);
}

/* Receives that missed their flush have been either kept or dropped by the reset. Ask again. */
static int ipoib_udqp_reflush(struct ipoib_iface *iface)
{
	struct ipoib_udqp *udqp = &iface->udqp;
	int err = ipoib_udqp_to_init(iface, &udqp->config) ?: ipoib_udqp_clear(iface, true);

	if (err || ipoib_recvq_is_empty(&iface->ud.recvq))
		return err;
	udqp->reflushes++;
	return -ETIMEDOUT;
}

/* Leaves the QP in RESET with nothing of ours, so that the rings may be reused or freed. */
static int ipoib_udqp_drain(struct ipoib_iface *iface)
{
	int err = ipoib_udqp_reset(iface);

	if (!err && !ipoib_recvq_is_empty(&iface->ud.recvq))
		err = ipoib_udqp_reflush(iface);
	if (err)
		return err;
	iface->udqp.reflushes = 0;
	ipoib_recvq_stop(&iface->ud.recvq);
	return 0;
}

/* In INIT, because peers know the QP's number and may be sending already. */
static int ipoib_udqp_post_receives(struct ipoib_iface *iface, const struct ipoib_udqp_config *config)
{
	struct ipoib_recvq *rq = &iface->ud.recvq;

	ipoib_cq_adapt(&iface->recv_cq, iface->udqp.sizes.recv);
	rq->qp = iface->udqp.hw.qp;
	rq->owner = iface->udqp.owner;
	ipoib_recvq_start(rq, config->buffer_size);
	return iface->hca.stale_recv_count && ipoib_recvq_posted(rq) < iface->udqp.hw.last_recv_size ?
	       -ENOMEM : 0;
}

static void ipoib_udqp_adopt(struct ipoib_iface *iface, const struct ipoib_udqp_config *config)
{
	iface->udqp.config = *config;
	ipoib_recvq_expect(&iface->ud.recvq, config->mtu);
	ipoib_tx_lock(iface);
	iface->ud.qkey = config->qkey;
	iface->ud.mtu = config->mtu;
	ipoib_tx_unlock(iface);
}

static int ipoib_udqp_restart(struct ipoib_iface *iface, const struct ipoib_udqp_config *config)
{
	struct ipoib_udqp *udqp = &iface->udqp;
	struct ipoib_ud *ud = &iface->ud;
	int err;

	err = ipoib_udqp_drain(iface);
	if (err)
		return err;
	atomic_set(&udqp->reset_needed, false);
	atomic_set(&ud->recv_failed, false);
	udqp->drain_by = 0;
	udqp->still = 0;
	err = ipoib_udqp_to_init(iface, config);
	if (err)
		return err;
	err = ipoib_udqp_post_receives(iface, config) ?: ipoib_udqp_to_rts(udqp->hw.qp);
	if (err) {
		ipoib_recvq_pause(&ud->recvq);
		return err;
	}

	udqp->hw.last_recv_size = udqp->sizes.recv;
	ipoib_sendq_start(&ud->sendq);
	udqp->repaired_tail = ud->sendq.tail;
	ipoib_udqp_adopt(iface, config);
	ipoib_ud_resume(iface);
	udqp->started = true;
	ipoib_task_kick(&udqp->watch);
	ipoib_note(iface, "datagram QP %#x is running: P_Key index %u, buffers of %u bytes",
		   udqp->hw.qp->qp_num, config->pkey_index, config->buffer_size);
	return 0;
}

static void ipoib_udqp_explain(struct ipoib_iface *iface)
{
	const struct ipoib_sendq *sq = &iface->ud.sendq;

	if (sq->post_error)
		ipoib_report_fault(iface, &iface->udqp.send_fault,
			       "the HCA refused a datagram send (%pe); resetting the QP",
			       ERR_PTR(sq->post_error));
	else if (sq->status != IB_WC_SUCCESS && sq->status != IB_WC_WR_FLUSH_ERR)
		ipoib_report_fault(iface, &iface->udqp.send_fault,
			       "a datagram send failed: %s (status %d, vendor code %#x); restarting the send queue",
			       ib_wc_status_msg(sq->status), sq->status, sq->vendor_err);
}

/*
 * A failed send leaves the QP in SQE, still receiving, and flushes the sends
 * behind it. Returns 0 if sending has resumed or may yet; else it needs a reset.
 */
static int ipoib_udqp_resume_sends(struct ipoib_iface *iface)
{
	struct ipoib_udqp *udqp = &iface->udqp;
	enum ib_qp_state state;

	if (ipoib_sendq_used(&iface->ud.sendq)) {
		if (ipoib_is_due(udqp->drain_by))
			return -ETIMEDOUT;
		ipoib_task_at(udqp->owner, udqp->drain_by);
		return 0;
	}
	state = ipoib_qp_state(udqp->hw.qp);
	if (state != IB_QPS_RTS && (state != IB_QPS_SQE || ipoib_qp_move(udqp->hw.qp, IB_QPS_RTS)))
		return -EIO;

	udqp->drain_by = 0;
	ipoib_sendq_clear_error(&iface->ud.sendq);
	udqp->repaired_tail = iface->ud.sendq.tail;
	ipoib_ud_resume(iface);
	ipoib_count(iface, IPOIB_QP_RESUMES);
	ipoib_note(iface, "datagram sends have resumed");
	return 0;
}

/* A failed receive may or may not have taken the QP with it. */
static void ipoib_udqp_check_receives(struct ipoib_iface *iface)
{
	enum ib_qp_state state;

	if (READ_ONCE(iface->ud.recvq.lost))
		atomic_set(&iface->udqp.reset_needed, true);
	if (!atomic_xchg(&iface->ud.recv_failed, false))
		return;
	state = ipoib_qp_state(iface->udqp.hw.qp);
	if (READ_ONCE(iface->ud.recvq.flushed) || (state != IB_QPS_RTS && state != IB_QPS_SQE))
		atomic_set(&iface->udqp.reset_needed, true);
}

static int ipoib_udqp_repair(struct ipoib_iface *iface, const struct ipoib_udqp_config *config)
{
	struct ipoib_udqp *udqp = &iface->udqp;
	struct ipoib_sendq *sq = &iface->ud.sendq;

	ipoib_udqp_check_receives(iface);
	if (!atomic_read(&udqp->reset_needed) && !ipoib_sendq_failed(sq))
		return 0;

	if (!udqp->drain_by) {
		if (ipoib_backoff_defers(&udqp->repair_backoff, udqp->owner))
			return 0;
		ipoib_udqp_explain(iface);
		ipoib_backoff_fail(&udqp->repair_backoff, -EIO, 1, 100);
		udqp->drain_by = get_jiffies_64() + IPOIB_DRAIN_TIME;
	}
	if (!atomic_read(&udqp->reset_needed) && !READ_ONCE(sq->post_error) &&
	    !ipoib_udqp_resume_sends(iface))
		return 0;

	ipoib_count(iface, IPOIB_QP_RESETS);
	return ipoib_udqp_restart(iface, config);
}

/* Returns 0 if the QP is as @config says, and works or is about to again. */
int ipoib_udqp_reconcile(struct ipoib_iface *iface, const struct ipoib_udqp_config *config)
{
	struct ipoib_udqp *udqp = &iface->udqp;
	struct ib_qp_attr attr = { .qkey = config->qkey };

	ipoib_assert_locked(iface);
	if (!udqp->started || config->pkey_index != udqp->config.pkey_index ||
	    config->buffer_size != udqp->config.buffer_size)
		return ipoib_udqp_restart(iface, config);

	if (config->qkey != udqp->config.qkey && ib_modify_qp(udqp->hw.qp, &attr, IB_QP_QKEY))
		return ipoib_udqp_restart(iface, config);
	ipoib_udqp_adopt(iface, config);
	return ipoib_udqp_repair(iface, config);
}

static int ipoib_udqp_destroy(struct ipoib_iface *iface)
{
	int err;

	ipoib_udqp_halt(iface);
	ipoib_cq_detach(&iface->send_cq, &iface->ud.sendq.ring);
	ipoib_recvq_stop(&iface->ud.recvq);
	err = ipoib_udhw_destroy(iface, &iface->udqp.hw);
	if (err)
		return err;
	ipoib_udqp_released(iface);
	ipoib_recvq_forget(&iface->ud.recvq);
	iface->udqp.reflushes = 0;
	return 0;
}

/* Frees the rings, unless the HCA may still use them. */
static bool ipoib_udqp_free_rings(struct ipoib_iface *iface)
{
	if (iface->udqp.dirty || !ipoib_recvq_is_empty(&iface->ud.recvq))
		return false;
	ipoib_recvq_stop(&iface->ud.recvq);
	ipoib_ud_free(iface);
	return true;
}

bool ipoib_udqp_is_lost(struct ipoib_iface *iface)
{
	return ipoib_cq_failed(&iface->send_cq) || ipoib_cq_failed(&iface->recv_cq) ||
	       iface->udqp.reflushes >= IPOIB_MAX_REFLUSHES;
}

/* Whether rings of @sizes can do without a new QP */
bool ipoib_udqp_fits(struct ipoib_iface *iface, struct ipoib_ring_sizes sizes)
{
	const struct ipoib_udhw *hw = &iface->udqp.hw;

	return sizes.send <= hw->capacity.send && sizes.recv <= hw->capacity.recv &&
	       (!iface->hca.stale_recv_count || sizes.recv >= hw->last_recv_size);
}

int ipoib_udqp_prepare(struct ipoib_iface *iface, struct ipoib_udhw *hw,
		       struct ipoib_ring_sizes capacity)
{
	return ipoib_udhw_create(iface, hw, capacity, ipoib_udqp_event);
}

/* Puts a prepared set in place of the old, which no group or connection may be using. */
int ipoib_udqp_replace(struct ipoib_iface *iface, struct ipoib_udhw *hw)
{
	int err = ipoib_udqp_destroy(iface);

	if (err)
		return err;
	iface->udqp.hw = *hw;
	ipoib_udhw_install(iface, hw);
	return 0;
}

/* Takes @rings, if there are any, in place of the old. The QP then needs a restart. */
int ipoib_udqp_resize(struct ipoib_iface *iface, struct ipoib_ring_sizes sizes,
		      struct ipoib_ud_rings *rings)
{
	int err = ipoib_udqp_drain(iface);

	if (err)
		return err;
	iface->udqp.sizes = sizes;
	ipoib_ud_free(iface);
	if (rings)
		ipoib_ud_adopt(iface, rings);
	return 0;
}

int ipoib_udqp_open(struct ipoib_iface *iface)
{
	struct ipoib_ring_sizes sizes = iface->udqp.sizes;
	struct ipoib_ud_rings *rings;

	/* The rings outlast a close at which the HCA kept them. */
	if (iface->ud.sendq.slots)
		return 0;
	rings = ipoib_ud_rings_alloc(iface, sizes.send, sizes.recv);
	if (!rings)
		return -ENOMEM;
	ipoib_ud_adopt(iface, rings);
	return 0;
}

void ipoib_udqp_close(struct ipoib_iface *iface)
{
	int err = ipoib_udqp_stop(iface);

	if (!ipoib_udqp_free_rings(iface))
		ipoib_warn(iface,
			   "cannot reset the datagram QP (%pe); its buffers stay with the HCA for now",
			   ERR_PTR(err ?: -ETIMEDOUT));
}

/* Only trying tells, and that takes megabytes for a moment. So it is done once, on demand. */
struct ipoib_ring_sizes ipoib_udqp_largest(struct ipoib_iface *iface)
{
	unsigned int most = ipoib_hca_ring_size(&iface->hca, IPOIB_MAX_RING);
	struct ipoib_ring_sizes sizes = { most, most };
	struct ipoib_udqp *udqp = &iface->udqp;

	if (udqp->largest.send)
		return udqp->largest;
	if (ipoib_udhw_fit(iface, &sizes, udqp->hw.capacity))
		return udqp->hw.capacity;
	udqp->largest = sizes;
	return sizes;
}

/* Smaller rings than were asked for are better than no interface. */
static int ipoib_udqp_create(struct ipoib_iface *iface)
{
	struct ipoib_ring_sizes least = { IPOIB_MIN_SEND_RING, IPOIB_MIN_RECV_RING };
	struct ipoib_udqp *udqp = &iface->udqp;
	struct ipoib_ring_sizes *sizes = &udqp->sizes;
	int err;

	sizes->send = ipoib_hca_ring_size(&iface->hca, ipoib_params.send_queue_size);
	sizes->recv = ipoib_hca_ring_size(&iface->hca, ipoib_params.recv_queue_size);
	ipoib_rc_init(iface, sizes->send, sizes->recv);
	err = ipoib_udqp_prepare(iface, &udqp->hw, *sizes);
	if (err == -ENOMEM || err == -EINVAL)
		err = ipoib_udhw_fit(iface, sizes, least) ?:
		      ipoib_udqp_prepare(iface, &udqp->hw, *sizes);
	if (!err && (sizes->send < ipoib_params.send_queue_size ||
		     sizes->recv < ipoib_params.recv_queue_size))
		ipoib_warn(iface,
			   "the HCA does not take rings of %d sends and %d receives; using %u and %u",
			   ipoib_params.send_queue_size, ipoib_params.recv_queue_size, sizes->send,
			   sizes->recv);
	return err;
}

int ipoib_udqp_init(struct ipoib_iface *iface, struct ipoib_task *owner)
{
	struct ipoib_udqp *udqp = &iface->udqp;
	int err;

	udqp->owner = owner;
	ipoib_task_init(&udqp->watch, &iface->scheduler, ipoib_udqp_watch);
	iface->ud.sendq.owner = owner;
	__skb_queue_head_init(&iface->ud.backlog);

	ipoib_cqs_init(iface, owner);
	err = ipoib_udqp_create(iface);
	if (err)
		ipoib_cqs_cleanup(iface);
	else
		ipoib_udhw_install(iface, &udqp->hw);
	return err;
}

void ipoib_udqp_cleanup(struct ipoib_iface *iface)
{
	int err = ipoib_udqp_destroy(iface);

	if (err)
		ipoib_abandon(iface, "the datagram QP", err);
	ipoib_udqp_free_rings(iface);
	ipoib_cqs_cleanup(iface);
}
