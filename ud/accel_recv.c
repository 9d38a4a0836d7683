// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The provider passes received packets straight to the stack, so we ask the stack for a look at
 * ARP and ND. By then the sender's LID is lost.
 */
#include "ud/accel.h"

static int ipoib_accel_snoop(struct sk_buff *skb, struct net_device *dev, struct packet_type *type,
			     struct net_device *orig_dev)
{
	struct ipoib_ud *ud = type->af_packet_priv;
	u8 copy[IPOIB_ND_LEN] __aligned(4);
	unsigned int len = min_t(unsigned int, skb->len, sizeof(copy));
	const u8 *data = skb_header_pointer(skb, 0, len, copy);
	const u8 *sender = ipoib_sender_addr(skb->protocol, data, len);
	struct ipoib_addr addr;

	if (sender) {
		memcpy(&addr, sender, sizeof(addr));
		ud->client->heard(ud, &addr, IPOIB_LID_UNKNOWN,
				  ipoib_is_answer(skb->protocol, data, len));
		if (ipoib_is_announcement(skb->protocol, data, len))
			ud->client->announced(ud, &addr);
	}
	consume_skb(skb);
	return NET_RX_SUCCESS;
}

static void ipoib_accel_tap(struct ipoib_accel *accel, struct packet_type *type, u16 proto, bool on)
{
	if (on == !!type->dev)
		return;
	if (!on) {
		dev_remove_pack(type);
		type->dev = NULL;
		return;
	}
	*type = (struct packet_type){
		.type = htons(proto),
		.dev = accel->dev,
		.func = ipoib_accel_snoop,
		.af_packet_priv = accel->ud,
	};
	dev_add_pack(type);
}

/**
 * ipoib_accel_listen() - choose which received packets we see
 * @accel: the accelerated back end
 * @arp: whether to see ARP
 * @nd: whether to see ND. That makes the stack clone every IPv6 packet, so it is only for
 *	connected mode, which must know whether a peer that fails connections still answers.
 *
 * Context: The mutex held. May sleep.
 */
void ipoib_accel_listen(struct ipoib_accel *accel, bool arp, bool nd)
{
	ipoib_accel_tap(accel, &accel->arp, ETH_P_ARP, arp);
	ipoib_accel_tap(accel, &accel->nd, ETH_P_IPV6, nd);
}
