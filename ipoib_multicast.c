// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The multicast group table: follows the netdev's multicast list, and adds send-only groups. */
#include <linux/delay.h>
#include <linux/rtnetlink.h>

#include "sa/multicast.h"

#define IPOIB_MAX_SEND_ONLY	4096
#define IPOIB_MIN_GROUP_IDLE	(2UL * HZ)
/* Limits how many entries of a long multicast list are scanned per second. */
#define IPOIB_MC_SCAN_RATE	32000

static const struct rhashtable_params ipoib_group_hash = {
	.head_offset = offsetof(struct ipoib_group, entry.hash),
	.key_offset = offsetof(struct ipoib_group, mgid),
	.key_len = sizeof(union ib_gid),
	.automatic_shrinking = true,
};

static struct ipoib_group *ipoib_group_find(struct ipoib_groups *groups, const union ib_gid *mgid)
{
	return rhashtable_lookup_fast(&groups->table.hash, mgid, ipoib_group_hash);
}

static unsigned int ipoib_groups_send_only(const struct ipoib_groups *groups)
{
	return READ_ONCE(groups->table.count) - READ_ONCE(groups->listening);
}

static unsigned int ipoib_groups_excess(const struct ipoib_groups *groups)
{
	return ipoib_table_excess(ipoib_groups_send_only(groups), IPOIB_MAX_SEND_ONLY);
}

static void ipoib_groups_grown(struct ipoib_groups *groups)
{
	ipoib_table_grown(&groups->table, &groups->trim, ipoib_groups_send_only(groups),
			  IPOIB_MAX_SEND_ONLY);
}

/* Finds or creates a group to send to. On failure, returns NULL and sets the drop's @cause. */
static struct ipoib_group *ipoib_groups_add_sender(struct ipoib_groups *groups,
						   const union ib_gid *mgid,
						   enum ipoib_counter *cause)
{
	/* Another queue may have made it since the caller looked. */
	struct ipoib_group *group = ipoib_group_find(groups, mgid);

	lockdep_assert_held(&groups->table.lock);
	if (group)
		return group;
	*cause = IPOIB_TX_MALFORMED;
	if (!ipoib_mgid_on_link(mgid->raw, groups->broadcast_mgid.raw))
		return NULL;
	*cause = IPOIB_TX_TABLE_FULL;
	if (ipoib_groups_send_only(groups) >= IPOIB_MAX_SEND_ONLY) {
		WRITE_ONCE(groups->room_wanted, true);
		ipoib_warn_fault(groups->ctx, &groups->full,
				 "sending to %d groups already; dropping packets to others until there is room",
				 IPOIB_MAX_SEND_ONLY);
		return NULL;
	}
	*cause = IPOIB_TX_NO_MEMORY;
	group = ipoib_group_create(groups, mgid);
	ipoib_groups_grown(groups);
	return group;
}

/**
 * ipoib_multicast_send() - send a packet to a group, which is joined first if need be
 * @groups: the interface's groups
 * @addr: the packet's destination
 * @skb: the packet, which is consumed
 *
 * Context: ndo_start_xmit(). ipoib_ud_flush() must follow.
 */
void ipoib_multicast_send(struct ipoib_groups *groups, const struct ipoib_addr *addr,
			  struct sk_buff *skb)
{
	enum ipoib_counter cause;
	struct ipoib_group *group;
	union ib_gid mgid;

	memcpy(&mgid, addr->gid, sizeof(mgid));
	ipoib_mgid_adopt_pkey(mgid.raw, groups->broadcast_mgid.raw);
	group = ipoib_group_find(groups, &mgid);
	while (unlikely(!group || !ipoib_group_send(group, skb))) {
		spin_lock(&groups->table.lock);
		group = ipoib_groups_add_sender(groups, &mgid, &cause);
		spin_unlock(&groups->table.lock);
		if (!group) {
			ipoib_drop(groups->ctx, skb, cause);
			return;
		}
	}
}

/* Whether the group's packets get through, or may be about to */
static bool ipoib_group_is_viable(const struct ipoib_group *group)
{
	return group->rec_valid ||
	       !(group->groups->sa->error || ipoib_group_join_is_failing(group));
}

/*
 * A group with a valid record is evicted only while the SA is there to supply it again. Even
 * then one that is in use stays, because the SA may have died since its last answer.
 */
