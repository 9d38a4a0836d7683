// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The stack forgets its neighbours when the carrier falls, and the next packet
 * asks for one into the void. A repair of a few milliseconds would then stop
 * that flow until the request is repeated, a second later.
 */
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <net/neighbour.h>

#include "ipoib.h"
#include "netdev/neigh.h"
#include "netdev/netdev.h"

/* The timer's handler looks at the state itself, so running it early is always safe. */
static void ipoib_neigh_hurry(struct neighbour *neigh, void *dev)
{
	if (neigh->dev == dev && READ_ONCE(neigh->nud_state) == NUD_INCOMPLETE)
		mod_timer_pending(&neigh->timer, jiffies);
}

/* This event follows the start of the qdisc, which the carrier itself does not. */
static int ipoib_neigh_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *dev = netdev_notifier_info_to_dev(info);
	struct inet6_dev *in6_dev;
	struct in_device *in_dev;

	if (event != NETDEV_CHANGE || !ipoib_iface_of(dev) || !netif_carrier_ok(dev))
		return NOTIFY_DONE;

	in_dev = __in_dev_get_rtnl(dev);
	if (in_dev)
		neigh_for_each(in_dev->arp_parms->tbl, ipoib_neigh_hurry, dev);
	in6_dev = __in6_dev_get(dev);
	if (in6_dev)
		neigh_for_each(in6_dev->nd_parms->tbl, ipoib_neigh_hurry, dev);
	return NOTIFY_DONE;
}

static struct notifier_block ipoib_neigh_notifier = {
	.notifier_call = ipoib_neigh_event,
};

int ipoib_neigh_register(void)
{
	return register_netdevice_notifier(&ipoib_neigh_notifier);
}

void ipoib_neigh_unregister(void)
{
	unregister_netdevice_notifier(&ipoib_neigh_notifier);
}
