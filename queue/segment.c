// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <net/ip.h>
#include <net/ip6_checksum.h>

#include "lib/wire.h"
#include "queue/segment.h"

/**
 * struct ipoib_seg - a packet whose segments' headers are being written
 * @skb: the packet
 * @ipv6: the packet is IPv6, not IPv4
 * @tcp: the packet is TCP, not UDP
 * @sum: compute the checksums here
 * @pseudo: the sum of the pseudo-header, less its length
 * @transport_len: of the TCP or UDP header
 * @start: where the payload begins in @skb
 * @index: the current segment's number
 * @offset: where its payload begins, from @start
 * @len: the length of its payload
 */
struct ipoib_seg {
	const struct sk_buff *skb;
	bool ipv6;
	bool tcp;
	bool sum;
	__wsum pseudo;
	unsigned int transport_len;
	unsigned int start;
	unsigned int index;
	unsigned int offset;
	unsigned int len;
};

static unsigned int ipoib_ip_header_len(bool ipv6)
{
	return ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);
}

/* Whether the driver can segment @skb. It takes the common case; the stack does the rest. */
bool ipoib_can_segment(const struct sk_buff *skb, unsigned int max_sge, enum ipoib_summer summer)
{
	bool ipv6 = skb->protocol == htons(ETH_P_IPV6);

	/* A packet merged by another NIC's LRO has no GSO type. */
	if (!(skb_shinfo(skb)->gso_type & IPOIB_GSO_TYPES))
		return false;
	/* The headers of a packet from a guest or a packet socket have yet to be checked. */
	if ((skb_shinfo(skb)->gso_type & SKB_GSO_DODGY) || skb->ip_summed != CHECKSUM_PARTIAL)
		return false;
	/* Options and extension headers can hide the pseudo-header's destination. */
	if (skb_network_offset(skb) != IPOIB_HEADER_LEN ||
	    skb_network_header_len(skb) != ipoib_ip_header_len(ipv6))
		return false;
	/* Shared pages, such as a file's, can change between the checksum and the send. */
	if (skb_has_shared_frag(skb) && summer == IPOIB_SUM_HERE)
		return false;
	return ipoib_gso_count(skb) <= IPOIB_MAX_SEGMENTS &&
	       ipoib_gather_count(skb, ipoib_gso_headers(skb)) < max_sge;
}

static __wsum ipoib_seg_pseudo(const struct ipoib_seg *seg)
{
	u8 protocol = seg->tcp ? IPPROTO_TCP : IPPROTO_UDP;
	const struct ipv6hdr *ip6 = ipv6_hdr(seg->skb);
	const struct iphdr *ip = ip_hdr(seg->skb);

	if (seg->ipv6)
		return ~csum_unfold(csum_ipv6_magic(&ip6->saddr, &ip6->daddr, 0, protocol, 0));
	return csum_tcpudp_nofold(ip->saddr, ip->daddr, 0, protocol, 0);
}

static void ipoib_seg_ip(const struct ipoib_seg *seg, void *header)
{
	struct ipv6hdr *ip6 = header;
	struct iphdr *ip = header;

	if (seg->ipv6) {
		ip6->payload_len = htons(seg->transport_len + seg->len);
		return;
	}
	ip->tot_len = htons(sizeof(*ip) + seg->transport_len + seg->len);
	be16_add_cpu(&ip->id, seg->index);
	ip->check = 0;
	ip->check = ip_fast_csum(ip, sizeof(*ip) / 4);
}

/* For checksum offload, the field gets the pseudo-header's sum, as with CHECKSUM_PARTIAL. */
static void ipoib_seg_checksum(const struct ipoib_seg *seg, void *header, __sum16 *check)
{
	__wsum sum = csum_add(seg->pseudo, (__force __wsum)htonl(seg->transport_len + seg->len));

	*check = ~csum_fold(sum);
	if (!seg->sum)
		return;
	sum = csum_partial(header, seg->transport_len, 0);
	sum = skb_checksum(seg->skb, seg->start + seg->offset, seg->len, sum);
	*check = csum_fold(sum);
	/* In UDP, 0 means no checksum. */
	if (!seg->tcp && !*check)
		*check = CSUM_MANGLED_0;
}

static void ipoib_seg_transport(const struct ipoib_seg *seg, void *header)
{
	struct tcphdr *tcp = header;
	struct udphdr *udp = header;

	if (seg->tcp) {
		be32_add_cpu(&tcp->seq, seg->offset);
		if (seg->index)
			tcp->cwr = 0;
		if (seg->start + seg->offset + seg->len < seg->skb->len) {
			tcp->fin = 0;
			tcp->psh = 0;
		}
	} else {
		udp->len = htons(sizeof(*udp) + seg->len);
	}
	ipoib_seg_checksum(seg, header, seg->tcp ? &tcp->check : &udp->check);
}

