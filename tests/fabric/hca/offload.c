// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/tcp.h>
#include <linux/udp.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>

#include "hca/offload.h"

struct headers {
	struct iphdr *ip;	/* one of these two is NULL */
	struct ipv6hdr *ip6;
	u8 protocol;
	void *l4;
	u32 l4_len;
	__sum16 *l4_check;
};

static bool find_ipv4(void *packet, u32 len, struct headers *h)
{
	h->ip = packet;
	if (len < sizeof(*h->ip) || h->ip->version != 4 || h->ip->ihl < 5 || h->ip->ihl * 4 > len)
		return false;
	h->protocol = h->ip->protocol;
	h->l4 = packet + h->ip->ihl * 4;
	return !ip_is_fragment(h->ip);
}

/* As NETIF_F_IPV6_CSUM says, there may be no extension headers. */
static bool find_ipv6(void *packet, u32 len, struct headers *h)
{
	h->ip6 = packet;
	if (len < sizeof(*h->ip6) || h->ip6->version != 6)
		return false;
	h->protocol = h->ip6->nexthdr;
	h->l4 = h->ip6 + 1;
	return true;
}

/* Finds the headers without believing the IP length, which LSO has yet to set. */
static bool find_headers(void *frame, u32 len, struct headers *h)
{
	void *packet = frame + IBF_IPOIB_HEADER;

	*h = (struct headers) {};
	if (len < IBF_IPOIB_HEADER)
		return false;
	len -= IBF_IPOIB_HEADER;
	if (ibf_frame_is_ipv4(frame) ? !find_ipv4(packet, len, h) :
	    *(__be16 *)frame != htons(ETH_P_IPV6) || !find_ipv6(packet, len, h))
		return false;
	h->l4_len = packet + len - h->l4;

	if (h->protocol == IPPROTO_TCP && h->l4_len >= sizeof(struct tcphdr))
		h->l4_check = &((struct tcphdr *)h->l4)->check;
	else if (h->protocol == IPPROTO_UDP && h->l4_len >= sizeof(struct udphdr))
		h->l4_check = &((struct udphdr *)h->l4)->check;
	else
		return false;
	return true;
}

static bool find_packet(void *frame, u32 len, struct headers *h)
{
	if (!find_headers(frame, len, h))
		return false;
	return h->ip ? ntohs(h->ip->tot_len) == len - IBF_IPOIB_HEADER :
		       ntohs(h->ip6->payload_len) == h->l4_len;
}

static __sum16 l4_sum(const struct headers *h)
{
	__wsum sum = csum_partial(h->l4, h->l4_len, 0);

	return h->ip ? csum_tcpudp_magic(h->ip->saddr, h->ip->daddr, h->l4_len, h->protocol, sum) :
		       csum_ipv6_magic(&h->ip6->saddr, &h->ip6->daddr, h->l4_len, h->protocol, sum);
}

bool ibf_checksum_insert(void *frame, u32 len)
{
	struct headers h;

	if (!find_packet(frame, len, &h))
		return false;
	if (h.ip)
		ip_send_check(h.ip);
	*h.l4_check = 0;
	*h.l4_check = l4_sum(&h);
	if (h.protocol == IPPROTO_UDP && !*h.l4_check)
		*h.l4_check = CSUM_MANGLED_0;
	return true;
}

bool ibf_checksum_verify(void *frame, u32 len)
{
	struct headers h;

	return find_packet(frame, len, &h) && h.ip && !ip_fast_csum(h.ip, h.ip->ihl) && !l4_sum(&h);
}

/* Turns a copy of an LSO send's headers into those of the segment with len bytes at offset. */
bool ibf_lso_rewrite(void *frame, u32 header_len, u32 index, u32 offset, u32 len, bool last)
{
	struct tcphdr *tcp;
	struct headers h;

	if (!find_headers(frame, header_len, &h) || h.protocol != IPPROTO_TCP)
		return false;
	tcp = h.l4;
	if (__tcp_hdrlen(tcp) != h.l4_len)
		return false;

	if (h.ip) {
		h.ip->tot_len = htons(header_len - IBF_IPOIB_HEADER + len);
		be16_add_cpu(&h.ip->id, index);
	} else {
		h.ip6->payload_len = htons(h.l4_len + len);
	}
	be32_add_cpu(&tcp->seq, offset);
	if (index)
		tcp->cwr = 0;
	if (!last) {
		tcp->fin = 0;
		tcp->psh = 0;
	}
	return true;
}
