// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Tells RDMA-CM which netdev an incoming request is for. Without that it refuses them all. */
#include <linux/inetdevice.h>
#include <net/addrconf.h>

#include "netdev/netdev.h"

struct ipoib_search {
	const struct sockaddr *addr;
	struct net_device *found;
};

static bool ipoib_dev_has_address(struct net_device *dev, const struct sockaddr *addr)
{
	const struct sockaddr_in6 *in6 = (const void *)addr;
	const struct sockaddr_in *in = (const void *)addr;
	struct in_device *in_dev = __in_dev_get_rcu(dev);

	if (addr->sa_family == AF_INET)
		return in_dev && inet_confirm_addr(dev_net(dev), in_dev, 0, in->sin_addr.s_addr,
						   RT_SCOPE_HOST);
	return IS_ENABLED(CONFIG_IPV6) && addr->sa_family == AF_INET6 &&
	       ipv6_chk_addr(dev_net(dev), &in6->sin6_addr, dev, true);
}

static int ipoib_search_visit(struct net_device *dev, struct netdev_nested_priv *priv)
{
	struct ipoib_search *search = priv->data;

	if (!search->found && ipoib_dev_has_address(dev, search->addr))
		search->found = dev;
	return !!search->found;
}

/* Looks at @dev and everything that is stacked on it. */
static void ipoib_search_from(struct net_device *dev, struct ipoib_search *search)
{
	struct netdev_nested_priv priv = { .data = search };

	if (search->addr && !ipoib_search_visit(dev, &priv))
		netdev_walk_all_upper_dev_rcu(dev, ipoib_search_visit, &priv);
}

/* A bond holds the IP addresses for its slaves, but a VRF's slaves keep their own. */
static struct net_device *ipoib_address_holder(struct net_device *dev)
{
	struct net_device *master = netdev_master_upper_dev_get_rcu(dev);

	return master && !netif_is_l3_master(master) ? master : dev;
}

static bool ipoib_iface_matches(const struct ipoib_iface *iface, u16 pkey, const union ib_gid *gid)
{
	const struct ipoib_addr *own = (const void *)iface->ctx.dev->dev_addr;

	return (pkey | IPOIB_PKEY_FULL) == ipoib_synced_pkey(&iface->sync) &&
	       (!gid || !memcmp(gid, own->gid, sizeof(*gid)));
}

/**
 * ipoib_lookup() - find the netdev that an incoming RDMA-CM request is for
 * @device: the HCA that received the request
 * @port: its port
 * @pkey: the request's P_Key
 * @gid: its destination GID, or NULL
 * @addr: its destination IP address, or NULL
 * @client_data: unused
 *
 * Context: takes only RCU, as RDMA-CM's users may wait for its callbacks under the RTNL.
 * Return: the netdev, with a reference held, or NULL.
 */
struct net_device *ipoib_lookup(struct ib_device *device, u32 port, u16 pkey,
				const union ib_gid *gid, const struct sockaddr *addr,
				void *client_data)
{
	struct ipoib_search search = { .addr = addr };
	struct net_device *match = NULL;
	struct ipoib_iface *iface;
	unsigned int matches = 0;

	rcu_read_lock();
	list_for_each_entry_rcu(iface, &ipoib_ifaces, node) {
		if (iface->ctx.hca.device != device || iface->ctx.hca.port != port ||
		    !ipoib_iface_matches(iface, pkey, gid))
			continue;
		matches++;
		match = ipoib_address_holder(iface->ctx.dev);
		ipoib_search_from(iface->ctx.dev, &search);
	}
	/* Interfaces that share a P_Key and a GID differ only in their IP addresses. */
	if (matches > 1)
		match = search.found;
	dev_hold(match);
	rcu_read_unlock();
	return match;
}
