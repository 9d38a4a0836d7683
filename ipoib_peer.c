// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "ipoib.h"

/* The stack repeats an unanswered probe after a second, by default. */
#define IPOIB_REPROBE_MIN	(HZ / 2)
#define IPOIB_REPROBE_MAX	(3 * HZ)

/* A connection that stands still for longer no longer holds its senders back. */
#define IPOIB_STALL_TIME	DIV_ROUND_UP(HZ, 250)
#define IPOIB_STALL_RECHECK	(HZ / 20)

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

/* Asks for a connection if @skb could use one. */
static enum ipoib_way ipoib_peer_choose(struct ipoib_peer *peer, const struct sk_buff *skb)
{
	struct ipoib_iface *iface = peer->iface;
	struct ipoib_dial *dial = &peer->dial;
	bool has_path = ipoib_path_use(peer->path);
	enum ipoib_way way;

	/* GSO packets are left over from datagram mode. */
	if (!iface->connected || !ipoib_addr_accepts_rc(&peer->addr) ||
	    !ipoib_proto_may_connect(ipoib_skb_proto(skb)) || skb_is_gso(skb))
		return has_path ? IPOIB_WAY_DATAGRAM : IPOIB_WAY_WAIT;

	if (unlikely(dial->state == IPOIB_DIAL_IDLE)) {
		dial->state = IPOIB_DIAL_CONNECTING;
		ipoib_task_kick(&peer->task);
	}
	way = ipoib_peer_way(dial->state, dial->degraded, has_path,
			     ipoib_wire_len(skb) <= iface->ud.mtu);
	if (way == IPOIB_WAY_CONNECTION && !ipoib_rc_has_room(&dial->conn->tx))
		return IPOIB_WAY_WAIT;
	return way;
}

static void ipoib_peer_dispatch(struct ipoib_peer *peer, struct sk_buff *skb, enum ipoib_way way)
{
	if (way == IPOIB_WAY_CONNECTION)
		ipoib_rc_send(&peer->dial.conn->tx, skb);
	else
		ipoib_ud_send(peer->iface, skb, peer->path->ah->ah, ipoib_addr_qpn(&peer->addr));
}

/* Sends as much of the hold as can go, under the transmit lock. */
static void ipoib_peer_resume(struct ipoib_task *task)
{
	struct ipoib_peer *peer = container_of(task, struct ipoib_peer, task);
	enum ipoib_way way;
	struct sk_buff *skb;

	while ((skb = skb_peek(&peer->hold.packets)) &&
	       (way = ipoib_peer_choose(peer, skb)) != IPOIB_WAY_WAIT)
		ipoib_peer_dispatch(peer, ipoib_hold_take(peer->iface, &peer->hold), way);
	ipoib_send_flush(peer->iface);
}

/* ARP that waited for the path must not go on to wait for a connection. */
static void ipoib_peer_release_arp(struct ipoib_peer *peer)
{
	struct sk_buff *skb, *next;

	skb_queue_walk_safe(&peer->hold.packets, skb, next) {
		if (ipoib_proto_may_connect(ipoib_skb_proto(skb)))
			continue;
		ipoib_hold_unlink(peer->iface, &peer->hold, skb);
		ipoib_peer_dispatch(peer, skb, IPOIB_WAY_DATAGRAM);
	}
}

/* Whether held packets merely wait their turn on a connection that works */
static bool ipoib_peer_is_moving(const struct ipoib_peer *peer)
{
	return peer->dial.state == IPOIB_DIAL_CONNECTED &&
	       !ipoib_rc_stalled(&peer->dial.conn->tx, IPOIB_STALL_TIME);
}

static void ipoib_peer_run(struct ipoib_task *task)
{
	struct ipoib_peer *peer = container_of(task, struct ipoib_peer, task);
	struct ipoib_path *path = READ_ONCE(peer->path);
	struct ipoib_iface *iface = peer->iface;

	if (!path)
		return;
	ipoib_dial_tend(&peer->dial, path);

	ipoib_tx_lock(iface);
	ipoib_hold_expire(iface, &peer->hold, task);
	if (peer->dial.state == IPOIB_DIAL_CONNECTING && path->ah)
		ipoib_peer_release_arp(peer);
	ipoib_peer_resume(task);
	if (!ipoib_peer_is_moving(peer))
		ipoib_hold_unpin(&peer->hold);
	/* No completion of its own tells a connection that others have freed credits. */
	if (ipoib_hold_len(&peer->hold) && peer->dial.state == IPOIB_DIAL_CONNECTED)
		ipoib_task_after(task, ipoib_peer_is_moving(peer) ? 1 : IPOIB_STALL_RECHECK);
	ipoib_tx_unlock(iface);
}

