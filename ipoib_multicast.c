// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/delay.h>

#include "ipoib.h"

#define IPOIB_MAX_SEND_ONLY	4096
/* The most entries of the stack's list that are read in a second, once it is long */
#define IPOIB_READING_RATE	32000

static const struct rhashtable_params ipoib_group_hash = {
	.head_offset = offsetof(struct ipoib_group, entry.hash),
	.key_offset = offsetof(struct ipoib_group, mgid),
	.key_len = sizeof(union ib_gid),
	.automatic_shrinking = true,
};

static struct ipoib_group *ipoib_group_find(struct ipoib_iface *iface, const union ib_gid *mgid)
{
	return rhashtable_lookup_fast(&iface->groups.table.hash, mgid, ipoib_group_hash);
}

static unsigned int ipoib_groups_send_only(const struct ipoib_groups *groups)
{
	return READ_ONCE(groups->table.count) - READ_ONCE(groups->listening);
}

static unsigned int ipoib_groups_excess(const struct ipoib_groups *groups)
{
	return ipoib_table_excess(ipoib_groups_send_only(groups), IPOIB_MAX_SEND_ONLY);
}

/* Makes a group to send to. Failing that, it drops @skb. */
static struct ipoib_group *ipoib_multicast_meet(struct ipoib_iface *iface,
						const union ib_gid *mgid, struct sk_buff *skb)
{
	struct ipoib_groups *groups = &iface->groups;
	struct ipoib_group *group;

	if (!ipoib_mgid_on_link(mgid->raw, groups->broadcast_mgid.raw)) {
		ipoib_drop(iface, skb, IPOIB_TX_MALFORMED);
		return NULL;
	}
	if (ipoib_groups_send_only(groups) >= IPOIB_MAX_SEND_ONLY) {
		ipoib_report_fault(iface, &groups->full,
			       "sending to %d groups already; dropping packets to others until there is room",
			       IPOIB_MAX_SEND_ONLY);
		ipoib_drop(iface, skb, IPOIB_TX_TABLE_FULL);
		return NULL;
	}
	group = ipoib_group_create(iface, mgid);
	if (!group)
		ipoib_drop(iface, skb, IPOIB_TX_NO_MEMORY);
	ipoib_table_grown(&groups->trim, ipoib_groups_send_only(groups), IPOIB_MAX_SEND_ONLY);
	return group;
}

/* Consumes @skb, under the transmit lock. */
void ipoib_multicast_send(struct ipoib_iface *iface, const struct ipoib_addr *addr,
			  struct sk_buff *skb)
{
	struct ipoib_group *group;
	union ib_gid mgid;

	memcpy(&mgid, addr->gid, sizeof(mgid));
	ipoib_mgid_adopt_pkey(mgid.raw, iface->groups.broadcast_mgid.raw);
	group = ipoib_group_find(iface, &mgid) ?: ipoib_multicast_meet(iface, &mgid, skb);
	if (unlikely(!group))
		return;

	WRITE_ONCE(group->last_used, jiffies);
	if (unlikely(ipoib_pending_len(&group->pending)))
		ipoib_group_send_pending(group, IPOIB_PENDING_CATCH_UP);
	if (likely(group->ah && !ipoib_pending_len(&group->pending)))
		ipoib_ud_send(iface, skb, group->ah->ah, IB_MULTICAST_QPN);
	else
		ipoib_pending_add(iface, &group->pending, skb, &group->task, false);
}

/* A record goes only while the SA is there to give it again. */
static bool ipoib_group_evict(void *entry, unsigned long idle)
{
	struct ipoib_group *group = entry;

	if (group->listening)
		return false;
	if ((group->rec_valid || ipoib_pending_len(&group->pending)) &&
	    ipoib_until_idle(READ_ONCE(group->last_used), idle))
		return false;
	return (!group->rec_valid || ipoib_sa_is_alive(group->iface)) &&
	       !ipoib_group_remove(group, IPOIB_TX_TABLE_FULL);
}

static void ipoib_groups_trim(struct ipoib_task *task)
{
	struct ipoib_iface *iface = container_of(task, typeof(*iface), groups.trim);
	struct ipoib_groups *groups = &iface->groups;

	ipoib_table_trim(&groups->table, ipoib_groups_excess(groups), 0, ipoib_group_evict);
	if (ipoib_groups_excess(groups))
		ipoib_task_after(task, HZ);
	else if (ipoib_fault_end(&groups->full))
		ipoib_info(iface, "there is room for new groups again");
}

static void ipoib_group_listen(struct ipoib_group *group, bool listening)
{
	struct ipoib_groups *groups = &group->iface->groups;

	if (group->listening == listening)
		return;
	group->listening = listening;
	group->send_idle = true;
	WRITE_ONCE(groups->listening, groups->listening + (listening ? 1 : -1));
	ipoib_backoff_clear(&group->backoff);
	ipoib_task_kick(&group->task);
	ipoib_table_grown(&groups->trim, ipoib_groups_send_only(groups), IPOIB_MAX_SEND_ONLY);
}

