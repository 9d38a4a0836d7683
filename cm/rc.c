// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "ipoib.h"

/* Without an SRQ each connection pins up to this many 64 KiB slots. */
#define IPOIB_PRIVATE_DEPTH	16U
/* The slots that a ring starts with, however little memory there is */
#define IPOIB_FIRST_DEPTH	4U
#define IPOIB_MAX_WINDOW	256U

static DEFINE_SPINLOCK(ipoib_rc_alert_lock);

/*
 * Sizes everything from the HCA's limits and the datagram rings' first sizes.
 * The SRQ and the credits are one short of a power of two; see ipoib_udhw_create().
 */
void ipoib_rc_init(struct ipoib_iface *iface, unsigned int send_size, unsigned int recv_size)
{
	const struct ib_device *device = iface->hca.device;
	const struct ib_device_attr *attrs = &device->attrs;
	struct ipoib_rc *rc = &iface->rc;
	unsigned int sges;

	INIT_LIST_HEAD(&rc->txs);
	rc->srq = device->ops.create_srq && attrs->max_srq > 0 && attrs->max_srq_wr > 1 &&
		  attrs->max_srq_sge > 0;
	sges = rc->srq ? attrs->max_srq_sge : attrs->max_recv_sge;
	rc->slot_buffers = ipoib_slot_pages(IPOIB_MAX_FRAME, PAGE_SIZE, sges);
	rc->recv_size = min_t(unsigned int, rc->slot_buffers * PAGE_SIZE, IPOIB_MAX_FRAME);

	if (rc->srq) {
		rc->recv_depth = min_t(unsigned int, max(recv_size - 1, 2U), attrs->max_srq_wr - 1);
		rc->max_inbound = ipoib_params.max_peers;
	} else {
		unsigned int room = attrs->max_cqe -
				    ipoib_hca_ring_size(&iface->hca, IPOIB_MAX_RING);

		rc->recv_depth = min(recv_size, IPOIB_PRIVATE_DEPTH);
		rc->max_inbound = min_t(unsigned int, ipoib_params.max_nonsrq_conn_qp,
					room / rc->recv_depth);
	}
	if (!rdma_cap_ib_cm(device, iface->hca.port))
		rc->max_inbound = 0;

	rc->window = min(send_size / 2, IPOIB_MAX_WINDOW);
	rc->max_credits = IPOIB_CQ_RINGS * send_size - 1;
}

/* The receive CQ's entries that connections can fill */
unsigned int ipoib_rc_recv_entries(const struct ipoib_rc *rc)
{
	return rc->srq ? rc->recv_depth : rc->recv_depth * rc->max_inbound;
}

unsigned int ipoib_rc_max_mtu(const struct ipoib_rc *rc)
{
	return ipoib_slot_mtu(rc->slot_buffers, PAGE_SIZE, IPOIB_MAX_MTU);
}

/* The log hears only of the first, for each connection may meet the same refusal. */
void ipoib_rc_report_size(struct ipoib_iface *iface, const char *what, unsigned int asked,
			  unsigned int got)
{
	if (got < asked)
		ipoib_report_fault(iface, &iface->rc.size_fault,
			       "the HCA does not take %u entries for %s; using %u", asked, what,
			       got);
}

/* For a QP's event handler, which outlives its *@owner if the QP is abandoned */
void ipoib_rc_alert(struct ipoib_task *const *owner)
{
	unsigned long flags;

	spin_lock_irqsave(&ipoib_rc_alert_lock, flags);
	if (*owner)
		ipoib_task_kick(*owner);
	spin_unlock_irqrestore(&ipoib_rc_alert_lock, flags);
}

/* After a failure the HCA may still use the QP's context, and its rings unless it is reset. */
int ipoib_rc_destroy_qp(struct ipoib_iface *iface, struct ib_qp *qp, struct ipoib_task **owner)
{
	/* Patience that was in vain once is not spent again on each of thousands. */
	int err = ipoib_qp_destroy(qp, iface->abandoned ? 0 : HZ);

	if (!err)
		return 0;
	ipoib_abandon(iface, "a connection's QP", err);
	spin_lock_irq(&ipoib_rc_alert_lock);
	*owner = NULL;
	spin_unlock_irq(&ipoib_rc_alert_lock);
	return err;
}

bool ipoib_rc_has_room(const struct ipoib_rc_tx *tx)
{
	const struct ipoib_rc *rc = &tx->sendq.iface->rc;
	unsigned int free = rc->credits - (rc->staged - READ_ONCE(rc->retired));

	return !ipoib_sendq_failed(&tx->sendq) &&
	       ipoib_sendq_used(&tx->sendq) < ipoib_rc_share(tx->window, rc->credits, free,
							     tx->proven);
}

