// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/rtnetlink.h>

#include "lib/compat.h"
#include "netdev/sync.h"

u16 ipoib_synced_pkey(const struct ipoib_sync *sync)
{
	return READ_ONCE(sync->applied.pkey);
}

/* The administrator's MTU, capped by the broadcast group's in datagram mode */
unsigned int ipoib_allowed_mtu(const struct ipoib_sync *sync)
{
	ASSERT_RTNL();
	if (sync->ctx->connected)
		return sync->admin_mtu;
	return min_t(unsigned int, sync->admin_mtu, sync->applied.group_mtu);
}

/*
 * Copies an entry of the multicast list that the stack has derived from @broadcast.
 * Those that a bond or "ip maddress" has added are removed by the address that they
 * were added with, so their references do not count.
 */
static bool ipoib_find_derived_group(struct net_device *dev, const struct ipoib_addr *broadcast,
				     struct ipoib_addr *group)
{
	struct netdev_hw_addr *ha;
	bool found = false;

	netif_addr_lock_bh(dev);
	netdev_for_each_mc_addr(ha, dev) {
		memcpy(group, ha->addr, sizeof(*group));
		found = ha->refcount > ha->synced + ha->global_use &&
			ipoib_mgid_on_link(group->gid, broadcast->gid);
		if (found)
			break;
	}
	netif_addr_unlock_bh(dev);
	return found;
}

/*
 * The stack takes each group's scope and P_Key from the broadcast address, when it joins
 * and again when it leaves. Its entries move with that address, one reference at a time,
 * so that the right groups are joined and the stack finds them when it leaves.
 */
static void ipoib_sync_broadcast(struct net_device *dev, const struct ipoib_addr *old,
				 const struct ipoib_addr *new)
{
	struct ipoib_addr group;

	memcpy(dev->broadcast, new, sizeof(*new));
	if (ipoib_mgid_on_link(new->gid, old->gid))
		return;
	while (ipoib_find_derived_group(dev, old, &group)) {
		if (dev_mc_del(dev, (const u8 *)&group))
			continue;
		group.gid[IPOIB_MGID_SCOPE] = new->gid[IPOIB_MGID_SCOPE];
		ipoib_mgid_adopt_pkey(group.gid, new->gid);
		dev_mc_add(dev, (const u8 *)&group);
		cond_resched();
	}
}

/* Gives the netdev the MTU from ipoib_allowed_mtu(). */
void ipoib_sync_mtu(struct ipoib_sync *sync)
{
	unsigned int admin_mtu = sync->admin_mtu;
	unsigned int mtu = ipoib_allowed_mtu(sync);
	int err;

	ASSERT_RTNL();
	/* This calls ndo_change_mtu(), which overwrites admin_mtu, so that is restored. */
	err = netif_set_mtu(sync->ctx->dev, mtu);
	sync->admin_mtu = admin_mtu;
	if (err)
		ipoib_warn(sync->ctx, "cannot set the MTU to %u (%pe); an upper device may object",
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

/*
 * Updates the netdev now, under the RTNL and netdev_lock_ops(). Notifiers may call back into the
 * driver, so the mutex is not held.
 */
void ipoib_sync_now(struct ipoib_sync *sync)
{
	struct net_device *dev = sync->ctx->dev;
	struct ipoib_identity old, new;
	bool announce, new_addr, new_broadcast;

	ASSERT_RTNL();
	ipoib_lock(sync->ctx);
	old = sync->applied;
	new = sync->wanted;
	announce = sync->announce;
	sync->announce = false;
	sync->busy = memcmp(&new, &old, sizeof(new));
	sync->applied = new;
	ipoib_unlock(sync->ctx);

	new_broadcast = !ipoib_addr_equal(&new.broadcast, &old.broadcast);
	new_addr = !ipoib_addr_equal(&new.addr, &old.addr);
	if (new_broadcast)
		ipoib_sync_broadcast(dev, &old.broadcast, &new.broadcast);
	if (new_addr)
		ipoib_sync_addr(dev, &new.addr);
	if (new_broadcast || new_addr)
		call_netdevice_notifiers(NETDEV_CHANGEADDR, dev);
	if (new.group_mtu != old.group_mtu)
		ipoib_sync_mtu(sync);
	/* A bond's IP addresses are on the bond. */
	if (announce && netif_running(dev))
		__netdev_notify_peers(ipoib_bond_of(dev) ?: dev);

	ipoib_lock(sync->ctx);
	sync->busy = false;
	ipoib_unlock(sync->ctx);
	ipoib_task_kick_first(sync->owner);
}

static void ipoib_sync_work(struct work_struct *work)
{
	struct ipoib_sync *sync = container_of(work, typeof(*sync), work);

	rtnl_lock();
	if (sync->ctx->dev->reg_state == NETREG_REGISTERED) {
		netdev_lock_ops(sync->ctx->dev);
		ipoib_sync_now(sync);
		netdev_unlock_ops(sync->ctx->dev);
	}
	rtnl_unlock();
}

/* Returns whether the netdev already has @identity. If not, the update is scheduled. */
bool ipoib_sync_request(struct ipoib_sync *sync, const struct ipoib_identity *identity)
{
	ipoib_assert_locked(sync->ctx);
	sync->wanted = *identity;
	if (!memcmp(identity, &sync->applied, sizeof(*identity)))
		return !sync->busy;
	queue_work(system_dfl_wq, &sync->work);
	return false;
}

/* Schedules gratuitous ARP and unsolicited neighbour advertisements. */
void ipoib_sync_notify_peers(struct ipoib_sync *sync)
{
	ipoib_assert_locked(sync->ctx);
	sync->announce = true;
	queue_work(system_dfl_wq, &sync->work);
}

/* The netdev is not registered yet, so its addresses and MTU are set without notifiers. */
void ipoib_sync_init(struct ipoib_sync *sync, struct ipoib_ctx *ctx, struct ipoib_task *owner,
		     const struct ipoib_identity *identity)
{
	INIT_WORK(&sync->work, ipoib_sync_work);
	sync->ctx = ctx;
	sync->owner = owner;
	sync->wanted = *identity;
	sync->applied = *identity;
	sync->admin_mtu = identity->group_mtu;

	dev_addr_set(ctx->dev, (const u8 *)&identity->addr);
	memcpy(ctx->dev->broadcast, &identity->broadcast, sizeof(identity->broadcast));
	ctx->dev->mtu = identity->group_mtu;
}

/* The work takes the RTNL, so call this without it, unless the netdev was never registered. */
void ipoib_sync_cleanup(struct ipoib_sync *sync)
{
	cancel_work_sync(&sync->work);
}
