// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "ipoib.h"

/* Where a packet is going and what it takes of the ring; in the backlog, its control block */
struct ipoib_ud_cb {
	struct ib_ah *ah;
	u32 qpn;
	unsigned int slots;
};

static struct ipoib_ud_cb *ipoib_ud_cb(struct sk_buff *skb)
{
	BUILD_BUG_ON(sizeof(struct ipoib_ud_cb) > sizeof(skb->cb));
	return (struct ipoib_ud_cb *)skb->cb;
}

/* The length of the longest frame that @skb becomes */
static unsigned int ipoib_ud_frame_len(const struct sk_buff *skb)
{
	if (!skb_is_gso(skb))
		return ipoib_wire_len(skb);
	return ipoib_gso_headers(skb) - INFINIBAND_ALEN + skb_shinfo(skb)->gso_size;
}

/* The HCA takes the headers from the request and repeats them in each segment. */
static void ipoib_ud_request_lso(struct ipoib_send_slot *slot, unsigned int headers)
{
	struct sk_buff *skb = slot->skb;

	slot->ud.wr.opcode = IB_WR_LSO;
	slot->ud.header = skb->data + INFINIBAND_ALEN;
	slot->ud.hlen = headers - INFINIBAND_ALEN;
	slot->ud.mss = skb_shinfo(skb)->gso_size;
	slot->packets = ipoib_gso_count(skb);
	slot->bytes += (slot->packets - 1) * slot->ud.hlen;
}

static bool ipoib_ud_must_segment(const struct ipoib_iface *iface, const struct sk_buff *skb)
{
	return skb_is_gso(skb) && !ipoib_hca_segments(&iface->hca, skb);
}

static void ipoib_ud_address(struct ipoib_ud *ud, struct ipoib_send_slot *slot,
			     const struct ipoib_ud_cb *to, bool sum)
{
	slot->ud.ah = to->ah;
	slot->ud.remote_qpn = to->qpn;
	slot->ud.remote_qkey = ud->qkey;
	if (sum)
		slot->ud.wr.send_flags |= IB_SEND_IP_CSUM;
}

static void ipoib_ud_stage_segments(struct ipoib_iface *iface, struct sk_buff *skb,
				    const struct ipoib_ud_cb *to)
{
	bool sum = ipoib_hca_sums(&iface->hca, skb);
	struct ipoib_ud *ud = &iface->ud;
	struct ipoib_segments *segments;
	struct ipoib_send_slot *slot;
	unsigned int bytes = 0;

	segments = ipoib_sendq_segment(&ud->sendq, skb);
	if (unlikely(!segments))
		return;
	do {
		slot = ipoib_sendq_stage_segment(&ud->sendq, skb, segments);
		ipoib_ud_address(ud, slot, to, sum);
		bytes += slot->bytes;
	} while (segments->left);
	netdev_tx_sent_queue(iface->txq, bytes);
}

static void ipoib_ud_stage_whole(struct ipoib_iface *iface, struct sk_buff *skb,
				 const struct ipoib_ud_cb *to, unsigned int skip)
{
	struct ipoib_send_slot *slot;

	/* Segmentation can only be offered together with checksums, so we offer these too. */
	if (skb->ip_summed == CHECKSUM_PARTIAL && !ipoib_hca_sums(&iface->hca, skb) &&
	    unlikely(skb_checksum_help(skb))) {
		ipoib_drop(iface, skb, IPOIB_TX_NO_MEMORY);
		return;
	}
	slot = ipoib_sendq_stage(&iface->ud.sendq, skb, skip);
	if (unlikely(!slot))
		return;
	ipoib_ud_address(&iface->ud, slot, to, skb->ip_summed == CHECKSUM_PARTIAL);
	if (skb_is_gso(skb))
		ipoib_ud_request_lso(slot, skip);
	netdev_tx_sent_queue(iface->txq, slot->bytes);
}

static void ipoib_ud_stage(struct ipoib_iface *iface, struct sk_buff *skb,
			   const struct ipoib_ud_cb *to)
{
	unsigned int skip = skb_is_gso(skb) ? ipoib_gso_headers(skb) : INFINIBAND_ALEN;

	if (unlikely(skip >= skb->len || !pskb_may_pull(skb, skip)))
		ipoib_drop(iface, skb, IPOIB_TX_MALFORMED);
	else if (unlikely(ipoib_ud_frame_len(skb) > iface->ud.mtu))
		ipoib_pmtu_drop(iface, skb, iface->ud.mtu);
	else if (ipoib_ud_must_segment(iface, skb))
		ipoib_ud_stage_segments(iface, skb, to);
	else
		ipoib_ud_stage_whole(iface, skb, to, skip);
}

