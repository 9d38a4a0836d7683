// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/icmpv6.h>
#include <net/icmp.h>

#include "lib/pmtu.h"
#include "lib/solicit.h"
#include "lib/wire.h"

/* Packets beyond this many get no ICMP error; a later packet from the same sender will. */
#define IPOIB_PMTU_QUEUE	32

/* The MTU to report, or 0 in the clone of a packet whose next hop is to be solicited */
static unsigned int *ipoib_pmtu_of(struct sk_buff *skb)
{
	return (unsigned int *)skb->cb;
}

/* Returns the packet's neighbour with a reference held, or NULL. Called under RCU. */
static struct neighbour *ipoib_next_hop(struct sk_buff *skb)
{
	struct dst_entry *dst = skb_dst(skb);

	if (!dst->ops->neigh_lookup || dst->dev->type != ARPHRD_INFINIBAND ||
	    (skb->protocol != htons(ETH_P_IP) && skb->protocol != htons(ETH_P_IPV6)))
		return NULL;
	return dst_neigh_lookup_skb(dst, skb);
}

static void ipoib_solicit_next_hop(struct sk_buff *skb)
{
	struct neighbour *neigh = ipoib_next_hop(skb);

	if (!neigh)
		return;
	ipoib_solicit(neigh, skb->data);
	neigh_release(neigh);
}

/*
 * Whether the next hop's link address has changed since @skb was built. If so, the old
 * address's MTU must not be applied to the route. Called under RCU.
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

static void ipoib_pmtu_report(struct ipoib_pmtu *pmtu, struct sk_buff *skb)
{
	unsigned int mtu = *ipoib_pmtu_of(skb);

	ipoib_note(pmtu->ctx,
		   "a packet is too long for %pI6c; telling its sender that %u bytes fit",
		   skb->data + offsetof(struct ipoib_addr, gid), mtu);
	skb_pull(skb, IPOIB_HEADER_LEN);

	/*
	 * Update the route directly too, since some packets, such as IPv4 multicast, get no
	 * ICMP.
	 */
	skb_dst_update_pmtu_no_confirm(skb, mtu);
	if (skb->protocol == htons(ETH_P_IP))
		icmp_ndo_send(skb, ICMP_DEST_UNREACH, ICMP_FRAG_NEEDED, htonl(mtu));
	else if (skb->protocol == htons(ETH_P_IPV6))
		icmpv6_ndo_send(skb, ICMPV6_PKT_TOOBIG, 0, mtu);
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
	struct ipoib_pmtu *pmtu = container_of(task, typeof(*pmtu), task);
	struct sk_buff *skb = skb_dequeue(&pmtu->packets);

	if (!skb)
		return;
	rcu_read_lock();
	local_bh_disable();
	if (!*ipoib_pmtu_of(skb))
		ipoib_solicit_next_hop(skb);
	else if (!ipoib_pmtu_is_outdated(skb))
		ipoib_pmtu_report(pmtu, skb);
	local_bh_enable();
	rcu_read_unlock();
	ipoib_pmtu_free(skb);
	ipoib_task_kick(task);
}

/**
 * ipoib_pmtu_drop() - drop a packet that is too long, and report the MTU to its sender
 * @pmtu: the interface's path MTU state
 * @skb: the packet, which is consumed
 * @frame_limit: the longest frame that the destination takes
 *
 * Nothing is reported in datagram mode. There the packet can only have raced with a change of
 * the interface's MTU, which the route should not remember.
 *
 * Context: Transmit path; does not sleep.
 */
void ipoib_pmtu_drop(struct ipoib_pmtu *pmtu, struct sk_buff *skb, unsigned int frame_limit)
{
	if (!READ_ONCE(pmtu->ctx->connected) ||
	    skb_queue_len_lockless(&pmtu->packets) >= IPOIB_PMTU_QUEUE || !skb_dst_force(skb)) {
		ipoib_drop(pmtu->ctx, skb, IPOIB_TX_TOO_LONG);
		return;
	}
	ipoib_count(pmtu->ctx, IPOIB_TX_TOO_LONG);
	*ipoib_pmtu_of(skb) = frame_limit - IPOIB_ENCAP_LEN;
	skb_queue_tail(&pmtu->packets, skb);
	ipoib_task_kick(&pmtu->task);
}

/* Schedules ARP or ND for the next hop of @skb, which is not consumed. Does not sleep. */
void ipoib_pmtu_solicit(struct ipoib_pmtu *pmtu, struct sk_buff *skb)
{
	if (skb_queue_len_lockless(&pmtu->packets) >= IPOIB_PMTU_QUEUE || !skb_dst_force(skb))
		return;
	skb = skb_clone(skb, GFP_ATOMIC | __GFP_NOWARN);
	if (!skb)
		return;
	*ipoib_pmtu_of(skb) = 0;
	skb_queue_tail(&pmtu->packets, skb);
	ipoib_task_kick(&pmtu->task);
}

/* Drops the queued packets. The caller holds the mutex, and has stopped the transmit path. */
void ipoib_pmtu_flush(struct ipoib_pmtu *pmtu)
{
	struct sk_buff *skb;

	while ((skb = skb_dequeue(&pmtu->packets)))
		ipoib_pmtu_free(skb);
	ipoib_task_cancel(&pmtu->task);
}

void ipoib_pmtu_init(struct ipoib_pmtu *pmtu, struct ipoib_ctx *ctx)
{
	pmtu->ctx = ctx;
	skb_queue_head_init(&pmtu->packets);
	ipoib_task_init(&pmtu->task, &ctx->scheduler, ipoib_pmtu_run);
}
