// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/if_ether.h>
#include <linux/tcp.h>
#include <linux/udp.h>
#include <net/ip.h>

#include "hca/offload.h"

#define IPOIB_HEADER_LEN 4

struct headers {
	struct iphdr *ip;
	void *l4;
	u32 l4_len;
	__sum16 *l4_check;
};

/* Finds the headers without believing the IP length, which LSO has yet to set. */
static bool find_headers(void *frame, u32 len, struct headers *h)
{
	u32 l4_offset;

	if (len < IPOIB_HEADER_LEN + sizeof(*h->ip) || *(__be16 *)frame != htons(ETH_P_IP))
		return false;
	h->ip = frame + IPOIB_HEADER_LEN;
	l4_offset = IPOIB_HEADER_LEN + h->ip->ihl * 4;
	if (h->ip->version != 4 || h->ip->ihl < 5 || l4_offset > len || ip_is_fragment(h->ip))
		return false;
	h->l4 = frame + l4_offset;
	h->l4_len = len - l4_offset;

	if (h->ip->protocol == IPPROTO_TCP && h->l4_len >= sizeof(struct tcphdr))
		h->l4_check = &((struct tcphdr *)h->l4)->check;
	else if (h->ip->protocol == IPPROTO_UDP && h->l4_len >= sizeof(struct udphdr))
		h->l4_check = &((struct udphdr *)h->l4)->check;
	else
		return false;
	return true;
}

static bool find_packet(void *frame, u32 len, struct headers *h)
{
	return find_headers(frame, len, h) && ntohs(h->ip->tot_len) == len - IPOIB_HEADER_LEN;
}

static __sum16 l4_sum(const struct headers *h)
{
	return csum_tcpudp_magic(h->ip->saddr, h->ip->daddr, h->l4_len, h->ip->protocol,
				 csum_partial(h->l4, h->l4_len, 0));
}

bool ibf_checksum_insert(void *frame, u32 len)
{
	struct headers h;

	if (!find_packet(frame, len, &h))
		return false;
	ip_send_check(h.ip);
	*h.l4_check = 0;
	*h.l4_check = l4_sum(&h);
	if (h.ip->protocol == IPPROTO_UDP && !*h.l4_check)
		*h.l4_check = CSUM_MANGLED_0;
	return true;
}

bool ibf_checksum_verify(void *frame, u32 len)
{
	struct headers h;

	return find_packet(frame, len, &h) && !ip_fast_csum(h.ip, h.ip->ihl) && !l4_sum(&h);
}

/* Turns a copy of an LSO send's headers into those of the segment with len bytes at offset. */
bool ibf_lso_rewrite(void *frame, u32 header_len, u32 index, u32 offset, u32 len, bool last)
{
	struct tcphdr *tcp;
	struct headers h;

	if (!find_headers(frame, header_len, &h) || h.ip->protocol != IPPROTO_TCP)
		return false;
	tcp = h.l4;
	if (__tcp_hdrlen(tcp) != h.l4_len)
		return false;

	h.ip->tot_len = htons(header_len - IPOIB_HEADER_LEN + len);
	be16_add_cpu(&h.ip->id, index);
	be32_add_cpu(&tcp->seq, offset);
	if (index)
		tcp->cwr = 0;
	if (!last) {
		tcp->fin = 0;
		tcp->psh = 0;
	}
	return true;
}