static bool ipoib_group_evict(void *entry, unsigned long idle)
{
	struct ipoib_group *group = entry;

	/* A detach is left to the group's own task, which backs off if the HCA refuses. */
	if (group->listening || group->attached_mlid)
		return false;
	if (ipoib_group_is_viable(group))
		idle = max(idle, IPOIB_MIN_GROUP_IDLE);
	if ((group->rec_valid || ipoib_pending_len(&group->pending)) &&
	    ipoib_until_idle(READ_ONCE(group->last_used), idle))
		return false;
	return (!group->rec_valid || ipoib_sa_is_alive(group->groups->sa)) &&
	       !ipoib_group_remove(group, IPOIB_TX_TABLE_FULL);
}

static void ipoib_groups_trim(struct ipoib_task *task)
{
	struct ipoib_groups *groups = container_of(task, typeof(*groups), trim);
	bool room_wanted = READ_ONCE(groups->room_wanted);
	struct ipoib_sa *sa = groups->sa;

	WRITE_ONCE(groups->room_wanted, false);
	ipoib_table_trim(&groups->table, ipoib_groups_excess(groups), 0, ipoib_group_evict);
	if (!ipoib_groups_excess(groups)) {
		if (ipoib_fault_end(&groups->full))
			ipoib_info(groups->ctx, "there is room for new groups again");
		return;
	}
	/* A group that finds no room cannot ask for the SA itself. */
	if (sa->error && room_wanted)
		ipoib_sa_check(sa, true);
	ipoib_task_after(task, sa->error ? HZ : IPOIB_TRIM_GAP);
}

static void ipoib_group_listen(struct ipoib_group *group, bool listening)
{
	struct ipoib_groups *groups = group->groups;

	if (group->listening == listening)
		return;
	group->listening = listening;
	group->send_idle = true;
	WRITE_ONCE(groups->listening, groups->listening + (listening ? 1 : -1));
	ipoib_backoff_clear(&group->backoff);
	ipoib_task_kick(&group->task);
	ipoib_groups_grown(groups);
}

/* Finds or creates a group to listen to, and marks it as seen in this scan of the list. */
static struct ipoib_group *ipoib_groups_want(struct ipoib_groups *groups, const u8 *raw)
{
	struct ipoib_group *group;
	union ib_gid mgid;

	memcpy(&mgid, raw, sizeof(mgid));
	spin_lock_bh(&groups->table.lock);
	group = ipoib_group_find(groups, &mgid) ?: ipoib_group_create(groups, &mgid);
	spin_unlock_bh(&groups->table.lock);
	if (group) {
		group->listed_in = groups->generation;
		ipoib_group_listen(group, true);
	}
	return group;
}

/* Copies the multicast list, for kvfree(). NULL if memory is short or the list outgrew the copy. */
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

/*
 * With umcast, a group that another user of the port has joined is left to that user. If
 * ib_core has a record of a group that this interface has not joined, there is such a user.
 */
static bool ipoib_groups_left_to_others(struct ipoib_groups *groups, const u8 *raw)
{
	struct ib_sa_mcmember_rec rec;
	struct ipoib_group *group;
	union ib_gid mgid;

	if (!groups->umcast)
		return false;
	memcpy(&mgid, raw, sizeof(mgid));
	group = ipoib_group_find(groups, &mgid);
	if (group && (group->listening || group->membership != IPOIB_MEMBER_NONE))
		return false;
	return !ib_sa_get_mcmember_rec(groups->ctx->hca.device, groups->ctx->hca.port, &mgid, &rec);
}

static int ipoib_groups_want_list(struct ipoib_groups *groups, const struct ipoib_addr *list,
				  unsigned int count)
{
	const struct ipoib_addr *addr, *bad = NULL;
	unsigned int malformed = 0;
	int err = 0;

	for (addr = list; addr < list + count; addr++) {
		if (addr->flags_qpn != cpu_to_be32(IB_MULTICAST_QPN) ||
		    !ipoib_mgid_on_link(addr->gid, groups->broadcast_mgid.raw)) {
			bad = addr;
			malformed++;
		} else if (!ipoib_groups_left_to_others(groups, addr->gid) &&
			   !ipoib_groups_want(groups, addr->gid)) {
			err = -ENOMEM;
		}
	}
	/* While the broadcast address is changing, the whole list is out of date. */
	if (malformed > groups->malformed && groups->list_current)
		ipoib_warn(groups->ctx, "ignoring multicast address %20phC: it is not a group of this link",
			   bad);
	groups->malformed = malformed;
	return err;
}