/* Consumes @skb. There must be room, and ipoib_send_flush() must follow. */
void ipoib_rc_send(struct ipoib_rc_tx *tx, struct sk_buff *skb)
{
	struct ipoib_iface *iface = tx->sendq.iface;

	if (unlikely(ipoib_wire_len(skb) > tx->frame_limit)) {
		ipoib_pmtu_drop(iface, skb, tx->frame_limit);
		return;
	}
	/* From before the change to connected mode, which has no checksum offload */
	if (unlikely(skb->ip_summed == CHECKSUM_PARTIAL && skb_checksum_help(skb))) {
		ipoib_drop(iface, skb, IPOIB_TX_NO_MEMORY);
		return;
	}
	if (!ipoib_sendq_used(&tx->sendq))
		tx->progress_at = jiffies;
	if (unlikely(!ipoib_sendq_stage(&tx->sendq, skb, INFINIBAND_ALEN)))
		return;

	if (unlikely(!tx->long_sent && ipoib_wire_len(skb) > iface->ud.mtu)) {
		tx->long_sent = true;
		tx->long_at = tx->sendq.head - 1;
	}
	WRITE_ONCE(iface->rc.staged, iface->rc.staged + 1);
	tx->traffic.packets++;
	tx->traffic.bytes += ipoib_wire_len(skb);
	/* If the peer falls silent, it stays in the ring for seconds. */
	ipoib_skb_unpin(skb);
}

static void ipoib_rc_return_credits(struct ipoib_rc_tx *tx)
{
	struct ipoib_rc *rc = &tx->sendq.iface->rc;

	WRITE_ONCE(rc->retired, rc->retired + tx->sendq.tail - tx->credited);
	tx->credited = tx->sendq.tail;
}

static void ipoib_rc_sent(struct ipoib_ring *ring)
{
	struct ipoib_rc_tx *tx = container_of(ring, struct ipoib_rc_tx, sendq.ring);
	struct ipoib_iface *iface = tx->sendq.iface;

	ipoib_rc_return_credits(tx);
	if (unlikely(ipoib_sendq_failed(&tx->sendq)))
		return;

	ipoib_tx_lock(iface);
	if (unlikely(!tx->proven)) {
		tx->proven = true;
		ipoib_task_kick(tx->sendq.owner);
	}
	if (tx->long_sent && (s32)(tx->sendq.tail - tx->long_at) > 0)
		tx->long_proven = true;
	tx->progress_at = jiffies;
	tx->resume(tx->sendq.owner);
	ipoib_tx_unlock(iface);
}

/* Ends the CQ of outgoing connections, unless there are any. */
void ipoib_rc_cq_release(struct ipoib_iface *iface)
{
	if (!iface->rc.senders)
		ipoib_cq_destroy(&iface->conn_cq, iface->conn_cq.cq);
}

/* Now and then: makes up for a lost interrupt, or ends a CQ that has lingered. */
void ipoib_rc_cq_watch(struct ipoib_iface *iface)
{
	if (iface->rc.senders) {
		ipoib_cq_poll_now(&iface->conn_cq);
		ipoib_cq_poll_soon(&iface->conn_cq);
	} else if (ipoib_is_due(iface->rc.cq_kept_until)) {
		ipoib_rc_cq_release(iface);
	}
}

static int ipoib_rc_cq_create(struct ipoib_iface *iface)
{
	struct ipoib_rc *rc = &iface->rc;
	struct ib_cq *made;
	int err;

	rc->credits = rc->max_credits;
	do {
		err = ipoib_cq_create(&iface->conn_cq, rc->credits, &made);
	} while (ipoib_try_smaller(err, &rc->credits, IPOIB_LEAST_CREDITS));
	if (err)
		return err;
	ipoib_cq_install(&iface->conn_cq, made);
	ipoib_rc_report_size(iface, "the connections' completion queue", rc->max_credits,
			     rc->credits);
	return 0;
}

int ipoib_rc_cq_get(struct ipoib_iface *iface)
{
	struct ipoib_cq *cq = &iface->conn_cq;
	int err;

	if (ipoib_cq_failed(cq)) {
		if (iface->rc.senders)
			return -EIO;
		ipoib_rc_cq_release(iface);
	}
	err = cq->cq ? 0 : ipoib_rc_cq_create(iface);
	if (err)
		return err;
	if (!iface->rc.senders++)
		ipoib_cq_poll_soon(cq);
	return 0;
}