static struct ipoib_group *ipoib_groups_want(struct ipoib_iface *iface, const u8 *raw)
{
	struct ipoib_group *group;
	union ib_gid mgid;

	memcpy(&mgid, raw, sizeof(mgid));
	ipoib_tx_lock(iface);
	group = ipoib_group_find(iface, &mgid) ?: ipoib_group_create(iface, &mgid);
	ipoib_tx_unlock(iface);
	if (group) {
		group->listed_in = iface->groups.reading;
		ipoib_group_listen(group, true);
	}
	return group;
}

/* A copy of the stack's list, for kvfree(), or NULL */
static struct ipoib_addr *ipoib_list_copy(struct net_device *dev, unsigned int *count)
{
	unsigned int room = READ_ONCE(netdev_mc_count(dev)) + 16;
	struct netdev_hw_addr *ha;
	struct ipoib_addr *list;

	list = kvmalloc_array(room, sizeof(*list), GFP_KERNEL | __GFP_NOWARN);
	if (!list)
		return NULL;

	*count = 0;
	netif_addr_lock_bh(dev);
	if (netdev_mc_count(dev) <= room) {
		netdev_for_each_mc_addr(ha, dev)
			memcpy(&list[(*count)++], ha->addr, sizeof(*list));
	} else {
		*count = UINT_MAX;
	}
	netif_addr_unlock_bh(dev);

	if (*count <= room)
		return list;
	kvfree(list);
	return NULL;
}

/* The core's record of a group that we do not have can only be somebody else's. */
static bool ipoib_groups_left_to_others(struct ipoib_iface *iface, const u8 *raw)
{
	struct ib_sa_mcmember_rec rec;
	struct ipoib_group *group;
	union ib_gid mgid;

	if (!iface->groups.umcast)
		return false;
	memcpy(&mgid, raw, sizeof(mgid));
	group = ipoib_group_find(iface, &mgid);
	if (group && (group->listening || group->membership != IPOIB_MEMBER_NONE))
		return false;
	return !ib_sa_get_mcmember_rec(iface->hca.device, iface->hca.port, &mgid, &rec);
}

static int ipoib_groups_want_list(struct ipoib_iface *iface, const struct ipoib_addr *list,
				  unsigned int count)
{
	struct ipoib_groups *groups = &iface->groups;
	const struct ipoib_addr *addr, *bad = NULL;
	unsigned int malformed = 0;
	int err = 0;

	for (addr = list; addr < list + count; addr++) {
		if (addr->flags_qpn != cpu_to_be32(IB_MULTICAST_QPN) ||
		    !ipoib_mgid_on_link(addr->gid, groups->broadcast_mgid.raw)) {
			bad = addr;
			malformed++;
		} else if (!ipoib_groups_left_to_others(iface, addr->gid) &&
			   !ipoib_groups_want(iface, addr->gid)) {
			err = -ENOMEM;
		}
	}
	/* While the broadcast address is changing, the whole list is out of date. */
	if (malformed > groups->malformed && ipoib_sync_is_current(iface))
		ipoib_warn(iface, "ignoring multicast address %20phC: it is not a group of this link",
			   bad);
	groups->malformed = malformed;
	return err;
}

static int ipoib_groups_follow_list(struct ipoib_iface *iface)
{
	struct ipoib_groups *groups = &iface->groups;
	struct ipoib_group *group;
	struct ipoib_walk walk;
	struct ipoib_addr *list;
	unsigned int count;
	int err;

	groups->reading++;
	groups->broadcast = ipoib_groups_want(iface, groups->broadcast_mgid.raw);
	list = ipoib_list_copy(iface->dev, &count);
	if (!list)
		return -ENOMEM;
	err = ipoib_groups_want_list(iface, list, count);
	kvfree(list);

	for (walk = ipoib_walk(&groups->table); (group = ipoib_walk_next(&walk));)
		if (group->listed_in != groups->reading)
			ipoib_group_listen(group, false);
	return groups->broadcast ? err : -ENOMEM;
}

static void ipoib_groups_sync(struct ipoib_task *task)
{
	struct ipoib_iface *iface = container_of(task, typeof(*iface), groups.sync);
	struct ipoib_backoff *backoff = &iface->groups.sync_backoff;

	if (!iface->groups.enabled || !ipoib_groups_follow_list(iface)) {
		ipoib_backoff_clear(backoff);
		return;
	}
	ipoib_backoff_fail(backoff, -ENOMEM, 4, 1000);
	ipoib_task_at(task, backoff->until);
}

/* Safe in any context. The list is read whole, so changes to a long one are let gather. */
void ipoib_groups_list_changed(struct ipoib_iface *iface)
{
	struct ipoib_groups *groups = &iface->groups;

	ipoib_task_after(&groups->sync, READ_ONCE(groups->listening) * HZ / IPOIB_READING_RATE);
}

