// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "cm/icrc.h"
#include "lib/wire.h"

/**
 * ipoib_icrc_mark() - write a packet's checksum state into its header
 * @skb: an outgoing packet that is not GSO, and starts with the link header
 *
 * The field is written even if the checksum is done, because a packet socket may have put
 * anything there.
 *
 * Context: Any context.
 * Return: 0, or a negative errno if memory is short.
 */
int ipoib_icrc_mark(struct sk_buff *skb)
{
	bool partial = skb->ip_summed == CHECKSUM_PARTIAL;
	__be16 place = partial ? ipoib_skb_csum_place(skb) : 0;
	struct ipoib_header *header;
	int err = 0;

	if (partial && !place)
		err = skb_checksum_help(skb);
	err = err ?: skb_cow_head(skb, 0);
	if (err)
		return err;
	header = (struct ipoib_header *)skb->data;
	header->encap.reserved = place;
	return 0;
}

/* Whether the bytes from @start to @end are in the IP packet's payload. They are linear. */
static bool ipoib_is_in_payload(const struct sk_buff *skb, unsigned int start, unsigned int end)
{
	const struct ipv6hdr *ip6 = (const void *)skb->data;
	const struct iphdr *ip = (const void *)skb->data;

	if (skb->protocol == htons(ETH_P_IPV6))
		return start >= sizeof(*ip6) && end <= sizeof(*ip6) + ntohs(ip6->payload_len);
	return skb->protocol == htons(ETH_P_IP) && start >= sizeof(*ip) &&
	       start >= ip->ihl * 4 && end <= ntohs(ip->tot_len);
}

/**
 * ipoib_icrc_accept() - take over a received packet's checksum state
 * @skb: the packet, with the link header pulled
 *
 * Context: NAPI poll.
 * Return: false if the state is impossible for this packet, which must then be dropped.
 */
bool ipoib_icrc_accept(struct sk_buff *skb)
{
	struct ipoib_header *header = (struct ipoib_header *)skb_mac_header(skb);
	__be16 place = header->encap.reserved;
	unsigned int start = ipoib_csum_start(place), offset = ipoib_csum_offset(place);
	unsigned int end = start + offset + sizeof(__sum16);

	if (!place)
		return true;
	/* It holds for this one hop, and must not travel on with a redirected frame. */
	header->encap.reserved = 0;
	return pskb_may_pull(skb, end) && ipoib_is_in_payload(skb, start, end) &&
	       skb_partial_csum_set(skb, start, offset);
}