/* One slot stays empty; see ipoib_udhw_create(). */
static inline bool ipoib_ud_has_room(struct ipoib_ud *ud, unsigned int slots)
{
	return !ipoib_sendq_failed(&ud->sendq) &&
	       ipoib_sendq_used(&ud->sendq) + slots < ud->sendq.size;
}

/*
 * A completion retires all before it. So where SLs can overtake each other, the
 * ring holds packets of one at a time, and the next waits until it is empty.
 */
static bool ipoib_ud_change_sl(struct ipoib_ud *ud, struct ib_ah *ah)
{
	struct rdma_ah_attr attr = {};
	u8 sl = rdma_query_ah(ah, &attr) ? U8_MAX : rdma_ah_get_sl(&attr);

	if (sl != ud->sl && ipoib_sendq_used(&ud->sendq))
		return false;
	ud->sl = sl;
	return true;
}

static bool ipoib_ud_admit(struct ipoib_ud *ud, const struct ipoib_ud_cb *to)
{
	return ud->running && ipoib_ud_has_room(ud, to->slots) &&
	       (ud->direct || ipoib_ud_change_sl(ud, to->ah));
}

static struct sk_buff *ipoib_ud_backlog_take(struct ipoib_ud *ud)
{
	struct sk_buff *skb = __skb_dequeue(&ud->backlog);

	if (skb)
		ud->backlog_slots -= ipoib_ud_cb(skb)->slots;
	return skb;
}

/* Sends the backlog, then wakes the queue if there is room for a good chain. */
static void ipoib_ud_catch_up(struct ipoib_iface *iface)
{
	struct ipoib_ud *ud = &iface->ud;
	struct sk_buff *skb;

	while ((skb = skb_peek(&ud->backlog)) && ipoib_ud_admit(ud, ipoib_ud_cb(skb))) {
		struct ipoib_ud_cb to = *ipoib_ud_cb(skb);

		ipoib_ud_stage(iface, ipoib_ud_backlog_take(ud), &to);
	}
	ipoib_send_flush(iface);

	if (!skb && ud->running && ipoib_ud_has_room(ud, max(ud->sendq.size / 4, 1U)))
		netif_tx_wake_queue(iface->txq);
}

static void ipoib_ud_defer(struct ipoib_iface *iface, struct sk_buff *skb,
			   const struct ipoib_ud_cb *to)
{
	struct ipoib_ud *ud = &iface->ud;

	*ipoib_ud_cb(skb) = *to;
	skb_dst_force(skb);
	__skb_queue_tail(&ud->backlog, skb);
	ud->backlog_slots += to->slots;
	netif_tx_stop_queue(iface->txq);
	/* Pairs with ipoib_ud_sent(): it sees the stop, or this sees the room that it made. */
	smp_mb__after_atomic();
	ipoib_ud_catch_up(iface);
}

/*
 * Consumes @skb; ipoib_send_flush() must follow under the same transmit lock.
 *
 * The queue cannot stay stopped. If this packet fills the ring, it has yet to
 * be posted, so its completion will see the stop. If it has to wait, that is
 * for completions, or for a repair of the QP, which ends in ipoib_ud_resume().
 */
void ipoib_ud_send(struct ipoib_iface *iface, struct sk_buff *skb,
		   struct ib_ah *ah, u32 qpn)
{
	struct ipoib_ud_cb to = { ah, qpn, 1 };
	struct ipoib_ud *ud = &iface->ud;

	if (ipoib_ud_must_segment(iface, skb)) {
		/* What another NIC's LRO has merged has no type, and so passes every check. */
		if (unlikely(!(skb_shinfo(skb)->gso_type & IPOIB_GSO_TYPES))) {
			ipoib_drop(iface, skb, IPOIB_TX_MALFORMED);
			return;
		}
		to.slots = ipoib_gso_count(skb);
	}
	if (unlikely(!skb_queue_empty(&ud->backlog) || !ud->direct ||
		     !ipoib_ud_has_room(ud, to.slots))) {
		ipoib_ud_defer(iface, skb, &to);
		return;
	}
	ipoib_ud_stage(iface, skb, &to);
	if (unlikely(ipoib_sendq_used(&ud->sendq) == ud->sendq.size - 1))
		netif_tx_stop_queue(iface->txq);
}