static int ipoib_groups_follow_list(struct ipoib_groups *groups)
{
	struct ipoib_group *group;
	struct ipoib_walk walk;
	struct ipoib_addr *list;
	unsigned int count;
	int err;

	groups->generation++;
	groups->broadcast = ipoib_groups_want(groups, groups->broadcast_mgid.raw);
	list = ipoib_list_copy(groups->ctx->dev, &count);
	if (!list)
		return -ENOMEM;
	err = ipoib_groups_want_list(groups, list, count);
	kvfree(list);

	for (walk = ipoib_walk(&groups->table); (group = ipoib_walk_next(&walk));)
		if (group->listed_in != groups->generation)
			ipoib_group_listen(group, false);
	return groups->broadcast ? err : -ENOMEM;
}

static void ipoib_groups_sync(struct ipoib_task *task)
{
	struct ipoib_groups *groups = container_of(task, typeof(*groups), sync);
	struct ipoib_backoff *backoff = &groups->sync_backoff;

	if (!groups->enabled || !ipoib_groups_follow_list(groups)) {
		ipoib_backoff_clear(backoff);
		return;
	}
	ipoib_backoff_fail(backoff, -ENOMEM, 4, 1000);
	ipoib_task_at(task, backoff->until);
}

/**
 * ipoib_groups_list_changed() - schedule a scan of the netdev's multicast list
 * @groups: the interface's groups
 *
 * Each scan reads the whole list, so for a long list it is delayed to batch the changes.
 *
 * Context: any.
 */
void ipoib_groups_list_changed(struct ipoib_groups *groups)
{
	ipoib_task_after(&groups->sync, READ_ONCE(groups->listening) * HZ / IPOIB_MC_SCAN_RATE);
}

/**
 * ipoib_groups_set_umcast() - choose whether to skip groups that others have joined
 * @groups: the interface's groups
 * @umcast: the new setting
 *
 * Context: the RTNL. Takes the mutex.
 */
void ipoib_groups_set_umcast(struct ipoib_groups *groups, bool umcast)
{
	ASSERT_RTNL();
	ipoib_lock(groups->ctx);
	WRITE_ONCE(groups->umcast, umcast);
	ipoib_unlock(groups->ctx);
	ipoib_groups_list_changed(groups);
}

/**
 * ipoib_groups_retry() - retry every failed step at once, because conditions have changed
 * @groups: the interface's groups
 *
 * Context: the mutex.
 */
void ipoib_groups_retry(struct ipoib_groups *groups)
{
	struct ipoib_group *group;
	struct ipoib_walk walk;

	ipoib_assert_locked(groups->ctx);
	groups->fallbacks = 0;
	for (walk = ipoib_walk(&groups->table); (group = ipoib_walk_next(&walk));) {
		ipoib_backoff_clear(&group->backoff);
		ipoib_task_kick(&group->task);
	}
}

static void ipoib_groups_unpark(struct ipoib_groups *groups)
{
	struct ipoib_group *group;
	struct ipoib_walk walk;

	groups->parked = false;
	for (walk = ipoib_walk(&groups->table); (group = ipoib_walk_next(&walk));)
		ipoib_group_unpark(group);
}

/**
 * ipoib_groups_resume() - start or continue joining groups
 * @groups: the interface's groups
 * @broadcast: the link's broadcast address
 *
 * The port must be active and have the P_Key, and the datagram QP must be running.
 *
 * Context: the mutex. May sleep.
 */
void ipoib_groups_resume(struct ipoib_groups *groups, const struct ipoib_addr *broadcast)
{
	ipoib_assert_locked(groups->ctx);
	if (groups->parked)
		ipoib_groups_unpark(groups);
	if (groups->online)
		return;
	memcpy(&groups->broadcast_mgid, broadcast->gid, sizeof(broadcast->gid));
	groups->enabled = true;
	groups->online = true;
	ipoib_groups_list_changed(groups);
	ipoib_groups_retry(groups);
}

/**
 * ipoib_groups_suspend() - drop pending packets and address handles when the link is lost
 * @groups: the interface's groups, which are kept for the link's return
 *
 * Context: the mutex, with the carrier off. May sleep.
 */
