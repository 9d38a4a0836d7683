// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/jhash.h>

#include "ipoib.h"

/* The stack repeats an unanswered probe after a second, by default. */
#define IPOIB_REPROBE_MIN	(HZ / 2)
#define IPOIB_REPROBE_MAX	(3 * HZ)

/* A connection that stands still for longer no longer holds its senders back. */
#define IPOIB_STALL_TIME	DIV_ROUND_UP(HZ, 250)
#define IPOIB_STALL_RECHECK	(HZ / 20)

/* A peer that was used this lately is not evicted for a new one. */
#define IPOIB_LEAST_IDLE	(2 * HZ)

static const struct rhashtable_params ipoib_peer_hash = {
	.head_offset = offsetof(struct ipoib_peer, entry.hash),
	.key_offset = offsetof(struct ipoib_peer, addr),
	.key_len = sizeof(struct ipoib_addr),
	.automatic_shrinking = true,
};

static unsigned int ipoib_peers_excess(const struct ipoib_peers *peers)
{
	return ipoib_table_excess(READ_ONCE(peers->table.count), ipoib_params.max_peers);
}

/* Asks for a connection if @skb could use one. */
static enum ipoib_way ipoib_peer_choose(struct ipoib_peer *peer, struct sk_buff *skb)
{
	struct ipoib_iface *iface = peer->iface;
	struct ipoib_connector *connector = &peer->connector;
	bool has_path = ipoib_path_use(peer->path);
	enum ipoib_way way;

	/* GSO packets are left over from datagram mode. */
	if (!iface->connected || !ipoib_addr_accepts_rc(&peer->addr) || ipoib_skb_resolves(skb) ||
	    skb_is_gso(skb))
		return has_path ? IPOIB_WAY_DATAGRAM : IPOIB_WAY_WAIT;

	if (unlikely(connector->state != IPOIB_CONNECTOR_CONNECTED))
		ipoib_connector_request(connector, skb);
	way = ipoib_peer_way(connector->state, connector->degraded, has_path,
			     ipoib_wire_len(skb) <= iface->ud.mtu);
	if (way == IPOIB_WAY_CONNECTION && !ipoib_rc_has_room(&connector->conn->tx))
		return IPOIB_WAY_WAIT;
	return way;
}

static void ipoib_peer_dispatch(struct ipoib_peer *peer, struct sk_buff *skb, enum ipoib_way way)
{
	if (way == IPOIB_WAY_CONNECTION)
		ipoib_rc_send(&peer->connector.conn->tx, skb);
	else
		ipoib_ud_send(peer->iface, skb, peer->path->ah->ah, ipoib_addr_qpn(&peer->addr));
}

/* Sends what can go of the hold, but at most @budget datagrams. False if that stopped it. */
static bool ipoib_peer_release(struct ipoib_peer *peer, unsigned int budget)
{
	enum ipoib_way way;
	struct sk_buff *skb;

	while ((skb = skb_peek(&peer->pending.packets)) &&
	       (way = ipoib_peer_choose(peer, skb)) != IPOIB_WAY_WAIT) {
		if (way == IPOIB_WAY_DATAGRAM && !budget--)
			return false;
		ipoib_peer_dispatch(peer, ipoib_pending_take(peer->iface, &peer->pending), way);
	}
	return true;
}

/* Under the transmit lock */
static void ipoib_peer_resume(struct ipoib_task *task)
{
	struct ipoib_peer *peer = container_of(task, struct ipoib_peer, task);

	if (!ipoib_pending_len(&peer->pending))
		return;
	if (!ipoib_peer_release(peer, ipoib_pending_budget(peer->iface)))
		ipoib_task_after(task, 1);
	ipoib_send_flush(peer->iface);
}

/* ARP and ND that waited for the path must not go on to wait for a connection. */
static void ipoib_peer_release_resolution(struct ipoib_peer *peer)
{
	struct sk_buff *skb, *next;

	if (!peer->resolution_pending || !peer->path->ah)
		return;
	peer->resolution_pending = false;
	skb_queue_walk_safe(&peer->pending.packets, skb, next) {
		if (!ipoib_skb_resolves(skb))
			continue;
		ipoib_pending_unlink(peer->iface, &peer->pending, skb);
		ipoib_peer_dispatch(peer, skb, IPOIB_WAY_DATAGRAM);
	}
	ipoib_send_flush(peer->iface);
}

/* Whether held packets merely wait their turn on a connection that works */
static bool ipoib_peer_is_moving(const struct ipoib_peer *peer)
{
	return peer->connector.state == IPOIB_CONNECTOR_CONNECTED &&
	       !ipoib_rc_stalled(&peer->connector.conn->tx, IPOIB_STALL_TIME);
}