static void ipoib_ud_report_bytes(struct ipoib_iface *iface)
{
	netdev_tx_completed_queue(iface->txq, 0, iface->ud.sendq.retired_bytes);
	iface->ud.sendq.retired_bytes = 0;
}

static void ipoib_ud_sent(struct ipoib_ring *ring)
{
	struct ipoib_iface *iface = container_of(ring, typeof(*iface), ud.sendq.ring);

	ipoib_ud_report_bytes(iface);
	/* Pairs with ipoib_ud_defer(). */
	smp_mb();
	if (unlikely(netif_tx_queue_stopped(iface->txq))) {
		ipoib_tx_lock(iface);
		ipoib_ud_catch_up(iface);
		ipoib_tx_unlock(iface);
	}
}

static void ipoib_ud_set_running(struct ipoib_ud *ud, bool running)
{
	ud->running = running;
	ud->direct = running && hweight32(ud->sls) <= 1;
}

/* Before the first use of an address handle with this @sl */
void ipoib_ud_expect_sl(struct ipoib_iface *iface, u8 sl)
{
	struct ipoib_ud *ud = &iface->ud;

	if (!iface->hca.reorders)
		return;
	ipoib_tx_lock(iface);
	if (!ud->sls)
		ud->sl = sl;
	ud->sls |= BIT(sl % BITS_PER_TYPE(ud->sls));
	ipoib_ud_set_running(ud, ud->running);
	ipoib_tx_unlock(iface);
}

/* Keeps packets out of the ring. They wait, in the backlog and the qdisc. */
void ipoib_ud_pause(struct ipoib_iface *iface)
{
	ipoib_tx_lock(iface);
	ipoib_ud_set_running(&iface->ud, false);
	ipoib_tx_unlock(iface);
}

void ipoib_ud_resume(struct ipoib_iface *iface)
{
	ipoib_tx_lock(iface);
	ipoib_ud_set_running(&iface->ud, true);
	ipoib_ud_catch_up(iface);
	ipoib_tx_unlock(iface);
}

/* Empties the paused send ring of a QP that has been reset or destroyed. */
void ipoib_ud_reclaim(struct ipoib_iface *iface)
{
	ipoib_sendq_reclaim(&iface->ud.sendq);
	local_bh_disable();
	ipoib_ud_report_bytes(iface);
	local_bh_enable();
}

void ipoib_ud_purge(struct ipoib_iface *iface)
{
	struct sk_buff *skb;

	ipoib_tx_lock(iface);
	while ((skb = ipoib_ud_backlog_take(&iface->ud)))
		ipoib_drop(iface, skb, IPOIB_TX_NO_CARRIER);
	ipoib_tx_unlock(iface);
}

/* The ring position after all that ipoib_ud_send() has taken; transmit lock */
u32 ipoib_ud_mark(struct ipoib_iface *iface)
{
	return iface->ud.sendq.head + iface->ud.backlog_slots;
}

/* Whether the HCA has finished with everything before @mark; transmit lock */
bool ipoib_ud_passed(struct ipoib_iface *iface, u32 mark)
{
	u32 tail = READ_ONCE(iface->ud.sendq.tail);

	/* Packets dropped from the backlog leave a mark that may never be reached. */
	return (s32)(tail - mark) >= 0 || tail == ipoib_ud_mark(iface);
}

static void ipoib_ud_receive_failed(struct ipoib_iface *iface, const struct ib_wc *wc)
{
	struct ipoib_ud *ud = &iface->ud;

	if (wc->status == IB_WC_WR_FLUSH_ERR) {
		ud->recvq.flushed = true;
	} else {
		ipoib_count(iface, IPOIB_RX_FAILED);
		ipoib_report_fault(iface, &ud->recv_fault,
			       "a datagram receive failed: %s (status %d, vendor code %#x); checking the QP",
			       ib_wc_status_msg(wc->status), wc->status, wc->vendor_err);
	}
	if (!atomic_xchg(&ud->recv_failed, true))
		ipoib_task_rush(ud->sendq.owner);
}

/*
 * Returns the packet type, or PACKET_LOOPBACK for our own multicast, which not
 * every HCA can hold back. The GUID identifies us even while our LID changes.
 */
