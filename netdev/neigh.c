// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The stack flushes its neighbours when the carrier goes off, and the ARP or ND request for
 * the next packet is then lost. An outage of a few milliseconds would stall that flow until
 * the request is repeated, a second later. So when the carrier returns, the driver solicits
 * each unresolved neighbour itself.
 */
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <net/neighbour.h>

#include "lib/solicit.h"
#include "netdev/netdev.h"

/* A neighbour that is waiting for an answer, with a reference */
struct ipoib_unresolved {
	struct list_head node;
	struct neighbour *neigh;
};

struct ipoib_neigh_search {
	const struct net_device *dev;
	struct list_head found;
};

/* Without memory, the neighbour waits for the stack to repeat its request. */
static void ipoib_neigh_collect(struct neighbour *neigh, void *context)
{
	struct ipoib_neigh_search *search = context;
	struct ipoib_unresolved *unresolved;

	if (neigh->dev != search->dev || READ_ONCE(neigh->nud_state) != NUD_INCOMPLETE ||
	    !NEIGH_VAR(neigh->parms, MCAST_PROBES))
		return;
	unresolved = kmalloc(sizeof(*unresolved), GFP_ATOMIC | __GFP_NOWARN);
	if (!unresolved)
		return;
	unresolved->neigh = neigh_clone(neigh);
	list_add_tail(&unresolved->node, &search->found);
}

/* neigh_for_each() holds the table's lock, which sending may need, so this sends afterwards. */
static void ipoib_neigh_solicit_all(struct neigh_table *table, const struct net_device *dev)
{
	struct ipoib_neigh_search search = { dev, LIST_HEAD_INIT(search.found) };
	struct ipoib_unresolved *unresolved, *next;

	neigh_for_each(table, ipoib_neigh_collect, &search);
	list_for_each_entry_safe(unresolved, next, &search.found, node) {
		rcu_read_lock();
		ipoib_solicit(unresolved->neigh, NULL);
		rcu_read_unlock();
		neigh_release(unresolved->neigh);
		kfree(unresolved);
	}
}

/* NETDEV_CHANGE comes once the qdisc is running, which it is not yet at netif_carrier_on(). */
static int ipoib_neigh_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *dev = netdev_notifier_info_to_dev(info);
	struct inet6_dev *in6_dev;
	struct in_device *in_dev;

	if (event != NETDEV_CHANGE || !ipoib_iface_of(dev) || !netif_carrier_ok(dev))
		return NOTIFY_DONE;

	in_dev = __in_dev_get_rtnl(dev);
	if (in_dev)
		ipoib_neigh_solicit_all(in_dev->arp_parms->tbl, dev);
	in6_dev = __in6_dev_get(dev);
	if (in6_dev)
		ipoib_neigh_solicit_all(in6_dev->nd_parms->tbl, dev);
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
