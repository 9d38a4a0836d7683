// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/icmpv6.h>
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <net/arp.h>
#include <net/icmp.h>

#include "ipoib.h"

/* Packets beyond these get no answer; their senders' next ones will. */
#define IPOIB_PMTU_QUEUE	32

/* The limit to tell of, or 0 for the copy of a packet whose next hop is to be solicited */
static unsigned int *ipoib_pmtu_of(struct sk_buff *skb)
{
	return (unsigned int *)skb->cb;
}

/* With a reference, or NULL. Under RCU. */
static struct neighbour *ipoib_next_hop(struct sk_buff *skb)
{
	struct dst_entry *dst = skb_dst(skb);

	if (!dst->ops->neigh_lookup || dst->dev->type != ARPHRD_INFINIBAND ||
	    (skb->protocol != htons(ETH_P_IP) && skb->protocol != htons(ETH_P_IPV6)))
		return NULL;
	return dst_neigh_lookup_skb(dst, skb);
}

/* To the solicited-node group, because only then does the answer name its sender */
static void ipoib_solicit6(struct net_device *dev, const struct in6_addr *target)
{
	struct in6_addr group, source;
	struct sk_buff *skb;

	if (ipv6_dev_get_saddr(dev_net(dev), dev, target, 0, &source))
		return;
	addrconf_addr_solict_mult(target, &group);
	skb = ndisc_ns_create(dev, target, &source, 0);
	if (skb)
		ndisc_send_skb(skb, &group, &source);
}

static void ipoib_solicit4(struct net_device *dev, const __be32 *target, const u8 *link_addr)
{
	arp_send(ARPOP_REQUEST, ETH_P_ARP, *target, dev,
		 inet_select_addr(dev, *target, RT_SCOPE_LINK), link_addr, dev->dev_addr, NULL);
}

static void ipoib_solicit_next_hop(struct sk_buff *skb)
{
	struct neighbour *neigh = ipoib_next_hop(skb);

	if (!neigh)
		return;
	if (neigh->tbl->family == AF_INET)
		ipoib_solicit4(neigh->dev, (const void *)neigh->primary_key, skb->data);
	else if (IS_ENABLED(CONFIG_IPV6) && neigh->tbl->family == AF_INET6)
		ipoib_solicit6(neigh->dev, (const void *)neigh->primary_key);
	neigh_release(neigh);
}

/*
 * Whether the next hop has had a new link address since @skb was addressed. What
 * the old one can take says nothing about the route. Under RCU.
 */
static bool ipoib_pmtu_is_outdated(struct sk_buff *skb)
{
	struct neighbour *neigh = ipoib_next_hop(skb);
	char now[INFINIBAND_ALEN];
	bool known;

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

static void ipoib_pmtu_free(struct sk_buff *skb)
{
	if (*ipoib_pmtu_of(skb))
		kfree_skb_reason(skb, SKB_DROP_REASON_PKT_TOO_BIG);
	else
		consume_skb(skb);
}

static void ipoib_pmtu_run(struct ipoib_task *task)
{
	struct ipoib_iface *iface = container_of(task, typeof(*iface), pmtu.task);
	struct sk_buff *skb = ipoib_pmtu_take(iface);

	if (!skb)
		return;
	rcu_read_lock();
	local_bh_disable();
	if (!*ipoib_pmtu_of(skb))
		ipoib_solicit_next_hop(skb);
	else if (!ipoib_pmtu_is_outdated(skb))
		ipoib_pmtu_tell(iface, skb);
	local_bh_enable();
	rcu_read_unlock();
	ipoib_pmtu_free(skb);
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

/* Has ARP or ND sent to the next hop of @skb, which stays the caller's; transmit lock */
void ipoib_pmtu_solicit(struct ipoib_iface *iface, struct sk_buff *skb)
{
	if (skb_queue_len(&iface->pmtu.packets) >= IPOIB_PMTU_QUEUE || !skb_dst_force(skb))
		return;
	skb = skb_clone(skb, GFP_ATOMIC | __GFP_NOWARN);
	if (!skb)
		return;
	*ipoib_pmtu_of(skb) = 0;
	__skb_queue_tail(&iface->pmtu.packets, skb);
	ipoib_task_kick(&iface->pmtu.task);
}

/* No packet may be on its way here any more. */
void ipoib_pmtu_flush(struct ipoib_iface *iface)
{
	struct sk_buff *skb;

	while ((skb = ipoib_pmtu_take(iface)))
		ipoib_pmtu_free(skb);
	ipoib_task_cancel(&iface->pmtu.task);
}

void ipoib_pmtu_init(struct ipoib_iface *iface)
{
	__skb_queue_head_init(&iface->pmtu.packets);
	ipoib_task_init(&iface->pmtu.task, &iface->scheduler, ipoib_pmtu_run);
}