static int ipoib_ud_classify(struct ipoib_iface *iface, const struct ib_wc *wc)
{
	const struct ipoib_addr *broadcast = (const void *)iface->dev->broadcast;
	const struct ipoib_addr *own = (const void *)iface->dev->dev_addr;
	bool own_qpn = wc->src_qp == iface->ud.recvq.qp->qp_num;
	struct ib_grh grh;

	if (!(wc->wc_flags & IB_WC_GRH))
		return own_qpn && wc->slid == READ_ONCE(iface->port.lid) ?
		       PACKET_LOOPBACK : PACKET_HOST;

	ipoib_recvq_read_grh(&iface->ud.recvq, ipoib_wc_position(wc), &grh);
	if (own_qpn && !memcmp(grh.sgid.raw + 8, own->gid + 8, 8))
		return PACKET_LOOPBACK;
	if (grh.dgid.raw[0] != 0xff)
		return PACKET_HOST;
	return memcmp(grh.dgid.raw, broadcast->gid, sizeof(grh.dgid)) ?
	       PACKET_MULTICAST : PACKET_BROADCAST;
}

/* No event tells of a peer's new LID, but its ARP and ND packets come from it. */
static void ipoib_ud_snoop(struct ipoib_iface *iface, const struct sk_buff *skb, u16 lid)
{
	const u8 *sender = ipoib_sender_addr(skb->protocol, skb->data, skb_headlen(skb));
	struct ipoib_addr addr;

	if (likely(!sender))
		return;
	memcpy(&addr, sender, sizeof(addr));
	iface->ud.heard(iface, &addr, lid,
			ipoib_is_answer(skb->protocol, skb->data, skb_headlen(skb)));
}

static void ipoib_ud_receive(struct ipoib_ring *ring, const struct ib_wc *wc)
{
	struct ipoib_iface *iface = container_of(ring, typeof(*iface), ud.recvq.ring);
	struct ipoib_recvq *rq = &iface->ud.recvq;
	struct sk_buff *skb;
	int type;

	if (!ipoib_recvq_claim(rq, ipoib_wc_position(wc)))
		return;
	if (unlikely(wc->status != IB_WC_SUCCESS)) {
		ipoib_ud_receive_failed(iface, wc);
		return;
	}
	type = ipoib_ud_classify(iface, wc);
	if (type == PACKET_LOOPBACK) {
		ipoib_count(iface, IPOIB_RX_OWN);
		return;
	}
	/* Less than a GRH wraps round, and is refused as too long. */
	skb = ipoib_recvq_packet(rq, ipoib_wc_position(wc), wc->byte_len - IPOIB_GRH_LEN);
	if (unlikely(!skb))
		return;

	trace_ipoib_receive(iface->dev, rq->qp, wc->byte_len - IPOIB_GRH_LEN);
	skb->pkt_type = type;
	if ((wc->wc_flags & IB_WC_IP_CSUM_OK) && (iface->dev->features & NETIF_F_RXCSUM))
		skb->ip_summed = CHECKSUM_UNNECESSARY;
	ipoib_ud_snoop(iface, skb, wc->slid);
	ipoib_recvq_deliver(rq, skb);
}

struct ipoib_ud_rings *ipoib_ud_rings_alloc(struct ipoib_iface *iface, unsigned int send_size,
					    unsigned int recv_size)
{
	struct ipoib_ud_rings *rings = kzalloc(sizeof(*rings), GFP_KERNEL);
	unsigned int buffers = ipoib_hca_datagram_buffers(&iface->hca);

	if (!rings || (!ipoib_sendq_alloc(&rings->sendq, &iface->send_cq, send_size) &&
		       !ipoib_recvq_alloc(&rings->recvq, iface, recv_size, buffers, true)))
		return rings;
	ipoib_ud_rings_free(rings);
	return NULL;
}

void ipoib_ud_rings_free(struct ipoib_ud_rings *rings)
{
	if (!rings)
		return;
	ipoib_recvq_free(&rings->recvq);
	ipoib_sendq_free(&rings->sendq);
	kfree(rings);
}

/* Consumes @rings. The send ring's positions go on, for address handles refer to them. */
void ipoib_ud_adopt(struct ipoib_iface *iface, struct ipoib_ud_rings *rings)
{
	struct ipoib_ud *ud = &iface->ud;

	ipoib_sendq_move(&ud->sendq, &rings->sendq);
	ipoib_recvq_move(&ud->recvq, &rings->recvq);
	kfree(rings);
	ud->sendq.ring.finish = ipoib_ud_sent;
	ud->recvq.ring.complete = ipoib_ud_receive;
}

void ipoib_ud_free(struct ipoib_iface *iface)
{
	ipoib_recvq_free(&iface->ud.recvq);
	ipoib_sendq_free(&iface->ud.sendq);
	netdev_tx_reset_queue(iface->txq);
}
