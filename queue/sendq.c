// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "lib/pending.h"
#include "lib/policy.h"
#include "queue/sendq.h"

/*
 * Longer chains would keep the HCA idle while they are built. Only one packet's segments
 * exceed it.
 */
#define IPOIB_SEND_CHAIN	32
/* The requests for each completion in a ring that is filling */
#define IPOIB_SIGNAL_GAP	16

static struct ipoib_send_slot *ipoib_sendq_slot(struct ipoib_sendq *sq, u32 position)
{
	return &sq->slots[position & (sq->size - 1)];
}

/*
 * A moderated CQ interrupts after some completions or after a delay. A few long chains could fill
 * the ring and then wait out that delay, so a ring that is filling asks for more completions.
 */
static void ipoib_sendq_signal_more(struct ipoib_sendq *sq)
{
	unsigned int back, chain = sq->head - sq->posted, used = ipoib_sendq_used(sq);

	for (back = IPOIB_SIGNAL_GAP; back < chain && back + IPOIB_SEND_CHAIN <= used;
	     back += IPOIB_SIGNAL_GAP)
		ipoib_sendq_slot(sq, sq->head - 1 - back)->ud.wr.send_flags |= IB_SEND_SIGNALED;
}

/*
 * Nor must a socket wait for that delay. TCP holds a short write back until the one before has
 * been freed, and a small send buffer fills. Only TCP's bulk packets stay charged, as it paces
 * itself by them.
 */
static inline void ipoib_sendq_uncharge(struct ipoib_sendq *sq, struct sk_buff *skb)
{
	bool bulk = skb_is_gso(skb) || skb->len >= READ_ONCE(sq->ctx->dev->mtu);

	if (READ_ONCE(sq->cq->usecs) && !(bulk && ipoib_skb_has_tcp_owner(skb)))
		skb_orphan(skb);
}

/* Posts the ring's staged chain, which must not be empty. */
void ipoib_sendq_post(struct ipoib_sendq *sq)
{
	const struct ib_send_wr *bad;
	struct ib_send_wr *last;
	int err;

	ipoib_assert_tx_locked(sq->channel->txq);
	sq->channel->staging = NULL;
	last = &ipoib_sendq_slot(sq, sq->head - 1)->ud.wr;
	last->next = NULL;
	last->send_flags |= IB_SEND_SIGNALED;
	if (sq->head - sq->posted > IPOIB_SIGNAL_GAP && READ_ONCE(sq->cq->usecs))
		ipoib_sendq_signal_more(sq);
	err = ib_post_send(sq->qp, &ipoib_sendq_slot(sq, sq->posted)->ud.wr, &bad);
	trace_ipoib_post(sq->ctx->dev, sq->qp, sq->head - sq->posted, err);
	sq->posted = sq->head;
	if (unlikely(err)) {
		WRITE_ONCE(sq->post_error, err);
		ipoib_task_kick_first(sq->owner);
	}
}

/* Posts the staged chain if @requests cannot join it. Drops @skb if a post has failed. */
static inline bool ipoib_sendq_admit(struct ipoib_sendq *sq, struct sk_buff *skb,
				     unsigned int requests)
{
	struct ipoib_sendq *staging = sq->channel->staging;

	ipoib_assert_tx_locked(sq->channel->txq);
	if (staging && (staging != sq || sq->head - sq->posted + requests > IPOIB_SEND_CHAIN))
		ipoib_sendq_post(staging);
	if (likely(!sq->post_error))
		return true;
	ipoib_drop(sq->ctx, skb, IPOIB_TX_FAILED);
	return false;
}

/* Adds the slot at the head, whose list and length are set, to the chain. */
static inline void ipoib_sendq_link(struct ipoib_sendq *sq, struct ipoib_send_slot *slot)
{
	u32 head = sq->head;

	slot->packets = 1;
	slot->ud.wr.next = &ipoib_sendq_slot(sq, head + 1)->ud.wr;
	slot->ud.wr.wr_id = ipoib_wr_id(&sq->ring, head);
	slot->ud.wr.opcode = IB_WR_SEND;
	slot->ud.wr.send_flags = 0;
	trace_ipoib_send(sq->ctx->dev, sq->qp->qp_num, sq->qp->qp_type == IB_QPT_RC, slot->bytes);
	WRITE_ONCE(sq->head, head + 1);
	sq->channel->staging = sq;
}

