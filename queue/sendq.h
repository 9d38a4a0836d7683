/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A send ring. Packets are staged in a chain that is posted with one doorbell,
 * and mostly only its last request is signalled; a completion retires everything up
 * to its position.
 *
 * The producer holds the transmit lock and the consumer the lock of the ring's CQ.
 */
#ifndef IPOIB_SENDQ_H
#define IPOIB_SENDQ_H

#include "lib/wire.h"
#include "queue/channel.h"
#include "queue/segment.h"

/**
 * struct ipoib_send_slot - one request in the ring: a packet, or a segment of one
 * @skb: the packet, with its whole link header, though the destination is not mapped. Of a
 *	packet's segments, only the last has it.
 * @segments: what a packet's segments share; likewise set only in the last
 * @packets: how many packets the request puts on the wire
 * @bytes: their length in all
 * @ud: the request; a connection uses only @ud.wr
 * @gather: its gather list, which for a segment points into the mappings of @segments
 */
struct ipoib_send_slot {
	struct sk_buff *skb;
	struct ipoib_segments *segments;
	unsigned int packets;
	unsigned int bytes;
	struct ib_ud_wr ud;
	struct ipoib_gather gather;
};

/**
 * struct ipoib_sendq - a send ring
 * @ctx: the interface's context
 * @channel: whose transmit lock the producer holds
 * @cq: where its requests complete
 * @qp: set by the owner before ipoib_sendq_start()
 * @max_sge: the most SGEs in a request; likewise set by the owner
 * @owner: the task to schedule when the ring fails
 * @slots: the ring
 * @size: a power of two
 * @head: the next position to stage; producer
 * @posted: the next position to post; producer
 * @post_error: why the HCA refused a request; producer. The chain's signalled
 *	end was lost with it, so only a reset of the QP frees the ring.
 * @ring: the link to the CQ; the owner supplies @ring.finish
 * @tail: the next position to complete; consumer
 * @retired_bytes: bytes completed, which the owner's @ring.finish may report to BQL; consumer
 * @status: of the first request that failed; consumer
 * @vendor_err: its vendor code; consumer
 */
struct ipoib_sendq {
	struct ipoib_ctx *ctx;
	struct ipoib_channel *channel;
	struct ipoib_cq *cq;
	struct ib_qp *qp;
	unsigned int max_sge;
	struct ipoib_task *owner;
	struct ipoib_send_slot *slots;
	unsigned int size;
	u32 head;
	u32 posted;
	int post_error;

	struct ipoib_ring ring ____cacheline_aligned_in_smp;
	u32 tail;
	unsigned int retired_bytes;
	enum ib_wc_status status;
	u32 vendor_err;
};

static inline unsigned int ipoib_sendq_used(const struct ipoib_sendq *sq)
{
	/* Pairs with ipoib_sendq_retire(): slots behind the tail may be reused. */
	return READ_ONCE(sq->head) - smp_load_acquire(&sq->tail);
}

static inline bool ipoib_sendq_failed(const struct ipoib_sendq *sq)
{
	return READ_ONCE(sq->post_error) || READ_ONCE(sq->status) != IB_WC_SUCCESS;
}

/* The bytes of @skb that go on the wire */
static inline unsigned int ipoib_wire_len(const struct sk_buff *skb)
{
	return skb->len - INFINIBAND_ALEN;
}

/* The length of the longest frame that @skb becomes */
static inline unsigned int ipoib_frame_len(const struct sk_buff *skb)
{
	if (!skb_is_gso(skb))
		return ipoib_wire_len(skb);
	return ipoib_gso_headers(skb) - INFINIBAND_ALEN + skb_shinfo(skb)->gso_size;
}

int ipoib_sendq_alloc(struct ipoib_sendq *sq, struct ipoib_channel *channel, struct ipoib_cq *cq,
		      unsigned int size);
void ipoib_sendq_move(struct ipoib_sendq *to, const struct ipoib_sendq *from);
void ipoib_sendq_free(struct ipoib_sendq *sq);
void ipoib_sendq_start(struct ipoib_sendq *sq);
void ipoib_sendq_reclaim(struct ipoib_sendq *sq);
void ipoib_sendq_clear_error(struct ipoib_sendq *sq);

struct ipoib_send_slot *ipoib_sendq_stage(struct ipoib_sendq *sq, struct sk_buff *skb,
					  unsigned int skip);
struct ipoib_segments *ipoib_sendq_segment(struct ipoib_sendq *sq, struct sk_buff *skb,
					   enum ipoib_summer summer);
struct ipoib_send_slot *ipoib_sendq_stage_segment(struct ipoib_sendq *sq, struct sk_buff *skb,
						  struct ipoib_segments *segments);
void ipoib_sendq_post(struct ipoib_sendq *sq);

/* Posts the chain that is being staged, on whichever of the channel's rings that is. */
static inline void ipoib_channel_flush(struct ipoib_channel *channel)
{
	ipoib_assert_tx_locked(channel->txq);
	if (channel->staging)
		ipoib_sendq_post(channel->staging);
}

#endif
