// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/icmpv6.h>
#include <net/icmp.h>

#include "ipoib.h"

/* Packets beyond these get no answer; their senders' next ones will. */
#define IPOIB_PMTU_QUEUE	32

static unsigned int *ipoib_pmtu_of(struct sk_buff *skb)
{
	return (unsigned int *)skb->cb;
}

/*
 * Whether the next hop has had a new link address since @skb was addressed. What
 * the old one can take says nothing about the route. Under RCU.
 */
static bool ipoib_pmtu_is_outdated(struct sk_buff *skb)
{
	struct dst_entry *dst = skb_dst(skb);
	char now[INFINIBAND_ALEN];
	struct neighbour *neigh;
	bool known;

	if (!dst->ops->neigh_lookup ||
	    (skb->protocol != htons(ETH_P_IP) && skb->protocol != htons(ETH_P_IPV6)))
		return false;
	neigh = dst_neigh_lookup_skb(dst, skb);
	if (!neigh)
		return false;
	known = neigh->dev->addr_len == sizeof(now) && (READ_ONCE(neigh->nud_state) & NUD_VALID);
	if (known)
		neigh_ha_snapshot(now, neigh, neigh->dev);
	neigh_release(neigh);
	return known && memcmp(now, skb->data, sizeof(now));
}

static void ipoib_pmtu_tell(struct ipoib_iface *iface, struct sk_buff *skb)
{
	unsigned int mtu = *ipoib_pmtu_of(skb);

	ipoib_note(iface, "a packet is too long for %pI6c; telling its sender that %u bytes fit",
		   skb->data + offsetof(struct ipoib_addr, gid), mtu);
	skb_pull(skb, IPOIB_HEADER_LEN);

	/* The route matters where ICMP is not sent, as for IPv4 multicast. */
	skb_dst_update_pmtu_no_confirm(skb, mtu);
	if (skb->protocol == htons(ETH_P_IP))
		icmp_ndo_send(skb, ICMP_DEST_UNREACH, ICMP_FRAG_NEEDED, htonl(mtu));
	else if (skb->protocol == htons(ETH_P_IPV6))
		icmpv6_ndo_send(skb, ICMPV6_PKT_TOOBIG, 0, mtu);
}

static struct sk_buff *ipoib_pmtu_take(struct ipoib_iface *iface)
{
	struct sk_buff *skb;

	ipoib_tx_lock(iface);
	skb = __skb_dequeue(&iface->pmtu.packets);
	ipoib_tx_unlock(iface);
	return skb;
}

static void ipoib_pmtu_run(struct ipoib_task *task)
{
	struct ipoib_iface *iface = container_of(task, typeof(*iface), pmtu.task);
	struct sk_buff *skb = ipoib_pmtu_take(iface);

	if (!skb)
		return;
	rcu_read_lock();
	local_bh_disable();
	if (!ipoib_pmtu_is_outdated(skb))
		ipoib_pmtu_tell(iface, skb);
	local_bh_enable();
	rcu_read_unlock();
	kfree_skb_reason(skb, SKB_DROP_REASON_PKT_TOO_BIG);
	ipoib_task_kick(task);
}

/*
 * Consumes @skb, under the transmit lock. In datagram mode it can only have
 * been overtaken by a change of the MTU, and the route should not remember that.
 */
void ipoib_pmtu_drop(struct ipoib_iface *iface, struct sk_buff *skb, unsigned int frame_limit)
{
	if (!iface->connected || skb_queue_len(&iface->pmtu.packets) >= IPOIB_PMTU_QUEUE ||
	    !skb_dst_force(skb)) {
		ipoib_drop(iface, skb, IPOIB_TX_TOO_LONG);
		return;
	}
	ipoib_count(iface, IPOIB_TX_TOO_LONG);
	*ipoib_pmtu_of(skb) = frame_limit - IPOIB_ENCAP_LEN;
	__skb_queue_tail(&iface->pmtu.packets, skb);
	ipoib_task_kick(&iface->pmtu.task);
}

/* No packet may be on its way here any more. */
void ipoib_pmtu_flush(struct ipoib_iface *iface)
{
	struct sk_buff *skb;

	while ((skb = ipoib_pmtu_take(iface)))
		kfree_skb_reason(skb, SKB_DROP_REASON_PKT_TOO_BIG);
	ipoib_task_cancel(&iface->pmtu.task);
}

void ipoib_pmtu_init(struct ipoib_iface *iface)
{
	__skb_queue_head_init(&iface->pmtu.packets);
	ipoib_task_init(&iface->pmtu.task, &iface->agenda, ipoib_pmtu_run);
}
