// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Sending datagrams on plain verbs. */
#include "lib/pmtu.h"
#include "ud/qp.h"

/* A packet's destination and the slots that it needs. In the backlog this is kept in skb->cb. */
struct ipoib_udqp_cb {
	const struct ipoib_ah *ah;
	u32 qpn;
	unsigned int slots;
};

static struct ipoib_udqp_cb *ipoib_udqp_cb(struct sk_buff *skb)
{
	BUILD_BUG_ON(sizeof(struct ipoib_udqp_cb) > sizeof(skb->cb));
	return (struct ipoib_udqp_cb *)skb->cb;
}

/* The HCA takes the headers from the request and repeats them in each segment. */
static void ipoib_udqp_request_lso(struct ipoib_send_slot *slot, unsigned int headers)
{
	struct sk_buff *skb = slot->skb;

	slot->ud.wr.opcode = IB_WR_LSO;
	slot->ud.header = skb->data + INFINIBAND_ALEN;
	slot->ud.hlen = headers - INFINIBAND_ALEN;
	slot->ud.mss = skb_shinfo(skb)->gso_size;
	slot->packets = ipoib_gso_count(skb);
	slot->bytes += (slot->packets - 1) * slot->ud.hlen;
}

static bool ipoib_udqp_must_segment(const struct ipoib_udqp *udqp, const struct sk_buff *skb)
{
	return skb_is_gso(skb) && !ipoib_hca_segments(&udqp->ud.ctx->hca, skb);
}

static enum ipoib_summer ipoib_udqp_summer(const struct ipoib_ud *ud, const struct sk_buff *skb)
{
	return ipoib_hca_sums(&ud->ctx->hca, skb) ? IPOIB_SUM_IN_HCA : IPOIB_SUM_HERE;
}

static void ipoib_udqp_address(struct ipoib_udqp *udqp, struct ipoib_send_slot *slot,
			       const struct ipoib_udqp_cb *to, bool sum)
{
	slot->ud.ah = to->ah->ah;
	slot->ud.remote_qpn = to->qpn;
	slot->ud.remote_qkey = udqp->qkey;
	if (sum)
		slot->ud.wr.send_flags |= IB_SEND_IP_CSUM;
}

static void ipoib_udqp_stage_segments(struct ipoib_udqp *udqp, struct sk_buff *skb,
				      const struct ipoib_udqp_cb *to)
{
	enum ipoib_summer summer = ipoib_udqp_summer(&udqp->ud, skb);
	struct ipoib_segments *segments;
	struct ipoib_send_slot *slot;
	unsigned int bytes = 0;

	segments = ipoib_sendq_segment(&udqp->sendq, skb, summer);
	if (unlikely(!segments))
		return;
	do {
		slot = ipoib_sendq_stage_segment(&udqp->sendq, skb, segments);
		ipoib_udqp_address(udqp, slot, to, summer == IPOIB_SUM_IN_HCA);
		bytes += slot->bytes;
	} while (segments->left);
	netdev_tx_sent_queue(udqp->channel->txq, bytes);
}

static void ipoib_udqp_stage_whole(struct ipoib_udqp *udqp, struct sk_buff *skb,
				   const struct ipoib_udqp_cb *to, unsigned int skip)
{
	struct ipoib_send_slot *slot;

	/* GSO needs checksum offload, so the driver offers it even where the HCA has none. */
	if (skb->ip_summed == CHECKSUM_PARTIAL && !ipoib_hca_sums(&udqp->ud.ctx->hca, skb) &&
	    unlikely(skb_checksum_help(skb))) {
		ipoib_drop(udqp->ud.ctx, skb, IPOIB_TX_NO_MEMORY);
		return;
	}
	slot = ipoib_sendq_stage(&udqp->sendq, skb, skip);
	if (unlikely(!slot))
		return;
	ipoib_udqp_address(udqp, slot, to, skb->ip_summed == CHECKSUM_PARTIAL);
	if (skb_is_gso(skb))
		ipoib_udqp_request_lso(slot, skip);
	netdev_tx_sent_queue(udqp->channel->txq, slot->bytes);
}

static void ipoib_udqp_stage(struct ipoib_udqp *udqp, struct sk_buff *skb,
			     const struct ipoib_udqp_cb *to)
{
	unsigned int skip = skb_is_gso(skb) ? ipoib_gso_headers(skb) : INFINIBAND_ALEN;

	if (unlikely(skip >= skb->len || !pskb_may_pull(skb, skip)))
		ipoib_drop(udqp->ud.ctx, skb, IPOIB_TX_MALFORMED);
	else if (unlikely(ipoib_frame_len(skb) > udqp->ud.mtu))
		ipoib_pmtu_drop(udqp->pmtu, skb, udqp->ud.mtu);
	else if (ipoib_udqp_must_segment(udqp, skb))
		ipoib_udqp_stage_segments(udqp, skb, to);
	else
		ipoib_udqp_stage_whole(udqp, skb, to, skip);
}

