// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "cm/cm.h"
#include "cm/icrc.h"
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

/* How many more requests the connection may post: none if it has failed, or has used its share */
static unsigned int ipoib_rc_room(const struct ipoib_rc_tx *tx)
{
	const struct ipoib_senders *senders = &tx->channel->senders;
	unsigned int free = senders->credits - (senders->staged - READ_ONCE(senders->retired));
	unsigned int share = ipoib_rc_share(tx->window, senders->credits, free, tx->proven);

	if (unlikely(ipoib_sendq_failed(&tx->sendq)))
		return 0;
	return share - min(share, ipoib_sendq_used(&tx->sendq));
}

static enum ipoib_summer ipoib_rc_summer(const struct ipoib_rc_tx *tx)
{
	return tx->trusts_icrc ? IPOIB_SUM_AT_PEER : IPOIB_SUM_HERE;
}

/* The segments enter the ring together. If even an empty one is too small, they go singly. */
static noinline enum ipoib_rc_fit ipoib_rc_fit_gso(const struct ipoib_rc_tx *tx,
						   const struct sk_buff *skb)
{
	bool empty = !ipoib_sendq_used(&tx->sendq);
	unsigned int room = ipoib_rc_room(tx);

	if (!room)
		return IPOIB_RC_FULL;
	if (!ipoib_can_segment(skb, tx->sendq.max_sge, ipoib_rc_summer(tx)) ||
	    ipoib_gso_headers(skb) >= skb->len || ipoib_gso_headers(skb) > skb_headlen(skb))
		return IPOIB_RC_SPLIT;
	if (ipoib_gso_count(skb) <= room)
		return IPOIB_RC_FITS;
	return empty ? IPOIB_RC_SPLIT : IPOIB_RC_FULL;
}

/**
 * ipoib_rc_fit() - check whether a connection may send a packet
 * @tx: the connection
 * @skb: the packet
 *
 * Context: the transmit lock of the connection's channel.
 * Return: the verdict, which holds until that lock is released.
 */
enum ipoib_rc_fit ipoib_rc_fit(const struct ipoib_rc_tx *tx, const struct sk_buff *skb)
{
	ipoib_assert_tx_locked(tx->channel->base.txq);
	if (skb_is_gso(skb))
		return ipoib_rc_fit_gso(tx, skb);
	return ipoib_rc_room(tx) ? IPOIB_RC_FITS : IPOIB_RC_FULL;
}

/* These two return the bytes that they have staged, or 0 after a drop. */
static unsigned int ipoib_rc_stage_segments(struct ipoib_rc_tx *tx, struct sk_buff *skb)
{
	struct ipoib_segments *segments = ipoib_sendq_segment(&tx->sendq, skb, ipoib_rc_summer(tx));
	unsigned int bytes = 0;

	while (segments && segments->left)
		bytes += ipoib_sendq_stage_segment(&tx->sendq, skb, segments)->bytes;
	return bytes;
}

static unsigned int ipoib_rc_stage_whole(struct ipoib_rc_tx *tx, struct sk_buff *skb)
{
	int err = 0;

	if (tx->trusts_icrc)
		err = ipoib_icrc_mark(skb);
	else if (skb->ip_summed == CHECKSUM_PARTIAL)
		err = skb_checksum_help(skb);
	if (unlikely(err)) {
		ipoib_drop(tx->cm->ctx, skb, IPOIB_TX_NO_MEMORY);
		return 0;
	}
	return ipoib_sendq_stage(&tx->sendq, skb, INFINIBAND_ALEN) ? ipoib_wire_len(skb) : 0;
}

/**
 * ipoib_rc_send() - stage a packet on a connection
 * @tx: the connection
 * @skb: the packet, which fits, and is consumed
 *
 * Context: the transmit lock of the connection's channel. ipoib_channel_flush() must follow.
 */