static void ipoib_peer_run_pending(struct ipoib_peer *peer)
{
	struct ipoib_iface *iface = peer->iface;

	ipoib_tx_lock(iface);
	ipoib_pending_expire(iface, &peer->pending, &peer->task);
	ipoib_peer_release_resolution(peer);
	ipoib_peer_resume(&peer->task);
	if (!ipoib_peer_is_moving(peer))
		ipoib_pending_unpin(&peer->pending);
	/* No completion of its own tells a connection that others have freed credits. */
	if (ipoib_pending_len(&peer->pending) && peer->connector.state == IPOIB_CONNECTOR_CONNECTED)
		ipoib_task_after(&peer->task, ipoib_peer_is_moving(peer) ? 1 : IPOIB_STALL_RECHECK);
	ipoib_tx_unlock(iface);
}

/* Entered with the transmit lock, which it lets go. */
static void ipoib_peer_destroy(struct ipoib_iface *iface, struct ipoib_peer *peer, const char *why)
	__releases(&iface->txq->_xmit_lock)
{
	ipoib_table_remove(&iface->peers.table, &peer->entry);
	iface->peers.latest = NULL;
	ipoib_pending_purge(iface, &peer->pending, IPOIB_TX_NO_CARRIER);
	ipoib_tx_unlock(iface);

	ipoib_connector_disconnect(&peer->connector, why);
	if (peer->path)
		ipoib_path_put(peer->path, &peer->path_user);
	ipoib_task_cancel(&peer->task);
	kfree_rcu(peer, entry.rcu);
}

static bool ipoib_peer_has_path(const struct ipoib_peer *peer)
{
	const struct ipoib_path *path = READ_ONCE(peer->path);

	return path && path->ah;
}

/* Frees @peer, unless it has been used within @idle jiffies. */
static bool ipoib_peer_forget(struct ipoib_peer *peer, unsigned long idle)
{
	struct ipoib_iface *iface = peer->iface;

	ipoib_tx_lock(iface);
	if (ipoib_pending_len(&peer->pending) || ipoib_until_idle(peer->last_used, idle)) {
		ipoib_tx_unlock(iface);
		return false;
	}
	ipoib_note(iface, "forgetting idle peer %pI6c, QP %#x", peer->addr.gid,
		   ipoib_addr_qpn(&peer->addr));
	ipoib_peer_destroy(iface, peer, "it is idle");
	return true;
}

/* An idle peer gives up its connection, which takes no SA to remake. May free @peer. */
static void ipoib_peer_age(struct ipoib_peer *peer)
{
	unsigned long left = ipoib_until_idle(READ_ONCE(peer->last_used), IPOIB_IDLE_TIME);

	if (!ipoib_peer_has_path(peer)) {
		if (left || !ipoib_peer_forget(peer, IPOIB_IDLE_TIME))
			ipoib_task_after(&peer->task, left ?: HZ);
	} else if (ipoib_connector_is_busy(&peer->connector)) {
		if (!left)
			ipoib_connector_disconnect(&peer->connector, "it is idle");
		ipoib_task_after(&peer->task, left);
	}
}

static void ipoib_peer_run(struct ipoib_task *task)
{
	struct ipoib_peer *peer = container_of(task, struct ipoib_peer, task);
	struct ipoib_path *path = READ_ONCE(peer->path);

	if (path) {
		ipoib_connector_run(&peer->connector, path);
		ipoib_peer_run_pending(peer);
	}
	ipoib_peer_age(peer);
}

/* For a change that concerns every connection */
void ipoib_peers_kick(struct ipoib_iface *iface)
{
	struct ipoib_peer *peer;
	struct ipoib_walk walk;

	for (walk = ipoib_walk(&iface->peers.table); (peer = ipoib_walk_next(&walk));)
		ipoib_task_kick(&peer->task);
}

