// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/rtnetlink.h>

#include "ipoib.h"
#include "lib/compat.h"

u16 ipoib_synced_pkey(const struct ipoib_iface *iface)
{
	return READ_ONCE(iface->sync.shown.pkey);
}

/* The administrator's MTU, as far as the link allows it; RTNL */
unsigned int ipoib_allowed_mtu(const struct ipoib_iface *iface)
{
	if (iface->connected)
		return iface->sync.admin_mtu;
	return min_t(unsigned int, iface->sync.admin_mtu, iface->sync.shown.group_mtu);
}

/*
 * The stack derives every group's address from the broadcast address. These
 * notifiers make it withdraw its groups and derive them again.
 */
static void ipoib_sync_broadcast(struct net_device *dev, const struct ipoib_addr *broadcast)
{
	call_netdevice_notifiers(NETDEV_PRE_TYPE_CHANGE, dev);
	memcpy(dev->broadcast, broadcast, sizeof(*broadcast));
	call_netdevice_notifiers(NETDEV_POST_TYPE_CHANGE, dev);
}

/* Gives the netdev the allowed MTU; RTNL */
void ipoib_sync_mtu(struct ipoib_iface *iface)
{
	unsigned int admin_mtu = iface->sync.admin_mtu;
	unsigned int mtu = ipoib_allowed_mtu(iface);
	int err;

	/* This comes back through ndo_change_mtu(), as if from the administrator. */
	err = dev_set_mtu(iface->dev, mtu);
	iface->sync.admin_mtu = admin_mtu;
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
static void ipoib_sync_addr(struct net_device *dev, const struct ipoib_addr *addr)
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
void ipoib_sync_now(struct ipoib_iface *iface)
{
	struct ipoib_sync *sync = &iface->sync;
	struct net_device *dev = iface->dev;
	struct ipoib_identity old, new;
	bool announce, new_addr, new_broadcast;

	ipoib_lock(iface);
	old = sync->shown;
	new = sync->wanted;
	announce = sync->announce;
	sync->announce = false;
	sync->busy = memcmp(&new, &old, sizeof(new));
	sync->shown = new;
	ipoib_unlock(iface);

	new_broadcast = !ipoib_addr_equal(&new.broadcast, &old.broadcast);
	new_addr = !ipoib_addr_equal(&new.addr, &old.addr);
	if (new_broadcast)
		ipoib_sync_broadcast(dev, &new.broadcast);
	if (new_addr)
		ipoib_sync_addr(dev, &new.addr);
	if (new_broadcast || new_addr)
		call_netdevice_notifiers(NETDEV_CHANGEADDR, dev);
	if (new.group_mtu != old.group_mtu)
		ipoib_sync_mtu(iface);
	/* A bond's IP addresses are on the bond. */
	if (announce && netif_running(dev))
		__netdev_notify_peers(ipoib_bond_of(dev) ?: dev);

	ipoib_lock(iface);
	sync->busy = false;
	ipoib_unlock(iface);
	ipoib_task_rush(sync->owner);
}

static void ipoib_sync_work(struct work_struct *work)
{
	struct ipoib_iface *iface = container_of(work, typeof(*iface), sync.work);

	rtnl_lock();
	if (iface->dev->reg_state == NETREG_REGISTERED)
		ipoib_sync_now(iface);
	rtnl_unlock();
}

/* Whether the netdev has what was last asked for; mutex */
bool ipoib_sync_is_current(const struct ipoib_iface *iface)
{
	const struct ipoib_sync *sync = &iface->sync;

	return !sync->busy &&
	       !memcmp(&sync->wanted, &sync->shown, sizeof(sync->shown));
}

/* Returns whether the netdev already has @identity. If not, it soon will. */
bool ipoib_sync_request(struct ipoib_iface *iface, const struct ipoib_identity *identity)
{
	struct ipoib_sync *sync = &iface->sync;

	ipoib_assert_locked(iface);
	sync->wanted = *identity;
	if (!memcmp(identity, &sync->shown, sizeof(*identity)))
		return !sync->busy;
	queue_work(system_dfl_wq, &sync->work);
	return false;
}

/* Sends gratuitous ARP and unsolicited neighbour advertisements. */
void ipoib_sync_notify_peers(struct ipoib_iface *iface)
{
	ipoib_assert_locked(iface);
	iface->sync.announce = true;
	queue_work(system_dfl_wq, &iface->sync.work);
}

/* The netdev is not registered yet, so it is simply written to. */
void ipoib_sync_init(struct ipoib_iface *iface, struct ipoib_task *owner,
			  const struct ipoib_identity *identity)
{
	struct ipoib_sync *sync = &iface->sync;

	INIT_WORK(&sync->work, ipoib_sync_work);
	sync->owner = owner;
	sync->wanted = *identity;
	sync->shown = *identity;
	sync->admin_mtu = identity->group_mtu;

	dev_addr_set(iface->dev, (const u8 *)&identity->addr);
	memcpy(iface->dev->broadcast, &identity->broadcast, sizeof(identity->broadcast));
	iface->dev->mtu = identity->group_mtu;
}

/* Outside the RTNL, unless the netdev never got registered */
void ipoib_sync_cleanup(struct ipoib_iface *iface)
{
	cancel_work_sync(&iface->sync.work);
}