/**
 * ipoib_sendq_stage() - add a packet to the chain
 * @sq: a ring that has room
 * @skb: the packet, which is consumed
 * @skip: how many of its linear bytes not to map
 *
 * Context: The transmit lock held. ipoib_channel_flush() must follow before it is released.
 * Return: the slot, whose request the caller may amend, or NULL after a drop.
 */
struct ipoib_send_slot *ipoib_sendq_stage(struct ipoib_sendq *sq, struct sk_buff *skb,
					  unsigned int skip)
{
	struct ipoib_send_slot *slot = ipoib_sendq_slot(sq, sq->head);

	if (!ipoib_sendq_admit(sq, skb, 1))
		return NULL;
	if (unlikely(!ipoib_gather_map(&sq->ctx->hca, &slot->gather, skb, skip, sq->max_sge))) {
		ipoib_drop(sq->ctx, skb, IPOIB_TX_NO_MEMORY);
		return NULL;
	}

	slot->skb = skb;
	slot->segments = NULL;
	slot->bytes = ipoib_wire_len(skb);
	slot->ud.wr.sg_list = slot->gather.sge;
	slot->ud.wr.num_sge = slot->gather.count;
	skb_tx_timestamp(skb);
	ipoib_sendq_uncharge(sq, skb);
	ipoib_sendq_link(sq, slot);
	return slot;
}

/**
 * ipoib_sendq_segment() - prepare to stage the segments of a GSO packet
 * @sq: a ring that has room for all of them
 * @skb: the packet, which is consumed
 * @summer: who computes their checksums
 *
 * Context: The transmit lock held.
 * Return: the segments, which must all go to ipoib_sendq_stage_segment(), or NULL after a drop.
 */
struct ipoib_segments *ipoib_sendq_segment(struct ipoib_sendq *sq, struct sk_buff *skb,
					   enum ipoib_summer summer)
{
	struct ipoib_segments *segments;

	if (!ipoib_sendq_admit(sq, skb, ipoib_gso_count(skb)))
		return NULL;
	segments = ipoib_segments_create(&sq->ctx->hca, skb, sq->max_sge, summer);
	if (unlikely(!segments)) {
		ipoib_drop(sq->ctx, skb, IPOIB_TX_NO_MEMORY);
		return NULL;
	}
	skb_tx_timestamp(skb);
	ipoib_sendq_uncharge(sq, skb);
	return segments;
}

/**
 * ipoib_sendq_stage_segment() - add a GSO packet's next segment to the chain
 * @sq: the ring
 * @skb: the packet. Slots retire in order, so the last segment's slot frees it and @segments.
 * @segments: from ipoib_sendq_segment()
 *
 * Context: The transmit lock held. ipoib_channel_flush() must follow before it is released.
 * Return: the slot, whose request the caller may amend.
 */
struct ipoib_send_slot *ipoib_sendq_stage_segment(struct ipoib_sendq *sq, struct sk_buff *skb,
						  struct ipoib_segments *segments)
{
	struct ipoib_send_slot *slot = ipoib_sendq_slot(sq, sq->head);

	ipoib_assert_tx_locked(sq->channel->txq);
	slot->ud.wr.sg_list = slot->gather.sge;
	slot->bytes = ipoib_segments_take(segments, &slot->ud.wr);
	slot->skb = segments->left ? NULL : skb;
	slot->segments = segments->left ? NULL : segments;
	ipoib_sendq_link(sq, slot);
	return slot;
}

static void ipoib_slot_release(struct ipoib_sendq *sq, struct ipoib_send_slot *slot, bool sent)
{
	struct ipoib_ctx *ctx = sq->ctx;

	if (slot->segments)
		ipoib_segments_free(&ctx->hca, slot->segments);
	else
		ipoib_gather_unmap(&ctx->hca, &slot->gather);
	if (likely(sent))
		napi_consume_skb(slot->skb, sq->cq->budget);
	else
		ipoib_drop(ctx, slot->skb, IPOIB_TX_FAILED);
}

/* Frees the packets before position @end, and counts them as @sent or failed. */
static void ipoib_sendq_retire(struct ipoib_sendq *sq, u32 end, bool sent)
{
	unsigned int packets = 0, bytes = 0;
	u32 position;

	for (position = sq->tail; position != end; position++) {
		struct ipoib_send_slot *slot = ipoib_sendq_slot(sq, position);

		packets += slot->packets;
		bytes += slot->bytes;
		if (slot->skb)
			ipoib_slot_release(sq, slot, sent);
		else if (unlikely(!sent))
			ipoib_count(sq->ctx, IPOIB_TX_FAILED);
	}
	if (likely(sent))
		ipoib_traffic_add(&sq->cq->traffic, packets, bytes, false);
	sq->retired_bytes += bytes;
	/* Pairs with ipoib_sendq_used(). */
	smp_store_release(&sq->tail, end);
}

