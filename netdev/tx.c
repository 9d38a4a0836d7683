// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "ipoib.h"
#include "netdev/tx.h"

/* The room that mlx4 keeps for LSO headers: ours, and IPv4 and TCP at their longest */
#define IPOIB_LSO_HEADERS	124

/* The link header is never written to, so that the packet may be a clone. */
static void ipoib_tx_route(struct ipoib_iface *iface, struct sk_buff *skb)
{
	struct ipoib_addr dest;

	if (unlikely(!netif_carrier_ok(iface->dev))) {
		ipoib_drop(iface, skb, IPOIB_TX_NO_CARRIER);
		return;
	}
	if (unlikely(skb->len <= IPOIB_HEADER_LEN || !pskb_may_pull(skb, IPOIB_HEADER_LEN))) {
		ipoib_drop(iface, skb, IPOIB_TX_MALFORMED);
		return;
	}
	if (unlikely(!ipoib_proto_is_sent(ipoib_skb_proto(skb)))) {
		ipoib_drop(iface, skb, IPOIB_TX_PROTOCOL);
		return;
	}

	memcpy(&dest, skb->data, sizeof(dest));
	if (ipoib_addr_is_multicast(&dest))
		ipoib_multicast_send(iface, &dest, skb);
	else
		ipoib_peer_send(iface, &dest, skb);
}

netdev_tx_t ipoib_start_xmit(struct sk_buff *skb, struct net_device *dev)
{
	struct ipoib_iface *iface = netdev_priv(dev);
	bool more = netdev_xmit_more();

	ipoib_tx_route(iface, skb);
	/* Whatever became of this packet, earlier ones may be waiting for the doorbell. */
	if (!more || netif_xmit_stopped(iface->txq))
		ipoib_send_flush(iface);
	return NETDEV_TX_OK;
}

static bool ipoib_can_lso(const struct sk_buff *skb, unsigned int max_sge)
{
	unsigned int headers = ipoib_gso_headers(skb);

	return headers - INFINIBAND_ALEN <= IPOIB_LSO_HEADERS &&
	       ipoib_gather_count(skb, headers) <= max_sge;
}

/* The stack segments what neither the HCA nor we can, which beats flattening 64 KiB. */
netdev_features_t ipoib_features_check(struct sk_buff *skb, struct net_device *dev,
				       netdev_features_t features)
{
	struct ipoib_iface *iface = netdev_priv(dev);
	unsigned int max_sge = READ_ONCE(iface->ud.sendq.max_sge);

	if (!skb_is_gso(skb) || !(skb_shinfo(skb)->gso_type & IPOIB_GSO_TYPES))
		return features;
	if (ipoib_hca_segments(&iface->hca, skb) ? !ipoib_can_lso(skb, max_sge) :
						   !ipoib_can_segment(&iface->hca, skb, max_sge))
		features &= ~NETIF_F_GSO_MASK;
	return features;
}