void ipoib_groups_set_umcast(struct ipoib_iface *iface, bool umcast)
{
	ipoib_lock(iface);
	WRITE_ONCE(iface->groups.umcast, umcast);
	ipoib_unlock(iface);
	ipoib_groups_list_changed(iface);
}

/* Something has changed on the subnet: whatever failed deserves a new try. */
void ipoib_groups_retry(struct ipoib_iface *iface)
{
	struct ipoib_group *group;
	struct ipoib_walk walk;

	iface->groups.fallbacks = 0;
	for (walk = ipoib_walk(&iface->groups.table); (group = ipoib_walk_next(&walk));) {
		ipoib_backoff_clear(&group->backoff);
		ipoib_task_kick(&group->task);
	}
}

/* The port is active, has the P_Key, and the QP is running. */
void ipoib_groups_resume(struct ipoib_iface *iface, const struct ipoib_addr *broadcast)
{
	struct ipoib_groups *groups = &iface->groups;

	if (groups->online) {
		/* The carrier does not have to fall for a new QP. */
		if (groups->broadcast && !groups->broadcast->attached_mlid && groups->broadcast->ah)
			ipoib_group_reconcile(groups->broadcast);
		return;
	}
	memcpy(&groups->broadcast_mgid, broadcast->gid, sizeof(broadcast->gid));
	groups->enabled = true;
	groups->online = true;
	ipoib_groups_list_changed(iface);
	ipoib_groups_retry(iface);
}

/* The link is lost, and the carrier off. Groups stay attached for its return. */
void ipoib_groups_suspend(struct ipoib_iface *iface)
{
	struct ipoib_group *group;
	struct ipoib_walk walk;

	if (!iface->groups.online)
		return;
	iface->groups.online = false;
	for (walk = ipoib_walk(&iface->groups.table); (group = ipoib_walk_next(&walk));)
		ipoib_group_suspend(group, IPOIB_TX_NO_CARRIER);
}

/* Leaves and detaches from everything. The carrier must be off. */
void ipoib_groups_flush(struct ipoib_iface *iface)
{
	struct ipoib_groups *groups = &iface->groups;
	struct ipoib_group *group;
	struct ipoib_walk walk;

	groups->enabled = false;
	groups->online = false;
	groups->broadcast = NULL;
	WRITE_ONCE(groups->listening, 0);
	for (walk = ipoib_walk(&groups->table); (group = ipoib_walk_next(&walk));) {
		ipoib_group_remove(group, IPOIB_TX_NO_CARRIER);
		cond_resched();
	}
}

/* Lets go of the QP, and keeps every membership for the one that replaces it. */
int ipoib_groups_release_qp(struct ipoib_iface *iface)
{
	struct ipoib_group *group;
	struct ipoib_walk walk;
	int err = 0;

	for (walk = ipoib_walk(&iface->groups.table); !err && (group = ipoib_walk_next(&walk));)
		err = ipoib_group_release_qp(group);
	return err;
}

/* The memberships may be under another interface's alias, which the SM can take away. */
bool ipoib_groups_lost_gid(const struct ipoib_iface *iface)
{
	const struct ipoib_group *broadcast = iface->groups.broadcast;

	return broadcast && broadcast->membership == IPOIB_MEMBER_GRANTED &&
	       !ipoib_port_has_gid(&iface->hca, &broadcast->member_gid);
}

bool ipoib_groups_can_broadcast(const struct ipoib_iface *iface)
{
	const struct ipoib_group *broadcast = iface->groups.broadcast;

	return broadcast && broadcast->ah && broadcast->attached_mlid &&
	       broadcast->attached_mlid == rdma_ah_get_dlid(&broadcast->ah->attr);
}

int ipoib_groups_init(struct ipoib_iface *iface, struct ipoib_task *owner)
{
	struct ipoib_groups *groups = &iface->groups;

	groups->owner = owner;
	spin_lock_init(&groups->answer_lock);
	ipoib_task_init(&groups->sync, &iface->scheduler, ipoib_groups_sync);
	ipoib_task_init(&groups->trim, &iface->scheduler, ipoib_groups_trim);
	return ipoib_table_init(&groups->table, &ipoib_group_hash);
}

/*
 * The only groups left are those whose detach was refused. That is worth a
 * second of retries, but no more: a dead HCA can take a minute over each.
 */
void ipoib_groups_cleanup(struct ipoib_iface *iface)
{
	u64 give_up = get_jiffies_64() + HZ;
	struct ipoib_groups *groups = &iface->groups;
	struct ipoib_group *group;
	struct ipoib_walk walk;

	for (walk = ipoib_walk(&groups->table); (group = ipoib_walk_next(&walk));) {
		while (!ipoib_is_due(give_up) && ipoib_group_remove(group, IPOIB_TX_NO_CARRIER))
			msleep(50);
	}
	for (walk = ipoib_walk(&groups->table); (group = ipoib_walk_next(&walk));)
		ipoib_group_abandon(group);

	ipoib_task_cancel(&groups->sync);
	ipoib_task_cancel(&groups->trim);
	ipoib_table_cleanup(&groups->table);
}