/* One slot stays empty; see ipoib_udqp_hw_create(). */
static inline bool ipoib_udqp_has_room(struct ipoib_udqp *udqp, unsigned int slots)
{
	return !ipoib_sendq_failed(&udqp->sendq) &&
	       ipoib_sendq_used(&udqp->sendq) + slots < udqp->sendq.size;
}

/*
 * A completion retires all earlier slots. So on an HCA that completes different SLs out of
 * order, the ring holds one SL at a time, and a packet for another waits until it is empty.
 */
static bool ipoib_udqp_change_sl(struct ipoib_udqp *udqp, u8 sl)
{
	if (sl != udqp->sl && ipoib_sendq_used(&udqp->sendq))
		return false;
	udqp->sl = sl;
	return true;
}

static inline bool ipoib_udqp_admit(struct ipoib_udqp *udqp, const struct ipoib_udqp_cb *to)
{
	return udqp->sending && ipoib_udqp_has_room(udqp, to->slots) &&
	       (likely(!udqp->ud.ctx->hca.reorders) || ipoib_udqp_change_sl(udqp, to->ah->attr.sl));
}

static struct sk_buff *ipoib_udqp_backlog_take(struct ipoib_udqp *udqp)
{
	struct sk_buff *skb = __skb_dequeue(&udqp->backlog);

	if (skb)
		udqp->backlog_slots -= ipoib_udqp_cb(skb)->slots;
	return skb;
}

/* Sends the backlog, then wakes the queue if a quarter of the ring is free. */
static void ipoib_udqp_send_backlog(struct ipoib_udqp *udqp)
{
	struct sk_buff *skb;

	while ((skb = skb_peek(&udqp->backlog)) && ipoib_udqp_admit(udqp, ipoib_udqp_cb(skb))) {
		struct ipoib_udqp_cb to = *ipoib_udqp_cb(skb);

		ipoib_udqp_stage(udqp, ipoib_udqp_backlog_take(udqp), &to);
	}
	ipoib_channel_flush(udqp->channel);

	if (!skb && udqp->sending && ipoib_udqp_has_room(udqp, max(udqp->sendq.size / 4, 1U)))
		netif_tx_wake_queue(udqp->channel->txq);
}

static void ipoib_udqp_defer(struct ipoib_udqp *udqp, struct sk_buff *skb,
			     const struct ipoib_udqp_cb *to)
{
	*ipoib_udqp_cb(skb) = *to;
	skb_dst_force(skb);
	__skb_queue_tail(&udqp->backlog, skb);
	udqp->backlog_slots += to->slots;
	netif_tx_stop_queue(udqp->channel->txq);
	/* Pairs with ipoib_udqp_sent(): it sees the stop, or this sees the room that it made. */
	smp_mb__after_atomic();
	ipoib_udqp_send_backlog(udqp);
}

/*
 * Consumes @skb; ipoib_udqp_flush() must follow under the same transmit lock.
 *
 * The queue cannot stay stopped. If this packet fills the ring, it has yet to
 * be posted, so its completion will see the stop. If it has to wait, that is
 * for completions, or for a repair of the QP, which ends in ipoib_udqp_resume().
 */
void ipoib_udqp_send(struct ipoib_ud *ud, struct sk_buff *skb, const struct ipoib_ah *ah, u32 qpn)
{
	struct ipoib_udqp *udqp = ipoib_udqp_of(ud);
	struct ipoib_udqp_cb to = { ah, qpn, 1 };

	ipoib_assert_tx_locked(udqp->channel->txq);
	/* The stack may have checked it against the accelerated path, before a change. */
	if (unlikely(ud->accel) && skb_is_gso(skb) && !ipoib_udqp_can_segment(ud, skb)) {
		ipoib_drop(ud->ctx, skb, IPOIB_TX_MALFORMED);
		return;
	}
	if (ipoib_udqp_must_segment(udqp, skb)) {
		/* A packet merged by another NIC's LRO has no GSO type, so the stack lets it by. */
		if (unlikely(!(skb_shinfo(skb)->gso_type & IPOIB_GSO_TYPES))) {
			ipoib_drop(udqp->ud.ctx, skb, IPOIB_TX_MALFORMED);
			return;
		}
		to.slots = ipoib_gso_count(skb);
	}
	if (unlikely(!skb_queue_empty(&udqp->backlog) || !ipoib_udqp_admit(udqp, &to))) {
		ipoib_udqp_defer(udqp, skb, &to);
		return;
	}
	ipoib_udqp_stage(udqp, skb, &to);
	if (unlikely(ipoib_sendq_used(&udqp->sendq) == udqp->sendq.size - 1))
		netif_tx_stop_queue(udqp->channel->txq);
}