static void ipoib_segments_write(struct ipoib_segments *segments, const struct sk_buff *skb,
				 enum ipoib_summer summer)
{
	__be16 place = summer == IPOIB_SUM_AT_PEER ? ipoib_skb_csum_place(skb) : 0;
	unsigned int length = segments->header.length;
	struct ipoib_seg seg = {
		.skb = skb,
		.ipv6 = skb->protocol == htons(ETH_P_IPV6),
		.tcp = skb_is_gso_tcp(skb),
		.sum = summer != IPOIB_SUM_IN_HCA && !place,
		.start = INFINIBAND_ALEN + length,
		.transport_len = INFINIBAND_ALEN + length - skb_transport_offset(skb),
	};
	u8 *header = segments->headers;

	seg.pseudo = ipoib_seg_pseudo(&seg);
	for (; seg.offset < segments->left; seg.offset += seg.len, seg.index++, header += length) {
		seg.len = min(segments->mss, segments->left - seg.offset);
		memcpy(header, skb->data + INFINIBAND_ALEN, length);
		((struct ipoib_encap *)header)->reserved = place;
		ipoib_seg_ip(&seg, header + IPOIB_ENCAP_LEN);
		ipoib_seg_transport(&seg, header + length - seg.transport_len);
	}
}

static bool ipoib_segments_map(const struct ipoib_hca *hca, struct ipoib_segments *segments,
			       struct sk_buff *skb, unsigned int max_sge)
{
	/* At worst one segment needs an SGE for its header and one for every fragment. */
	if (max_sge < 2 ||
	    !ipoib_gather_map(hca, &segments->payload, skb, ipoib_gso_headers(skb), max_sge - 1))
		return false;
	segments->headers_dma = ib_dma_map_single(hca->device, segments->headers,
						  segments->headers_len, DMA_TO_DEVICE);
	if (!ib_dma_mapping_error(hca->device, segments->headers_dma))
		return true;
	ipoib_gather_unmap(hca, &segments->payload);
	return false;
}

/*
 * Builds the segments' headers and maps the payload, or returns NULL for lack of memory. @skb
 * has passed ipoib_can_segment(), and its headers are linear.
 */
struct ipoib_segments *ipoib_segments_create(const struct ipoib_hca *hca, struct sk_buff *skb,
					     unsigned int max_sge, enum ipoib_summer summer)
{
	unsigned int start = ipoib_gso_headers(skb), length = start - INFINIBAND_ALEN;
	unsigned int headers_len = ipoib_gso_count(skb) * length;
	struct ipoib_segments *segments;

	segments = kmalloc(struct_size(segments, headers, headers_len), GFP_ATOMIC | __GFP_NOWARN);
	if (unlikely(!segments))
		return NULL;
	segments->piece = segments->payload.sge;
	segments->offset = 0;
	segments->left = skb->len - start;
	segments->mss = skb_shinfo(skb)->gso_size;
	segments->header.length = length;
	segments->header.lkey = hca->pd->local_dma_lkey;
	segments->headers_len = headers_len;

	ipoib_segments_write(segments, skb, summer);
	if (unlikely(!ipoib_segments_map(hca, segments, skb, max_sge))) {
		kfree(segments);
		return NULL;
	}
	segments->header.addr = segments->headers_dma;
	return segments;
}

/* Fills the gather list of @wr with the next segment, and returns the length of that. */
unsigned int ipoib_segments_take(struct ipoib_segments *segments, struct ib_send_wr *wr)
{
	unsigned int len = min(segments->mss, segments->left), missing = len;
	struct ib_sge *sge = wr->sg_list;

	*sge++ = segments->header;
	segments->header.addr += segments->header.length;
	segments->left -= len;
	while (missing) {
		const struct ib_sge *piece = segments->piece;
		unsigned int part = min(missing, piece->length - segments->offset);

		*sge++ = (struct ib_sge){ piece->addr + segments->offset, part, piece->lkey };
		missing -= part;
		segments->offset += part;
		if (segments->offset == piece->length) {
			segments->piece++;
			segments->offset = 0;
		}
	}
	wr->num_sge = sge - wr->sg_list;
	return segments->header.length + len;
}

/* The HCA must have finished with every segment. */
void ipoib_segments_free(const struct ipoib_hca *hca, struct ipoib_segments *segments)
{
	ib_dma_unmap_single(hca->device, segments->headers_dma, segments->headers_len,
			    DMA_TO_DEVICE);
	ipoib_gather_unmap(hca, &segments->payload);
	kfree(segments);
}
