// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The transmit entry point: validates each packet, and passes it to its group or peer. */
#include "netdev/netdev.h"

/* The link header is never written to, so that the packet may be a clone. */
static void ipoib_tx_route(struct ipoib_iface *iface, struct sk_buff *skb)
{
	struct ipoib_addr dest;

	if (unlikely(!netif_carrier_ok(iface->ctx.dev))) {
		ipoib_drop(&iface->ctx, skb, IPOIB_TX_NO_CARRIER);
		return;
	}
	if (unlikely(skb->len <= IPOIB_HEADER_LEN || !pskb_may_pull(skb, IPOIB_HEADER_LEN))) {
		ipoib_drop(&iface->ctx, skb, IPOIB_TX_MALFORMED);
		return;
	}
	if (unlikely(!ipoib_proto_is_sent(ipoib_skb_proto(skb)))) {
		ipoib_drop(&iface->ctx, skb, IPOIB_TX_PROTOCOL);
		return;
	}

	memcpy(&dest, skb->data, sizeof(dest));
	if (ipoib_addr_is_multicast(&dest))
		ipoib_multicast_send(&iface->groups, &dest, skb);
	else
		ipoib_peers_send(&iface->peers, &dest, skb);
}

netdev_tx_t ipoib_start_xmit(struct sk_buff *skb, struct net_device *dev)
{
	struct ipoib_iface *iface = netdev_priv(dev);
	struct netdev_queue *txq = skb_get_tx_queue(dev, skb);
	bool more = netdev_xmit_more();

	ipoib_tx_route(iface, skb);
	/* Even if this packet was dropped or queued, earlier ones may still need the doorbell. */
	if (!more || netif_xmit_stopped(txq)) {
		ipoib_ud_flush(iface->ud);
		/* This is for connections, in case the datagram back end has rings of its own. */
		ipoib_channel_flush(&iface->channel);
	}
	return NETDEV_TX_OK;
}

netdev_features_t ipoib_features_check(struct sk_buff *skb, struct net_device *dev,
				       netdev_features_t features)
{
	struct ipoib_iface *iface = netdev_priv(dev);

	if (skb_is_gso(skb) && !iface->ud->ops->can_segment(iface->ud, skb))
		features &= ~NETIF_F_GSO_MASK;
	return features;
}