void ipoib_rc_cq_put(struct ipoib_iface *iface)
{
	struct ipoib_rc *rc = &iface->rc;

	if (--rc->senders)
		return;
	rc->cq_kept_until = get_jiffies_64() + IPOIB_RC_LINGER;
	/* An abandoned QP that could not be reset has not returned its credits. */
	spin_lock_bh(&iface->conn_cq.lock);
	WRITE_ONCE(rc->retired, READ_ONCE(rc->staged));
	spin_unlock_bh(&iface->conn_cq.lock);
}

/* Every outgoing connection is about to be closed. This only makes that quicker. */
void ipoib_rc_halt_senders(struct ipoib_iface *iface)
{
	struct ipoib_rc_tx *tx;

	if (!iface->hca.slow_resets || iface->rc.senders < IPOIB_RC_PARALLEL_RESETS)
		return;
	list_for_each_entry(tx, &iface->rc.txs, node) {
		ipoib_tx_lock(iface);
		WRITE_ONCE(tx->sendq.post_error, -ENETDOWN);
		ipoib_tx_unlock(iface);
		ipoib_qp_begin_reset(tx->sendq.qp);
	}
	ipoib_qp_await_resets();
}

int ipoib_rc_tx_alloc(struct ipoib_iface *iface, struct ipoib_rc_tx *tx)
{
	tx->sendq.ring.finish = ipoib_rc_sent;
	tx->progress_at = jiffies;
	INIT_LIST_HEAD(&tx->node);
	tx->window = iface->rc.window;
	return ipoib_sendq_alloc(&tx->sendq, &iface->conn_cq, iface->rc.window);
}

/* Its QP has been destroyed or reset, so the completions that were due will never be seen. */
void ipoib_rc_tx_free(struct ipoib_rc_tx *tx)
{
	struct ipoib_cq *cq = tx->sendq.cq;

	/* rdmavt leaves them in the CQ, where they take the room that the credits stand for. */
	if (ipoib_sendq_used(&tx->sendq))
		ipoib_cq_poll_now(cq);
	ipoib_sendq_reclaim(&tx->sendq);
	spin_lock_bh(&cq->lock);
	ipoib_rc_return_credits(tx);
	spin_unlock_bh(&cq->lock);
	ipoib_sendq_free(&tx->sendq);
}

static void ipoib_rc_receive_failed(struct ipoib_recvq *rq, struct ipoib_rc_rx *rx,
				    const struct ib_wc *wc)
{
	/* One QP's failure does not stop an SRQ. */
	if (!rq->srq)
		rq->flushed = true;
	if (wc->status != IB_WC_WR_FLUSH_ERR)
		ipoib_count(rq->iface, IPOIB_RX_FAILED);
	if (rx->status != IB_WC_SUCCESS)
		return;
	rx->status = wc->status;
	rx->vendor_err = wc->vendor_err;
	ipoib_task_kick(rx->owner);
}

/* @wc->qp is alive: one is destroyed only once it is drained or its ring stopped. */
static void ipoib_rc_receive(struct ipoib_ring *ring, const struct ib_wc *wc)
{
	struct ipoib_recvq *rq = container_of(ring, struct ipoib_recvq, ring);
	struct ipoib_rc_rx *rx = wc->qp->qp_context;
	struct sk_buff *skb;

	if (!ipoib_recvq_claim(rq, ipoib_wc_position(wc)))
		return;
	if (unlikely(wc->status != IB_WC_SUCCESS)) {
		ipoib_rc_receive_failed(rq, rx, wc);
		return;
	}
	if (unlikely(!rx->traffic.packets++))
		ipoib_task_kick(rx->owner);
	rx->traffic.bytes += wc->byte_len;
	rx->heard_at = jiffies;
	trace_ipoib_receive(rq->iface->dev, wc->qp, wc->byte_len);

	skb = ipoib_recvq_packet(rq, ipoib_wc_position(wc), wc->byte_len);
	if (likely(skb))
		ipoib_recvq_deliver(rq, skb);
}

/* A ring for the SRQ, or for one connection if there is none */
int ipoib_rc_recvq_alloc(struct ipoib_iface *iface, struct ipoib_recvq *rq, unsigned int size)
{
	int err;

	rq->ring.complete = ipoib_rc_receive;
	err = ipoib_recvq_alloc(rq, iface, size, iface->rc.slot_buffers, false);
	if (!err)
		rq->depth = min(size, IPOIB_FIRST_DEPTH);
	return err;
}
