// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <net/arp.h>
#include <net/ndisc.h>

#include "lib/solicit.h"

/* Always multicast, because only then must the advertisement carry the link address. */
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

/**
 * ipoib_solicit() - send one ARP request or neighbour solicitation
 * @neigh: the neighbour to ask for
 * @link_addr: where to send an ARP request, or NULL to broadcast it
 *
 * Context: RCU read side, with no transmit lock and no lock of the neighbour table held.
 */
void ipoib_solicit(const struct neighbour *neigh, const u8 *link_addr)
{
	if (neigh->tbl->family == AF_INET)
		ipoib_solicit4(neigh->dev, (const void *)neigh->primary_key, link_addr);
	else if (IS_ENABLED(CONFIG_IPV6) && neigh->tbl->family == AF_INET6)
		ipoib_solicit6(neigh->dev, (const void *)neigh->primary_key);
}
