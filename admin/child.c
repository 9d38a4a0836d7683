// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Child interfaces. A child is a complete interface with its own QP, bound to one P_Key. It
 * follows the parent up and down, and on the accelerated path it receives through its queues.
 */
#include "admin/admin.h"
#include "lib/compat.h"
#include "netdev/netdev.h"

/* Registers a child. A @guid of 0 means the parent's. If this fails, the caller frees @dev. */
int ipoib_child_register(struct net_device *dev, struct ipoib_iface *parent, u16 pkey,
			 __be64 guid)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	int err;

	if (!memchr_inv(dev->broadcast, 0, INFINIBAND_ALEN))
		memcpy(dev->broadcast, parent->ctx.dev->broadcast, INFINIBAND_ALEN);
	iface->parent = parent;
	iface->config.pkey = pkey | IPOIB_PKEY_FULL;
	iface->config.guid = guid ?: parent->config.guid;
	err = ipoib_netdev_register(dev, parent->ctx.hca.device, parent->ctx.hca.port);
	if (!err)
		ipoib_ethtool_adopt(iface);
	return err;
}

static void ipoib_child_follow(struct ipoib_iface *child, bool up)
{
	unsigned int flags = netif_get_flags(child->ctx.dev);
	int err;

	if (!!(flags & IFF_UP) == up)
		return;
	err = dev_change_flags(child->ctx.dev, flags ^ IFF_UP, NULL);
	if (err)
		ipoib_warn(&child->ctx, "cannot come up with its parent (%pe)", ERR_PTR(err));
}

/* This is a notifier because in ndo_stop() the children may be closing in the parent's batch. */
static int ipoib_children_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct ipoib_iface *parent = ipoib_iface_of(netdev_notifier_info_to_dev(info));
	struct ipoib_iface *iface;

	if (!parent || parent->parent || (event != NETDEV_UP && event != NETDEV_DOWN))
		return NOTIFY_DONE;
	list_for_each_entry(iface, &ipoib_ifaces, node)
		if (iface->parent == parent)
			ipoib_child_follow(iface, event == NETDEV_UP);
	return NOTIFY_DONE;
}

static struct notifier_block ipoib_children_notifier = {
	.notifier_call = ipoib_children_event,
};

int ipoib_children_register(void)
{
	return register_netdevice_notifier(&ipoib_children_notifier);
}

void ipoib_children_unregister(void)
{
	unregister_netdevice_notifier(&ipoib_children_notifier);
}