void ipoib_rc_send(struct ipoib_rc_tx *tx, struct sk_buff *skb)
{
	struct ipoib_senders *senders = &tx->channel->senders;
	unsigned int bytes, frame = ipoib_frame_len(skb);
	u32 first = tx->sendq.head;

	ipoib_assert_tx_locked(tx->channel->base.txq);
	if (unlikely(frame > tx->frame_limit)) {
		ipoib_pmtu_drop(tx->cm->pmtu, skb, tx->frame_limit);
		return;
	}
	if (!ipoib_sendq_used(&tx->sendq))
		tx->progress_at = jiffies;
	bytes = skb_is_gso(skb) ? ipoib_rc_stage_segments(tx, skb) : ipoib_rc_stage_whole(tx, skb);
	if (unlikely(!bytes))
		return;

	if (unlikely(!tx->long_sent && frame > READ_ONCE(tx->cm->ud->mtu))) {
		tx->long_sent = true;
		tx->long_at = first;
	}
	WRITE_ONCE(senders->staged, senders->staged + tx->sendq.head - first);
	tx->traffic.packets += tx->sendq.head - first;
	tx->traffic.bytes += bytes;
	/* A silent peer keeps the skb here for seconds, which must not block its socket. */
	ipoib_skb_uncharge(skb);
}

static void ipoib_rc_return_credits(struct ipoib_rc_tx *tx)
{
	struct ipoib_senders *senders = &tx->channel->senders;

	WRITE_ONCE(senders->retired, senders->retired + tx->sendq.tail - tx->credited);
	tx->credited = tx->sendq.tail;
}

static void ipoib_rc_sent(struct ipoib_ring *ring)
{
	struct ipoib_rc_tx *tx = container_of(ring, struct ipoib_rc_tx, sendq.ring);

	ipoib_rc_return_credits(tx);
	if (unlikely(ipoib_sendq_failed(&tx->sendq)))
		return;

	ipoib_channel_lock(&tx->channel->base);
	if (unlikely(!tx->proven)) {
		WRITE_ONCE(tx->proven, true);
		ipoib_task_kick(tx->sendq.owner);
	}
	if (tx->long_sent && (s32)(tx->sendq.tail - tx->long_at) > 0)
		WRITE_ONCE(tx->long_proven, true);
	tx->progress_at = jiffies;
	tx->resume(tx->sendq.owner);
	ipoib_channel_unlock(&tx->channel->base);
}

int ipoib_rc_tx_alloc(struct ipoib_conn_channel *channel, struct ipoib_rc_tx *tx)
{
	tx->cm = channel->cm;
	tx->channel = channel;
	tx->sendq.ring.finish = ipoib_rc_sent;
	tx->progress_at = jiffies;
	INIT_LIST_HEAD(&tx->node);
	tx->window = tx->cm->limits.window;
	return ipoib_sendq_alloc(&tx->sendq, &channel->base, &channel->base.send_cq, tx->window);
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
	if (unlikely(!skb))
		return;
	if (rx->trusts_icrc && unlikely(!ipoib_icrc_accept(skb)))
		ipoib_drop(rq->ctx, skb, IPOIB_RX_MALFORMED);
	else if (likely(rx->source.in_order))
		ipoib_cq_deliver(rq->cq, skb);
	else
		ipoib_relay_connected(rx->sources, &rx->source, skb);
}

/* Allocates the receive ring of the SRQ, or of one connection if there is no SRQ. */
int ipoib_rc_recvq_alloc(struct ipoib_conn_channel *channel, struct ipoib_recvq *rq,
			 unsigned int size)
{
	unsigned int buffers = channel->cm->limits.slot_buffers;
	int err;

	rq->ring.complete = ipoib_rc_receive;
	err = ipoib_recvq_alloc(rq, &channel->base.recv_cq, size, buffers, false);
	if (!err)
		rq->depth = min(size, IPOIB_FIRST_DEPTH);
	return err;
}