void ipoib_udqp_flush(struct ipoib_ud *ud)
{
	ipoib_channel_flush(ipoib_udqp_of(ud)->channel);
}

bool ipoib_udqp_congested(struct ipoib_ud *ud)
{
	ipoib_assert_tx_locked(ud->txq);
	return !skb_queue_empty(&ipoib_udqp_of(ud)->backlog);
}

/* The stack segments what neither HCA nor driver can, which is cheaper than linearizing 64 KiB. */
bool ipoib_udqp_can_segment(struct ipoib_ud *ud, const struct sk_buff *skb)
{
	unsigned int max_sge = READ_ONCE(ipoib_udqp_of(ud)->sendq.max_sge);
	unsigned int headers;

	/* ipoib_udqp_send() drops such a packet, and counts it. */
	if (!(skb_shinfo(skb)->gso_type & IPOIB_GSO_TYPES))
		return true;
	if (!ipoib_hca_segments(&ud->ctx->hca, skb))
		return ipoib_can_segment(skb, max_sge, ipoib_udqp_summer(ud, skb));
	headers = ipoib_gso_headers(skb);
	return headers - INFINIBAND_ALEN <= IPOIB_LSO_HEADERS &&
	       ipoib_gather_count(skb, headers) <= max_sge;
}

static void ipoib_udqp_report_bytes(struct ipoib_udqp *udqp)
{
	netdev_tx_completed_queue(udqp->channel->txq, 0, udqp->sendq.retired_bytes);
	udqp->sendq.retired_bytes = 0;
}

/* Ends a poll of the send CQ, under its lock: updates BQL, and restarts a stopped queue. */
void ipoib_udqp_sent(struct ipoib_ring *ring)
{
	struct ipoib_udqp *udqp = container_of(ring, typeof(*udqp), sendq.ring);

	ipoib_udqp_report_bytes(udqp);
	/* Pairs with ipoib_udqp_defer(). */
	smp_mb();
	if (unlikely(netif_tx_queue_stopped(udqp->channel->txq))) {
		ipoib_ud_lock(&udqp->ud);
		ipoib_udqp_send_backlog(udqp);
		ipoib_ud_unlock(&udqp->ud);
	}
}

/* Keeps packets out of the ring. They wait, in the backlog and the qdisc. */
void ipoib_udqp_pause(struct ipoib_udqp *udqp)
{
	ipoib_ud_lock(&udqp->ud);
	udqp->sending = false;
	ipoib_ud_unlock(&udqp->ud);
}

void ipoib_udqp_resume(struct ipoib_udqp *udqp)
{
	ipoib_ud_lock(&udqp->ud);
	udqp->sending = true;
	ipoib_udqp_send_backlog(udqp);
	ipoib_ud_unlock(&udqp->ud);
}

/* Empties the paused send ring of a QP that has been reset or destroyed. */
void ipoib_udqp_reclaim(struct ipoib_udqp *udqp)
{
	ipoib_sendq_reclaim(&udqp->sendq);
	local_bh_disable();
	ipoib_udqp_report_bytes(udqp);
	local_bh_enable();
}

void ipoib_udqp_purge(struct ipoib_udqp *udqp)
{
	struct sk_buff *skb;

	ipoib_ud_lock(&udqp->ud);
	while ((skb = ipoib_udqp_backlog_take(udqp)))
		ipoib_drop(udqp->ud.ctx, skb, IPOIB_TX_NO_CARRIER);
	ipoib_ud_unlock(&udqp->ud);
}

u32 ipoib_udqp_mark(struct ipoib_ud *ud)
{
	struct ipoib_udqp *udqp = ipoib_udqp_of(ud);
	u32 mark;

	ipoib_ud_lock(ud);
	mark = udqp->sendq.head + udqp->backlog_slots;
	ipoib_ud_unlock(ud);
	return mark;
}

bool ipoib_udqp_passed(struct ipoib_ud *ud, u32 mark)
{
	u32 tail = READ_ONCE(ipoib_udqp_of(ud)->sendq.tail);

	/* Packets dropped from the backlog leave a mark that may never be reached. */
	return (s32)(tail - mark) >= 0 || tail == ipoib_udqp_mark(ud);
}
