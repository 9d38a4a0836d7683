// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The transmit entry point: validates each packet, and passes it to its group or peer. */
#include "netdev/netdev.h"

/*
 * Multicast on verbs needs the first queue's lock. It comes by another if the back end has changed
 * since its queue was chosen, or a filter has chosen it. That queue cannot be stopped, so it drops.
 */
static noinline void ipoib_tx_detour(struct ipoib_iface *iface, const struct ipoib_addr *dest,
				     struct sk_buff *skb)
{
	struct netdev_queue *txq = iface->channel.txq;

	spin_lock_nested(&txq->_xmit_lock, SINGLE_DEPTH_NESTING);
	if (netif_tx_queue_stopped(txq))
		ipoib_drop(&iface->ctx, skb, IPOIB_TX_PENDING_FULL);
	else
		ipoib_multicast_send(&iface->groups, dest, skb);
	ipoib_channel_flush(&iface->channel);
	spin_unlock(&txq->_xmit_lock);
}

/* The packet may be a clone, so its link header is only read. */
static void ipoib_tx_route(struct ipoib_iface *iface, struct sk_buff *skb, struct netdev_queue *txq)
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
	if (!ipoib_addr_is_multicast(&dest))
		ipoib_peers_send(&iface->peers, &dest, skb, txq);
	else if (likely(ipoib_ud_serves(iface->ud, txq)))
		ipoib_multicast_send(&iface->groups, &dest, skb);
	else
		ipoib_tx_detour(iface, &dest, skb);
}

/* Connections outlast connected mode for a moment, while they send what they have. */
static bool ipoib_may_connect(const struct ipoib_iface *iface, const struct sk_buff *skb)
{
	return (READ_ONCE(iface->ctx.connected) || READ_ONCE(iface->cm.outgoing)) &&
	       skb_headlen(skb) >= IPOIB_HEADER_LEN && *skb->data & (IPOIB_FLAG_RC >> 24) &&
	       !ipoib_skb_is_arp_or_nd(skb);
}

/* A peer's connection decides its queue. Datagrams on verbs all use the first. */
u16 ipoib_select_queue(struct net_device *dev, struct sk_buff *skb, struct net_device *sb_dev)
{
	struct ipoib_iface *iface = ipoib_priv(dev);

	if (ipoib_may_connect(iface, skb))
		return ipoib_peers_queue(&iface->peers, skb);
	return ipoib_ud_is_accelerated(iface->ud) ? netdev_pick_tx(dev, skb, sb_dev) : 0;
}

netdev_tx_t ipoib_start_xmit(struct sk_buff *skb, struct net_device *dev)
{
	unsigned int queue = skb_get_queue_mapping(skb);
	struct netdev_queue *txq = netdev_get_tx_queue(dev, queue);
	struct ipoib_iface *iface = ipoib_priv(dev);
	bool more = netdev_xmit_more();
	struct ipoib_conn_channel *channel;

	ipoib_tx_route(iface, skb, txq);
	/* Even if this packet was dropped or queued, earlier ones may still need the doorbell. */
	if (more && !netif_xmit_stopped(txq))
		return NETDEV_TX_OK;
	if (iface->accel && !ipoib_accel_queue_is_empty(&iface->accel->queues[queue]))
		ipoib_accel_flush_queue(iface->accel, queue);
	if (!queue)
		ipoib_channel_flush(&iface->channel);
	channel = ipoib_channel_at(&iface->cm.channels, queue);
	if (channel)
		ipoib_channel_flush(&channel->base);
	return NETDEV_TX_OK;
}

/* A GSO packet must be fit for a datagram, which any may become. Connections take them all. */
netdev_features_t ipoib_features_check(struct sk_buff *skb, struct net_device *dev,
				       netdev_features_t features)
{
	struct ipoib_iface *iface = ipoib_priv(dev);

	if (skb_is_gso(skb) && !iface->ud->ops->can_segment(iface->ud, skb))
		features &= ~NETIF_F_GSO_MASK;
	return features;
}