/* For a change that concerns every connection */
void ipoib_peers_kick(struct ipoib_iface *iface)
{
	struct ipoib_peer *peer;
	struct ipoib_walk walk;

	for (walk = ipoib_walk(&iface->peers.table); (peer = ipoib_walk_next(&walk));)
		ipoib_task_kick(&peer->task);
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
	peer->dial.iface = iface;
	peer->dial.addr = &peer->addr;
	peer->dial.owner = &peer->task;
	peer->dial.resume = ipoib_peer_resume;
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
		ipoib_complain(iface, &iface->peers.full,
			       "sending to %d peers already; dropping packets to others until some fall idle (see max_peers)",
			       ipoib_params.max_peers);
		ipoib_drop(iface, skb, IPOIB_TX_TABLE_FULL);
		return NULL;
	}

	memcpy(&gid, addr->gid, sizeof(gid));
	peer = peer ?: ipoib_peer_create(iface, addr);
	if (peer)
		WRITE_ONCE(peer->path, ipoib_path_get(iface, &gid, &peer->path_user));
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

/* Packets come in runs, and hashing an address costs ten times as much as comparing it. */
static struct ipoib_peer *ipoib_peer_find(struct ipoib_peers *peers, const struct ipoib_addr *addr)
{
	if (!peers->latest || !ipoib_addr_equal(&peers->latest->addr, addr))
		peers->latest = rhashtable_lookup_fast(&peers->table.hash, addr, ipoib_peer_hash);
	return peers->latest;
}

/* Consumes @skb, under the transmit lock. */
void ipoib_peer_send(struct ipoib_iface *iface, const struct ipoib_addr *addr,
		     struct sk_buff *skb)
{
	enum ipoib_way way = IPOIB_WAY_WAIT;
	struct ipoib_peer *peer;

	peer = ipoib_peer_find(&iface->peers, addr);
	if (unlikely(!peer || !peer->path)) {
		peer = ipoib_peer_meet(iface, peer, addr, skb);
		if (!peer)
			return;
	}
	WRITE_ONCE(peer->last_used, jiffies);
	if (unlikely(ipoib_is_probe(ipoib_skb_proto(skb), skb->data + IPOIB_HEADER_LEN,
				    skb_headlen(skb) - IPOIB_HEADER_LEN)))
		ipoib_peer_probed(peer);

	/* Only ARP may jump the line, so that it never depends on a connection. */
	if (likely(!ipoib_hold_len(&peer->hold)) || !ipoib_proto_may_connect(ipoib_skb_proto(skb)))
		way = ipoib_peer_choose(peer, skb);
	if (likely(way != IPOIB_WAY_WAIT))
		ipoib_peer_dispatch(peer, skb, way);
	else
		ipoib_hold_add(iface, &peer->hold, skb, &peer->task, ipoib_peer_is_moving(peer));
}

static bool ipoib_peer_idle(const struct ipoib_peer *peer, bool crowded)
{
	return !ipoib_hold_len(&peer->hold) &&
	       ipoib_entry_idle(READ_ONCE(peer->last_used), crowded);
}

/* Entered with the transmit lock, which it lets go. */
static void ipoib_peer_destroy(struct ipoib_iface *iface, struct ipoib_peer *peer, const char *why)
	__releases(&iface->txq->_xmit_lock)
{
	ipoib_table_remove(&iface->peers.table, &peer->entry);
	iface->peers.latest = NULL;
	ipoib_hold_purge(iface, &peer->hold);
	ipoib_tx_unlock(iface);

	ipoib_dial_hang_up(&peer->dial, why);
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
			ipoib_peer_destroy(iface, peer, "it is idle");
		} else {
			ipoib_tx_unlock(iface);
		}
		cond_resched();
	}
	if (!ipoib_peers_crowded(&iface->peers) && ipoib_fault_end(&iface->peers.full))
		ipoib_info(iface, "there is room for new peers again");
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
		ipoib_peer_destroy(iface, peer, "the link is down");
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