static void ipoib_sendq_complete(struct ipoib_ring *ring, const struct ib_wc *wc)
{
	struct ipoib_sendq *sq = container_of(ring, struct ipoib_sendq, ring);
	u32 position = ipoib_wc_position(wc);

	if (unlikely(!ipoib_ring_holds(sq->tail, READ_ONCE(sq->head), position)))
		return;
	trace_ipoib_complete(sq->ctx->dev, sq->qp, position + 1 - sq->tail, wc->status);
	if (likely(wc->status == IB_WC_SUCCESS)) {
		ipoib_sendq_retire(sq, position + 1, true);
		return;
	}

	/* A failed request always has a completion, so those before the first failure were sent. */
	ipoib_sendq_retire(sq, position, sq->status == IB_WC_SUCCESS);
	ipoib_sendq_retire(sq, position + 1, false);
	if (sq->status == IB_WC_SUCCESS) {
		sq->vendor_err = wc->vendor_err;
		WRITE_ONCE(sq->status, wc->status);
	}
	ipoib_task_kick_first(sq->owner);
}

/* The lost completion may be the one that would have emptied the ring, so fail the ring. */
static void ipoib_sendq_lost(struct ipoib_ring *ring)
{
	struct ipoib_sendq *sq = container_of(ring, struct ipoib_sendq, ring);

	if (!ipoib_sendq_used(sq) || sq->status != IB_WC_SUCCESS)
		return;
	sq->vendor_err = 0;
	WRITE_ONCE(sq->status, IB_WC_GENERAL_ERR);
	ipoib_task_kick_first(sq->owner);
}

/* Allocates @size slots, a power of two. May sleep. Returns 0 or -ENOMEM. */
int ipoib_sendq_alloc(struct ipoib_sendq *sq, struct ipoib_channel *channel, struct ipoib_cq *cq,
		      unsigned int size)
{
	sq->slots = kvcalloc(size, sizeof(*sq->slots), GFP_KERNEL | __GFP_NOWARN);
	if (!sq->slots)
		return -ENOMEM;
	sq->ctx = cq->ctx;
	sq->channel = channel;
	sq->cq = cq;
	sq->size = size;
	sq->ring.complete = ipoib_sendq_complete;
	sq->ring.lost = ipoib_sendq_lost;
	return 0;
}

/* Moves an unused ring's slots to @to, which is empty and freed, and keeps its positions. */
void ipoib_sendq_move(struct ipoib_sendq *to, const struct ipoib_sendq *from)
{
	to->slots = from->slots;
	to->ctx = from->ctx;
	to->channel = from->channel;
	to->cq = from->cq;
	to->size = from->size;
	to->ring.complete = from->ring.complete;
	to->ring.lost = from->ring.lost;
}

void ipoib_sendq_free(struct ipoib_sendq *sq)
{
	kvfree(sq->slots);
	sq->slots = NULL;
}

/* Lets an empty ring take packets again, once its QP has been repaired. */
void ipoib_sendq_clear_error(struct ipoib_sendq *sq)
{
	/* The poll that emptied the ring may not have recorded its error yet. */
	spin_lock_bh(&sq->cq->lock);
	WRITE_ONCE(sq->post_error, 0);
	WRITE_ONCE(sq->status, IB_WC_SUCCESS);
	spin_unlock_bh(&sq->cq->lock);
}

/* Clears the errors of an empty ring and attaches it to its CQ. Takes the CQ's lock. */
void ipoib_sendq_start(struct ipoib_sendq *sq)
{
	ipoib_sendq_clear_error(sq);
	ipoib_cq_attach(sq->cq, &sq->ring);
}

/**
 * ipoib_sendq_reclaim() - detach a ring from its CQ, and drop its packets as failed
 * @sq: a ring whose producer has stopped, and whose QP has been reset or destroyed
 *
 * Context: Process context. Takes the CQ's lock.
 */
void ipoib_sendq_reclaim(struct ipoib_sendq *sq)
{
	ipoib_cq_detach(sq->cq, &sq->ring);
	ipoib_sendq_retire(sq, sq->head, false);
}
