// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/rtnetlink.h>

#include "ipoib.h"
#include "lib/compat.h"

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

/*
 * The stack derives every group's address from the broadcast address. These
 * notifiers make it withdraw its groups and derive them again.
 */
static void ipoib_publish_broadcast(struct net_device *dev, const struct ipoib_addr *broadcast)
{
	call_netdevice_notifiers(NETDEV_PRE_TYPE_CHANGE, dev);
	memcpy(dev->broadcast, broadcast, sizeof(*broadcast));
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

static struct net_device *ipoib_bond_of(struct net_device *dev)
{
	struct net_device *master = netdev_master_upper_dev_get(dev);

	return master && netif_is_bond_master(master) ? master : NULL;
}

/*
 * A bond has its active slave's address. It reads that only when it changes
 * slaves, and ignores dev_set_mac_address(), so it is given the new one here.
 */
static void ipoib_publish_addr(struct net_device *dev, const struct ipoib_addr *addr)
{
	struct net_device *bond = ipoib_bond_of(dev);
	bool active = bond && !memcmp(bond->dev_addr, dev->dev_addr, sizeof(*addr));

	dev_addr_set(dev, (const u8 *)addr);
	if (active) {
		dev_addr_set(bond, (const u8 *)addr);
		call_netdevice_notifiers(NETDEV_CHANGEADDR, bond);
	}
}

/* Under the RTNL. Notifiers may call back into the driver, so they run without the mutex. */
void ipoib_publish_now(struct ipoib_iface *iface)
{
	struct ipoib_publisher *publisher = &iface->publisher;
	struct net_device *dev = iface->dev;
	struct ipoib_identity old, new;
	bool announce, new_addr, new_broadcast;

	ipoib_lock(iface);
	old = publisher->shown;
	new = publisher->wanted;
	announce = publisher->announce;
	publisher->announce = false;
	publisher->busy = memcmp(&new, &old, sizeof(new));
	publisher->shown = new;
	ipoib_unlock(iface);

	new_broadcast = !ipoib_addr_equal(&new.broadcast, &old.broadcast);
	new_addr = !ipoib_addr_equal(&new.addr, &old.addr);
	if (new_broadcast)
		ipoib_publish_broadcast(dev, &new.broadcast);
	if (new_addr)
		ipoib_publish_addr(dev, &new.addr);
	if (new_broadcast || new_addr)
		call_netdevice_notifiers(NETDEV_CHANGEADDR, dev);
	if (new.group_mtu != old.group_mtu)
		ipoib_publish_mtu(iface);
	/* A bond's IP addresses are on the bond. */
	if (announce && netif_running(dev))
		__netdev_notify_peers(ipoib_bond_of(dev) ?: dev);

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

/* Whether the netdev has what was last asked for; mutex */
bool ipoib_publish_is_current(const struct ipoib_iface *iface)
{
	const struct ipoib_publisher *publisher = &iface->publisher;

	return !publisher->busy &&
	       !memcmp(&publisher->wanted, &publisher->shown, sizeof(publisher->shown));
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
	memcpy(iface->dev->broadcast, &identity->broadcast, sizeof(identity->broadcast));
	iface->dev->mtu = identity->group_mtu;
}

/* Outside the RTNL, unless the netdev never got registered */
void ipoib_publisher_cleanup(struct ipoib_iface *iface)
{
	cancel_work_sync(&iface->publisher.work);
}
