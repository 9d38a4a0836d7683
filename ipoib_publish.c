// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/rtnetlink.h>

#include "ipoib.h"
#include "ipoib_compat.h"

u16 ipoib_published_pkey(const struct ipoib_iface *iface)
{
	return READ_ONCE(iface->publisher.shown.pkey);
}

/* The administrator's MTU, as far as the link allows it; RTNL */
unsigned int ipoib_allowed_mtu(const struct ipoib_iface *iface)
{
	if (iface->connected)
		return iface->publisher.admin_mtu;
	return min_t(unsigned int, iface->publisher.admin_mtu, iface->publisher.shown.group_mtu);
}

static void ipoib_set_broadcast(struct net_device *dev, u16 pkey)
{
	struct ipoib_addr broadcast = ipoib_broadcast_addr(pkey);

	memcpy(dev->broadcast, &broadcast, sizeof(broadcast));
}

/*
 * The stack derives every group's address from the broadcast address. These
 * notifiers make it withdraw its groups and derive them again.
 */
static void ipoib_publish_pkey(struct net_device *dev, u16 pkey)
{
	call_netdevice_notifiers(NETDEV_PRE_TYPE_CHANGE, dev);
	ipoib_set_broadcast(dev, pkey);
	call_netdevice_notifiers(NETDEV_POST_TYPE_CHANGE, dev);
}

/* Gives the netdev the allowed MTU; RTNL */
void ipoib_publish_mtu(struct ipoib_iface *iface)
{
	unsigned int admin_mtu = iface->publisher.admin_mtu;
	unsigned int mtu = ipoib_allowed_mtu(iface);
	int err;

	/* This comes back through ndo_change_mtu(), as if from the administrator. */
	err = dev_set_mtu(iface->dev, mtu);
	iface->publisher.admin_mtu = admin_mtu;
	if (err)
		ipoib_warn(iface, "cannot set the MTU to %u (%pe); an upper device may object",
			   mtu, ERR_PTR(err));
}

/* A bond's addresses are on the bond. */
static void ipoib_notify_peers(struct net_device *dev)
{
	struct net_device *master = netdev_master_upper_dev_get(dev);

	__netdev_notify_peers(master && netif_is_bond_master(master) ? master : dev);
}

/* Under the RTNL. Notifiers may call back into the driver, so they run without the mutex. */
void ipoib_publish_now(struct ipoib_iface *iface)
{
	struct ipoib_publisher *publisher = &iface->publisher;
	struct net_device *dev = iface->dev;
	struct ipoib_identity old, new;
	bool announce;

	ipoib_lock(iface);
	old = publisher->shown;
	new = publisher->wanted;
	announce = publisher->announce;
	publisher->announce = false;
	publisher->busy = memcmp(&new, &old, sizeof(new));
	publisher->shown = new;
	ipoib_unlock(iface);

	if (new.pkey != old.pkey)
		ipoib_publish_pkey(dev, new.pkey);
	if (!ipoib_addr_equal(&new.addr, &old.addr))
		dev_addr_set(dev, (const u8 *)&new.addr);
	if (new.pkey != old.pkey || !ipoib_addr_equal(&new.addr, &old.addr))
		call_netdevice_notifiers(NETDEV_CHANGEADDR, dev);
	if (new.group_mtu != old.group_mtu)
		ipoib_publish_mtu(iface);
	if (announce && netif_running(dev))
		ipoib_notify_peers(dev);

	ipoib_lock(iface);
	publisher->busy = false;
	ipoib_unlock(iface);
	ipoib_task_rush(publisher->owner);
}

static void ipoib_publish_work(struct work_struct *work)
{
	struct ipoib_iface *iface = container_of(work, typeof(*iface), publisher.work);

	rtnl_lock();
	if (iface->dev->reg_state == NETREG_REGISTERED)
		ipoib_publish_now(iface);
	rtnl_unlock();
}

/* Returns whether the netdev already has @identity. If not, it soon will. */
bool ipoib_publish(struct ipoib_iface *iface, const struct ipoib_identity *identity)
{
	struct ipoib_publisher *publisher = &iface->publisher;

	ipoib_assert_locked(iface);
	publisher->wanted = *identity;
	if (!memcmp(identity, &publisher->shown, sizeof(*identity)))
		return !publisher->busy;
	queue_work(system_dfl_wq, &publisher->work);
	return false;
}

/* Sends gratuitous ARP and unsolicited neighbour advertisements. */
void ipoib_announce(struct ipoib_iface *iface)
{
	ipoib_assert_locked(iface);
	iface->publisher.announce = true;
	queue_work(system_dfl_wq, &iface->publisher.work);
}

/* The netdev is not registered yet, so it is simply written to. */
void ipoib_publisher_init(struct ipoib_iface *iface, struct ipoib_task *owner,
			  const struct ipoib_identity *identity)
{
	struct ipoib_publisher *publisher = &iface->publisher;

	INIT_WORK(&publisher->work, ipoib_publish_work);
	publisher->owner = owner;
	publisher->wanted = *identity;
	publisher->shown = *identity;
	publisher->admin_mtu = identity->group_mtu;

	dev_addr_set(iface->dev, (const u8 *)&identity->addr);
	ipoib_set_broadcast(iface->dev, identity->pkey);
	iface->dev->mtu = identity->group_mtu;
}

/* Outside the RTNL, unless the netdev never got registered */
void ipoib_publisher_cleanup(struct ipoib_iface *iface)
{
	cancel_work_sync(&iface->publisher.work);
}
