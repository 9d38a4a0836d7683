// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "cm/cm.h"
#include "lib/pending.h"
#include "lib/policy.h"
#include "queue/qp.h"

/* The slots that a ring starts with, however little memory there is */
#define IPOIB_FIRST_DEPTH	4U

static DEFINE_SPINLOCK(ipoib_rc_owner_lock);

/* Kicks *@owner from a QP's event handler, unless the QP was abandoned and has lost its owner. */
void ipoib_rc_kick_owner(struct ipoib_task *const *owner)
{
	unsigned long flags;

	spin_lock_irqsave(&ipoib_rc_owner_lock, flags);
	if (*owner)
		ipoib_task_kick(*owner);
	spin_unlock_irqrestore(&ipoib_rc_owner_lock, flags);
}

/*
 * Destroys @qp, or abandons it and clears *@owner. The HCA may still use an abandoned QP's
 * context, and also its rings unless the QP is reset, so the caller must not free those.
 */
int ipoib_rc_destroy_qp(struct ipoib_cm *cm, struct ib_qp *qp, struct ipoib_task **owner)
{
	/* Once the HCA has kept an object, do not retry for a second on each of many QPs. */
	int err = ipoib_qp_destroy(qp, cm->ctx->abandoned ? 0 : HZ);

	if (!err)
		return 0;
	ipoib_abandon(cm->ctx, "a connection's QP", err);
	spin_lock_irq(&ipoib_rc_owner_lock);
	*owner = NULL;
	spin_unlock_irq(&ipoib_rc_owner_lock);
	return err;
}

/**
 * ipoib_rc_has_room() - check whether a connection may send another packet
 * @tx: the connection
 *
 * Context: the transmit lock.
 * Return: false if the connection has failed, or has used its share of the CQ's credits.
 */
bool ipoib_rc_has_room(const struct ipoib_rc_tx *tx)
{
	const struct ipoib_cm *cm = tx->cm;
	unsigned int free = cm->credits - (cm->staged - READ_ONCE(cm->retired));

	ipoib_assert_tx_locked(cm->channel->txq);
	return !ipoib_sendq_failed(&tx->sendq) &&
	       ipoib_sendq_used(&tx->sendq) < ipoib_rc_share(tx->window, cm->credits, free,
							     tx->proven);
}

/**
 * ipoib_rc_send() - stage a packet on a connection
 * @tx: the connection, for which ipoib_rc_has_room() is true
 * @skb: the packet, which is consumed
 *
 * Context: the transmit lock. ipoib_channel_flush() must follow.
 */
void ipoib_rc_send(struct ipoib_rc_tx *tx, struct sk_buff *skb)
{
	struct ipoib_cm *cm = tx->cm;

	ipoib_assert_tx_locked(cm->channel->txq);
	if (unlikely(ipoib_wire_len(skb) > tx->frame_limit)) {
		ipoib_pmtu_drop(cm->pmtu, skb, tx->frame_limit);
		return;
	}
	/* A packet from before the switch to connected mode may still expect checksum offload. */
	if (unlikely(skb->ip_summed == CHECKSUM_PARTIAL && skb_checksum_help(skb))) {
		ipoib_drop(cm->ctx, skb, IPOIB_TX_NO_MEMORY);
		return;
	}
	if (!ipoib_sendq_used(&tx->sendq))
		tx->progress_at = jiffies;
	if (unlikely(!ipoib_sendq_stage(&tx->sendq, skb, INFINIBAND_ALEN)))
		return;

	if (unlikely(!tx->long_sent && ipoib_wire_len(skb) > READ_ONCE(cm->ud->mtu))) {
		tx->long_sent = true;
		tx->long_at = tx->sendq.head - 1;
	}
	WRITE_ONCE(cm->staged, cm->staged + 1);
	tx->traffic.packets++;
	tx->traffic.bytes += ipoib_wire_len(skb);
	/* A silent peer keeps the skb here for seconds, which must not block its socket. */
	ipoib_skb_uncharge(skb);
}

static void ipoib_rc_return_credits(struct ipoib_rc_tx *tx)
{
	struct ipoib_cm *cm = tx->cm;

	WRITE_ONCE(cm->retired, cm->retired + tx->sendq.tail - tx->credited);
	tx->credited = tx->sendq.tail;
}

static void ipoib_rc_sent(struct ipoib_ring *ring)
{
	struct ipoib_rc_tx *tx = container_of(ring, struct ipoib_rc_tx, sendq.ring);
	struct ipoib_cm *cm = tx->cm;

	ipoib_rc_return_credits(tx);
	if (unlikely(ipoib_sendq_failed(&tx->sendq)))
		return;

	ipoib_channel_lock(cm->channel);
	if (unlikely(!tx->proven)) {
		WRITE_ONCE(tx->proven, true);
		ipoib_task_kick(tx->sendq.owner);
	}
	if (tx->long_sent && (s32)(tx->sendq.tail - tx->long_at) > 0)
		WRITE_ONCE(tx->long_proven, true);
	tx->progress_at = jiffies;
	tx->resume(tx->sendq.owner);
	ipoib_channel_unlock(cm->channel);
}

int ipoib_rc_tx_alloc(struct ipoib_cm *cm, struct ipoib_rc_tx *tx)
{
	tx->cm = cm;
	tx->sendq.ring.finish = ipoib_rc_sent;
	tx->progress_at = jiffies;
	INIT_LIST_HEAD(&tx->node);
	tx->window = cm->limits.window;
	return ipoib_sendq_alloc(&tx->sendq, cm->channel, &cm->channel->conn_cq, cm->limits.window);
}

/* Frees the send ring. The QP has been destroyed or reset, so no more completions will come. */
void ipoib_rc_tx_free(struct ipoib_rc_tx *tx)
{
	struct ipoib_cq *cq = tx->sendq.cq;

	/* rdmavt leaves old completions in the CQ. Poll them out before returning their credits. */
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
		ipoib_count(rq->ctx, IPOIB_RX_FAILED);
	if (rx->status != IB_WC_SUCCESS)
		return;
	rx->status = wc->status;
	rx->vendor_err = wc->vendor_err;
	ipoib_task_kick(rx->owner);
}

/* @wc->qp is valid here, because a QP is destroyed only once it is drained or its ring stopped. */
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
	trace_ipoib_receive(rq->ctx->dev, wc->qp->qp_num, true, wc->byte_len);

	skb = ipoib_recvq_packet(rq, ipoib_wc_position(wc), wc->byte_len);
	if (likely(skb))
		ipoib_cq_deliver(rq->cq, skb);
}

/* Allocates the receive ring of the SRQ, or of one connection if there is no SRQ. */
int ipoib_rc_recvq_alloc(struct ipoib_cm *cm, struct ipoib_recvq *rq, unsigned int size)
{
	int err;

	rq->ring.complete = ipoib_rc_receive;
	err = ipoib_recvq_alloc(rq, &cm->channel->recv_cq, size, cm->limits.slot_buffers, false);
	if (!err)
		rq->depth = min(size, IPOIB_FIRST_DEPTH);
	return err;
}