/* Ends every connection. Peers keep their paths and their waiting packets. */
void ipoib_peers_disconnect(struct ipoib_iface *iface, const char *why)
{
	struct ipoib_peer *peer;
	struct ipoib_walk walk;

	ipoib_rc_halt_senders(iface);
	for (walk = ipoib_walk(&iface->peers.table); (peer = ipoib_walk_next(&walk));) {
		if (!peer->connector.conn)
			continue;
		ipoib_connector_disconnect(&peer->connector, why);
		ipoib_task_kick(&peer->task);
		cond_resched();
	}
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
	peer->connector.iface = iface;
	peer->connector.addr = &peer->addr;
	peer->connector.owner = &peer->task;
	peer->connector.resume = ipoib_peer_resume;
	ipoib_pending_init(&peer->pending);
	ipoib_task_init(&peer->task, &iface->scheduler, ipoib_peer_run);
	if (ipoib_table_add(&peers->table, &peer->entry)) {
		kfree(peer);
		return NULL;
	}
	ipoib_task_after(&peer->task, IPOIB_IDLE_TIME);
	ipoib_table_grown(&peers->trim, peers->table.count, ipoib_params.max_peers);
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
		ipoib_report_fault(iface, &iface->peers.full,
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

/*
 * A probe that has to be repeated may be going to a LID that the peer has left.
 * A peer has several IP addresses, so one probe is watched at a time.
 */
static void ipoib_peer_probed(struct ipoib_peer *peer, const struct sk_buff *skb)
{
	unsigned long since = jiffies - peer->last_probed;
	u32 probe = jhash(skb->data, skb_headlen(skb), 0);

	if (since <= IPOIB_REPROBE_MAX && probe != peer->probe)
		return;
	if (peer->path->ah && since >= IPOIB_REPROBE_MIN && since <= IPOIB_REPROBE_MAX) {
		ipoib_note(peer->iface, "%pI6c does not answer probes; asking for its path again",
			   peer->addr.gid);
		ipoib_path_refresh(peer->path);
	}
	peer->last_probed = jiffies;
	peer->probe = probe;
}

/* Packets come in runs, and hashing an address costs ten times as much as comparing it. */
static struct ipoib_peer *ipoib_peer_find(struct ipoib_peers *peers, const struct ipoib_addr *addr)
{
	if (!peers->latest || !ipoib_addr_equal(&peers->latest->addr, addr))
		peers->latest = rhashtable_lookup_fast(&peers->table.hash, addr, ipoib_peer_hash);
	return peers->latest;
}

/* Returns whether the hold is empty. A connection's completions move its packets on. */
static bool ipoib_peer_catch_up(struct ipoib_peer *peer)
{
	if (peer->connector.state != IPOIB_CONNECTOR_CONNECTED)
		ipoib_peer_release(peer, IPOIB_PENDING_CATCH_UP);
	return !ipoib_pending_len(&peer->pending);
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
		ipoib_peer_probed(peer, skb);

	/* Only ARP and ND may jump the line, so that they never depend on a connection. */
	if (likely(!ipoib_pending_len(&peer->pending)) || ipoib_skb_resolves(skb) ||
	    ipoib_peer_catch_up(peer))
		way = ipoib_peer_choose(peer, skb);
	if (likely(way != IPOIB_WAY_WAIT)) {
		ipoib_peer_dispatch(peer, skb, way);
		return;
	}
	peer->resolution_pending |= ipoib_skb_resolves(skb);
	ipoib_pending_add(iface, &peer->pending, skb, &peer->task, ipoib_peer_is_moving(peer));
}

/* In the receive poll: ARP or ND has come from @sender, at @lid. */
static void ipoib_peers_heard(struct ipoib_iface *iface, const struct ipoib_addr *sender, u16 lid,
			      bool answer)
{
	struct ipoib_peer *peer;
	union ib_gid gid;

	memcpy(&gid, sender->gid, sizeof(gid));
	ipoib_tx_lock(iface);
	ipoib_path_heard(iface, &gid, lid);
	peer = rhashtable_lookup_fast(&iface->peers.table.hash, sender, ipoib_peer_hash);
	/* Only this shows that our datagrams reach it. */
	if (answer && peer && peer->path && ipoib_path_leads_to(peer->path, lid))
		ipoib_connector_heard(&peer->connector);
	ipoib_tx_unlock(iface);
}

/* A path goes only while the SA is there to give it again. */
static bool ipoib_peer_evict(void *entry, unsigned long idle)
{
	struct ipoib_peer *peer = entry;

	if (!ipoib_peer_has_path(peer))
		return !ipoib_pending_len(&peer->pending) && ipoib_peer_forget(peer, 0);
	return !ipoib_until_idle(READ_ONCE(peer->last_used), idle) &&
	       ipoib_sa_is_alive(peer->iface) && ipoib_peer_forget(peer, idle);
}

static void ipoib_peers_trim(struct ipoib_task *task)
{
	struct ipoib_iface *iface = container_of(task, typeof(*iface), peers.trim);
	struct ipoib_peers *peers = &iface->peers;

	ipoib_table_trim(&peers->table, ipoib_peers_excess(peers), IPOIB_LEAST_IDLE,
			 ipoib_peer_evict);
	if (ipoib_peers_excess(peers))
		ipoib_task_after(task, HZ);
	else if (ipoib_fault_end(&peers->full))
		ipoib_info(iface, "there is room for new peers again");
}

/* The carrier must be off, so that no packet makes another. */
void ipoib_peers_flush(struct ipoib_iface *iface)
{
	struct ipoib_peer *peer;
	struct ipoib_walk walk;

	ipoib_rc_halt_senders(iface);
	for (walk = ipoib_walk(&iface->peers.table); (peer = ipoib_walk_next(&walk));) {
		ipoib_tx_lock(iface);
		ipoib_peer_destroy(iface, peer, "the link is down");
		cond_resched();
	}
	ipoib_task_cancel(&iface->peers.trim);
}

int ipoib_peers_init(struct ipoib_iface *iface)
{
	int err;

	iface->ud.heard = ipoib_peers_heard;
	ipoib_task_init(&iface->peers.trim, &iface->scheduler, ipoib_peers_trim);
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
