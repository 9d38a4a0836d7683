/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * TCP and UDP segmentation, where the HCA does none. A segment is only a send request: a
 * header built here, and a slice of the packet's payload, which is mapped once and never
 * copied. Unlike the stack's GSO, this needs no skb for each segment.
 */
#ifndef IPOIB_SEGMENT_H
#define IPOIB_SEGMENT_H

#include <linux/tcp.h>
#include <linux/udp.h>

#include "queue/gather.h"

/* A packet's segments enter the ring together, so they may take half of the smallest ring. */
#define IPOIB_MAX_SEGMENTS	64

#define IPOIB_GSO_TYPES		(SKB_GSO_TCPV4 | SKB_GSO_TCPV6 | SKB_GSO_UDP_L4)

/* Who computes the checksums of a packet's segments */
enum ipoib_summer {
	IPOIB_SUM_HERE,
	IPOIB_SUM_IN_HCA,
	IPOIB_SUM_AT_PEER,	/* and only if it forwards them; see cm/icrc.h */
};

/**
 * struct ipoib_segments - what the segments of one packet share
 * @payload: the DMA mappings of the payload
 * @piece: the entry of @payload in which the next segment begins
 * @offset: where in @piece it begins
 * @left: the payload's bytes from there on
 * @mss: the payload of each segment but the last
 * @header: the SGE for the next segment's header, within @headers
 * @headers_dma: the DMA address of @headers
 * @headers_len: its length
 * @headers: the headers of all segments, each from the encapsulation header on
 */
struct ipoib_segments {
	struct ipoib_gather payload;
	const struct ib_sge *piece;
	unsigned int offset;
	unsigned int left;
	unsigned int mss;
	struct ib_sge header;
	u64 headers_dma;
	unsigned int headers_len;
	u8 headers[] __aligned(4);
};

/* Where the payload of a GSO packet begins */
static inline unsigned int ipoib_gso_headers(const struct sk_buff *skb)
{
	return skb_transport_offset(skb) +
	       (skb_is_gso_tcp(skb) ? tcp_hdrlen(skb) : sizeof(struct udphdr));
}

static inline unsigned int ipoib_gso_count(const struct sk_buff *skb)
{
	return DIV_ROUND_UP(skb->len - ipoib_gso_headers(skb), skb_shinfo(skb)->gso_size);
}

static inline bool ipoib_hca_segments(const struct ipoib_hca *hca, const struct sk_buff *skb)
{
	return hca->lso && (skb_shinfo(skb)->gso_type & SKB_GSO_TCPV4);
}

static inline bool ipoib_hca_sums(const struct ipoib_hca *hca, const struct sk_buff *skb)
{
	return hca->tx_csum && skb->protocol == htons(ETH_P_IP);
}

bool ipoib_can_segment(const struct sk_buff *skb, unsigned int max_sge, enum ipoib_summer summer);
struct ipoib_segments *ipoib_segments_create(const struct ipoib_hca *hca, struct sk_buff *skb,
					     unsigned int max_sge, enum ipoib_summer summer);
unsigned int ipoib_segments_take(struct ipoib_segments *segments, struct ib_send_wr *wr);
void ipoib_segments_free(const struct ipoib_hca *hca, struct ipoib_segments *segments);

#endif
