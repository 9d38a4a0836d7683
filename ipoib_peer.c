// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "ipoib.h"

/* The stack repeats an unanswered probe after a second, by default. */
#define IPOIB_REPROBE_MIN	(HZ / 2)
#define IPOIB_REPROBE_MAX	(3 * HZ)

static const struct rhashtable_params ipoib_peer_hash = {
	.head_offset = offsetof(struct ipoib_peer, entry.hash),
	.key_offset = offsetof(struct ipoib_peer, addr),
	.key_len = sizeof(struct ipoib_addr),
	.automatic_shrinking = true,
};

static bool ipoib_peers_crowded(const struct ipoib_peers *peers)
{
	return ipoib_table_crowded(READ_ONCE(peers->table.count), ipoib_params.max_peers);
}

static void ipoib_peer_run(struct ipoib_task *task)
{
	struct ipoib_peer *peer = container_of(task, struct ipoib_peer, task);
	struct ipoib_iface *iface = peer->iface;
	struct ipoib_ah *ah;

	ipoib_tx_lock(iface);
	ipoib_hold_expire(iface, &peer->hold, task);
	while (ipoib_hold_len(&peer->hold) && (ah = ipoib_path_use(peer->path)))
		ipoib_ud_send(iface, ipoib_hold_take(iface, &peer->hold), ah->ah,
			      ipoib_addr_qpn(&peer->addr));
	ipoib_send_flush(iface);
	ipoib_tx_unlock(iface);
}

static struct ipoib_peer *ipoib_peer_create(struct ipoib_iface *iface,
					    const struct ipoib_addr *addr)
{
	struct ipoib_peer *peer = kzalloc(sizeof(*peer), GFP_ATOMIC | __GFP_NOWARN);
	struct ipoib_peers *peers = &iface->peers;

	if (!peer)
		return NULL;
	peer->addr = *addr;
	peer->iface = iface;
	peer->last_used = jiffies;
	peer->last_probed = jiffies - IPOIB_REPROBE_MAX - 1;
	peer->path_user.task = &peer->task;
	ipoib_hold_init(&peer->hold);
	ipoib_task_init(&peer->task, &iface->agenda, ipoib_peer_run);
	if (ipoib_table_add(&peers->table, &peer->entry)) {
		kfree(peer);
		return NULL;
	}
	ipoib_task_after(&peers->sweep, ipoib_sweep_delay(ipoib_peers_crowded(peers)));
	return peer;
}

/* Makes what is missing of a peer and its path. Failing that, it drops @skb. */
static struct ipoib_peer *ipoib_peer_meet(struct ipoib_iface *iface, struct ipoib_peer *peer,
					  const struct ipoib_addr *addr, struct sk_buff *skb)
{
	union ib_gid gid;

	if (!ipoib_addr_is_peer(addr)) {
		ipoib_drop(iface, skb, IPOIB_TX_MALFORMED);
		return NULL;
	}
	if (!peer && iface->peers.table.count >= ipoib_params.max_peers) {
		ipoib_warn(iface, "sending to %d peers already, so new ones must wait; see max_peers",
			   ipoib_params.max_peers);
		ipoib_drop(iface, skb, IPOIB_TX_TABLE_FULL);
		return NULL;
	}

	memcpy(&gid, addr->gid, sizeof(gid));
	peer = peer ?: ipoib_peer_create(iface, addr);
	if (peer)
		peer->path = ipoib_path_get(iface, &gid, &peer->path_user);
	if (peer && peer->path)
		return peer;
	ipoib_drop(iface, skb, IPOIB_TX_NO_MEMORY);
	return NULL;
}

/* A probe that has to be repeated may be going to a LID that the peer has left. */
static void ipoib_peer_probed(struct ipoib_peer *peer)
{
	if (peer->path->ah && time_in_range(jiffies, peer->last_probed + IPOIB_REPROBE_MIN,
					    peer->last_probed + IPOIB_REPROBE_MAX)) {
		ipoib_note(peer->iface, "%pI6c does not answer probes; asking for its path again",
			   peer->addr.gid);
		ipoib_path_refresh(peer->path);
	}
	peer->last_probed = jiffies;
}