void ipoib_groups_suspend(struct ipoib_groups *groups)
{
	struct ipoib_group *group;
	struct ipoib_walk walk;

	ipoib_assert_locked(groups->ctx);
	if (!groups->online)
		return;
	groups->online = false;
	for (walk = ipoib_walk(&groups->table); (group = ipoib_walk_next(&walk));)
		ipoib_group_suspend(group, IPOIB_TX_NO_CARRIER);
}

/**
 * ipoib_groups_leave_all() - leave and detach from every group
 * @groups: the interface's groups
 *
 * Context: the mutex, with the carrier off. May sleep.
 */
void ipoib_groups_leave_all(struct ipoib_groups *groups)
{
	struct ipoib_group *group;
	struct ipoib_walk walk;

	ipoib_assert_locked(groups->ctx);
	groups->enabled = false;
	groups->online = false;
	groups->broadcast = NULL;
	WRITE_ONCE(groups->listening, 0);
	for (walk = ipoib_walk(&groups->table); (group = ipoib_walk_next(&walk));) {
		ipoib_group_remove(group, IPOIB_TX_NO_CARRIER);
		cond_resched();
	}
}

/**
 * ipoib_groups_park() - detach every group from a QP that is about to be reset or replaced
 * @groups: the interface's groups, which keep their memberships
 *
 * No provider promises that attachments outlast a reset. ipoib_groups_resume() makes them again.
 *
 * Context: the mutex. May sleep.
 * Return: 0, or the error of a detach that failed.
 */
int ipoib_groups_park(struct ipoib_groups *groups)
{
	struct ipoib_group *group;
	struct ipoib_walk walk;
	int err = 0;

	ipoib_assert_locked(groups->ctx);
	groups->parked = true;
	for (walk = ipoib_walk(&groups->table); (group = ipoib_walk_next(&walk));)
		err = ipoib_group_park(group) ?: err;
	return err;
}

/**
 * ipoib_groups_lost_gid() - check the GID that the broadcast group was joined with
 * @groups: the interface's groups
 *
 * That GID may be another interface's alias, which the SM can take away.
 *
 * Context: the mutex.
 * Return: true if the port no longer has the GID.
 */
bool ipoib_groups_lost_gid(const struct ipoib_groups *groups)
{
	const struct ipoib_group *broadcast = groups->broadcast;

	ipoib_assert_locked(groups->ctx);
	return broadcast && broadcast->membership == IPOIB_MEMBER_GRANTED &&
	       !ipoib_port_has_gid(&groups->ctx->hca, &broadcast->member_gid);
}

/* Whether the broadcast group has an address handle, and the QP is attached to its MLID */
bool ipoib_groups_can_broadcast(const struct ipoib_groups *groups)
{
	const struct ipoib_group *broadcast = groups->broadcast;
	const struct ipoib_ah *ah = broadcast ? ipoib_group_ah(broadcast) : NULL;

	ipoib_assert_locked(groups->ctx);
	return ah && broadcast->attached_mlid &&
	       broadcast->attached_mlid == rdma_ah_get_dlid(&ah->attr);
}

int ipoib_groups_init(struct ipoib_groups *groups, struct ipoib_sa *sa, struct ipoib_ud *ud,
		      struct ipoib_task *owner)
{
	groups->ctx = sa->ctx;
	groups->sa = sa;
	groups->ud = ud;
	groups->owner = owner;
	spin_lock_init(&groups->answer_lock);
	ipoib_task_init(&groups->sync, &groups->ctx->scheduler, ipoib_groups_sync);
	ipoib_task_init(&groups->trim, &groups->ctx->scheduler, ipoib_groups_trim);
	return ipoib_table_init(&groups->table, &ipoib_group_hash);
}

/*
 * The only groups left are those whose detach failed. The detach is retried for one second in
 * all, and no longer, because a dead HCA can take a minute to fail each command.
 */
void ipoib_groups_cleanup(struct ipoib_groups *groups)
{
	u64 give_up = get_jiffies_64() + HZ;
	struct ipoib_group *group;
	struct ipoib_walk walk;

	for (walk = ipoib_walk(&groups->table); (group = ipoib_walk_next(&walk));) {
		while (!ipoib_is_due(give_up) && ipoib_group_remove(group, IPOIB_TX_NO_CARRIER))
			msleep(50);
	}
	for (walk = ipoib_walk(&groups->table); (group = ipoib_walk_next(&walk));)
		ipoib_group_free(group);

	ipoib_task_cancel(&groups->sync);
	ipoib_task_cancel(&groups->trim);
	ipoib_table_cleanup(&groups->table);
}
