// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The transmit entry point: validates each packet, and passes it to its group or peer. */
#include "netdev/netdev.h"

/* The link header is never written to, so that the packet may be a clone. */
static __always_inline void ipoib_tx_route(struct ipoib_iface *iface, struct sk_buff *skb)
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

/* Whether a packet may need one of the channel's rings, which the first queue's lock guards */
static bool ipoib_needs_channel(const struct ipoib_iface *iface, const struct sk_buff *skb)
{
	if (!ipoib_ud_is_accelerated(iface->ud))
		return true;
	return READ_ONCE(iface->backend.connects) &&
	       (skb_headlen(skb) < IPOIB_HEADER_LEN || *skb->data & (IPOIB_FLAG_RC >> 24));
}

/* Only a netdev with the accelerated path has more than one queue. */
u16 ipoib_select_queue(struct net_device *dev, struct sk_buff *skb, struct net_device *sb_dev)
{
	return ipoib_needs_channel(ipoib_priv(dev), skb) ? 0 : netdev_pick_tx(dev, skb, sb_dev);
}

/*
 * For such a packet on another queue: the mode or the back end has changed since its queue was
 * chosen, or a filter has chosen it. The verbs back end cannot stop that queue, so it drops.
 */
static noinline void ipoib_tx_detour(struct ipoib_iface *iface, struct sk_buff *skb)
{
	struct netdev_queue *txq = iface->channel.txq;

	spin_lock_nested(&txq->_xmit_lock, SINGLE_DEPTH_NESTING);
	if (!ipoib_ud_is_accelerated(iface->ud) && netif_tx_queue_stopped(txq))
		ipoib_drop(&iface->ctx, skb, IPOIB_TX_PENDING_FULL);
	else
		ipoib_tx_route(iface, skb);
	ipoib_channel_flush(&iface->channel);
	spin_unlock(&txq->_xmit_lock);
}

netdev_tx_t ipoib_start_xmit(struct sk_buff *skb, struct net_device *dev)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	unsigned int queue = skb_get_queue_mapping(skb);
	bool more = netdev_xmit_more();

	if (queue && unlikely(ipoib_needs_channel(iface, skb)))
		ipoib_tx_detour(iface, skb);
	else
		ipoib_tx_route(iface, skb);
	/* Even if this packet was dropped or queued, earlier ones may still need the doorbell. */
	if (more && !netif_xmit_stopped(netdev_get_tx_queue(dev, queue)))
		return NETDEV_TX_OK;
	if (iface->accel && !ipoib_accel_queue_is_empty(&iface->accel->queues[queue]))
		ipoib_accel_flush_queue(iface->accel, queue);
	if (!queue)
		ipoib_channel_flush(&iface->channel);
	return NETDEV_TX_OK;
}

netdev_features_t ipoib_features_check(struct sk_buff *skb, struct net_device *dev,
				       netdev_features_t features)
{
	struct ipoib_iface *iface = ipoib_priv(dev);

	if (skb_is_gso(skb) && !iface->ud->ops->can_segment(iface->ud, skb))
		features &= ~NETIF_F_GSO_MASK;
	return features;
}