/* Consumes @skb, under the transmit lock. */
void ipoib_peer_send(struct ipoib_iface *iface, const struct ipoib_addr *addr,
		     struct sk_buff *skb)
{
	struct ipoib_peer *peer;
	struct ipoib_ah *ah;

	peer = rhashtable_lookup_fast(&iface->peers.table.hash, addr, ipoib_peer_hash);
	if (unlikely(!peer || !peer->path)) {
		peer = ipoib_peer_meet(iface, peer, addr, skb);
		if (!peer)
			return;
	}
	WRITE_ONCE(peer->last_used, jiffies);
	if (unlikely(ipoib_is_probe(ipoib_skb_proto(skb), skb->data + IPOIB_HEADER_LEN,
				    skb_headlen(skb) - IPOIB_HEADER_LEN)))
		ipoib_peer_probed(peer);

	ah = ipoib_path_use(peer->path);
	if (likely(ah && !ipoib_hold_len(&peer->hold)))
		ipoib_ud_send(iface, skb, ah->ah, ipoib_addr_qpn(addr));
	else
		ipoib_hold_add(iface, &peer->hold, skb, &peer->task);
}

static bool ipoib_peer_idle(const struct ipoib_peer *peer, bool crowded)
{
	return !ipoib_hold_len(&peer->hold) &&
	       ipoib_entry_idle(READ_ONCE(peer->last_used), crowded);
}

/* Entered with the transmit lock, which it lets go. */
static void ipoib_peer_destroy(struct ipoib_iface *iface, struct ipoib_peer *peer)
	__releases(&iface->txq->_xmit_lock)
{
	ipoib_table_remove(&iface->peers.table, &peer->entry);
	ipoib_hold_purge(iface, &peer->hold, IPOIB_TX_NO_CARRIER);
	ipoib_tx_unlock(iface);

	if (peer->path)
		ipoib_path_put(peer->path, &peer->path_user);
	ipoib_task_cancel(&peer->task);
	kfree_rcu(peer, entry.rcu);
}

static void ipoib_peers_sweep(struct ipoib_task *task)
{
	struct ipoib_iface *iface = container_of(task, typeof(*iface), peers.sweep);
	bool crowded = ipoib_peers_crowded(&iface->peers);
	struct ipoib_peer *peer;
	struct ipoib_walk walk;

	for (walk = ipoib_walk(&iface->peers.table); (peer = ipoib_walk_next(&walk));) {
		ipoib_tx_lock(iface);
		if (ipoib_peer_idle(peer, crowded)) {
			ipoib_note(iface, "forgetting idle peer %pI6c, QP %#x", peer->addr.gid,
				   ipoib_addr_qpn(&peer->addr));
			ipoib_peer_destroy(iface, peer);
		} else {
			ipoib_tx_unlock(iface);
		}
		cond_resched();
	}
	if (READ_ONCE(iface->peers.table.count))
		ipoib_task_after(task, ipoib_sweep_delay(ipoib_peers_crowded(&iface->peers)));
}

/* The carrier must be off, so that no packet makes another. */
void ipoib_peers_flush(struct ipoib_iface *iface)
{
	struct ipoib_peer *peer;
	struct ipoib_walk walk;

	for (walk = ipoib_walk(&iface->peers.table); (peer = ipoib_walk_next(&walk));) {
		ipoib_tx_lock(iface);
		ipoib_peer_destroy(iface, peer);
		cond_resched();
	}
	ipoib_task_cancel(&iface->peers.sweep);
}

int ipoib_peers_init(struct ipoib_iface *iface)
{
	int err;

	ipoib_task_init(&iface->peers.sweep, &iface->agenda, ipoib_peers_sweep);
	err = ipoib_paths_init(iface);
	if (err)
		return err;
	err = ipoib_table_init(&iface->peers.table, &ipoib_peer_hash);
	if (err)
		ipoib_table_cleanup(&iface->paths);
	return err;
}

void ipoib_peers_cleanup(struct ipoib_iface *iface)
{
	ipoib_table_cleanup(&iface->peers.table);
	ipoib_table_cleanup(&iface->paths);
}
