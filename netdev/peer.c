// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The table of peers: lookup, creation, ageing and eviction. */
#include "lib/params.h"
#include "netdev/peer.h"

/* A peer with a path is not evicted until it has been idle for this long. */
#define IPOIB_MIN_PEER_IDLE	(2 * HZ)

static inline int ipoib_peer_compare(struct rhashtable_compare_arg *arg, const void *entry)
{
	const struct ipoib_peer *peer = entry;

	return !ipoib_addr_equal(&peer->addr, arg->key);
}

static const struct rhashtable_params ipoib_peer_hash = {
	.head_offset = offsetof(struct ipoib_peer, entry.hash),
	.key_offset = offsetof(struct ipoib_peer, addr),
	.key_len = sizeof(struct ipoib_addr),
	.obj_cmpfn = ipoib_peer_compare,
	.automatic_shrinking = true,
};

/* The peer stays valid under the mutex, or with bottom halves off. */
static __always_inline struct ipoib_peer *ipoib_peer_find(struct ipoib_peers *peers,
							  const struct ipoib_addr *addr)
{
	return rhashtable_lookup_fast(&peers->table.hash, addr, ipoib_peer_hash);
}

/*
 * Like ipoib_peer_find(), with bottom halves off. A peer's removal is counted before its grace
 * period starts. So if the count has not changed, the last peer cannot be freed yet.
 */
static struct ipoib_peer *ipoib_peer_find_cached(struct ipoib_peers *peers,
						 const struct ipoib_addr *addr)
{
	/* Pairs with ipoib_peer_unlink(): the lookup cannot find a peer that is in this count. */
	unsigned long removals = smp_load_acquire(&peers->removals);
	struct ipoib_last_peer *last = this_cpu_ptr(peers->last);
	struct ipoib_peer *peer;

	if (last->removals == removals && ipoib_addr_equal(&last->peer->addr, addr))
		return last->peer;
	peer = ipoib_peer_find(peers, addr);
	if (peer)
		*last = (struct ipoib_last_peer){ peer, removals };
	return peer;
}

static unsigned int ipoib_peers_excess(const struct ipoib_peers *peers)
{
	return ipoib_table_excess(READ_ONCE(peers->table.count), ipoib_params.max_peers);
}

/* After this, senders that still see the peer look it up again instead of queueing. */
static void ipoib_peer_unlink(struct ipoib_peer *peer)
{
	struct ipoib_table *table = &peer->peers->table;

	lockdep_assert_held(&peer->pending.lock);
	peer->pending.closed = true;
	ipoib_pending_purge(peer->peers->ctx, &peer->pending, IPOIB_TX_NO_CARRIER);
	spin_lock(&table->lock);
	ipoib_table_remove(table, &peer->entry);
	/* Pairs with ipoib_peer_find_cached(). */
	smp_store_release(&peer->peers->removals, peer->peers->removals + 1);
	spin_unlock(&table->lock);
}

/* Frees an unlinked peer. The task is cancelled last, as the connection and path can kick it. */
static void ipoib_peer_free(struct ipoib_peer *peer, const char *why)
{
	ipoib_connector_disconnect(&peer->connector, why);
	if (peer->path)
		ipoib_path_put(peer->path, &peer->path_user);
	ipoib_task_cancel(&peer->task);
	kfree_rcu(peer, entry.rcu);
}

static bool ipoib_peer_is_resolved(const struct ipoib_peer *peer)
{
	const struct ipoib_path *path = READ_ONCE(peer->path);

	return path && ipoib_path_ah(path);
}

/* Frees @peer, unless it has been used within @idle jiffies. */
static bool ipoib_peer_expire(struct ipoib_peer *peer, unsigned long idle)
{
	bool unused;

	spin_lock_bh(&peer->pending.lock);
	unused = !ipoib_pending_len(&peer->pending) &&
		 !ipoib_until_idle(READ_ONCE(peer->last_used), idle);
	if (unused)
		ipoib_peer_unlink(peer);
	spin_unlock_bh(&peer->pending.lock);
	if (!unused)
		return false;
	ipoib_note(peer->peers->ctx, "forgetting idle peer %pI6c, QP %#x", peer->addr.gid,
		   ipoib_addr_qpn(&peer->addr));
	ipoib_peer_free(peer, "it is idle");
	return true;
}

/*
 * Frees an idle peer that has no path. One that has a path only closes its connection, which
 * it can reopen without the SA.
 */
static void ipoib_peer_age(struct ipoib_peer *peer)
{
	unsigned long left = ipoib_until_idle(READ_ONCE(peer->last_used), IPOIB_IDLE_TIME);

	if (!ipoib_peer_is_resolved(peer)) {
		if (left || !ipoib_peer_expire(peer, IPOIB_IDLE_TIME))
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

/* Schedules every peer's task, after a change that affects all connections. */
void ipoib_peers_kick(struct ipoib_peers *peers)
{
	struct ipoib_peer *peer;
	struct ipoib_walk walk;

	ipoib_assert_locked(peers->ctx);
	for (walk = ipoib_walk(&peers->table); (peer = ipoib_walk_next(&walk));)
		ipoib_task_kick(&peer->task);
}

/* Closes every outgoing connection. Peers keep their paths and their pending packets. */
void ipoib_peers_disconnect(struct ipoib_peers *peers, const char *why)
{
	struct ipoib_peer *peer;
	struct ipoib_walk walk;

	ipoib_cm_reset_senders(peers->cm);
	for (walk = ipoib_walk(&peers->table); (peer = ipoib_walk_next(&walk));) {
		if (!peer->connector.conn)
			continue;
		ipoib_connector_disconnect(&peer->connector, why);
		ipoib_task_kick(&peer->task);
		cond_resched();
	}
}

static struct ipoib_peer *ipoib_peer_create(struct ipoib_peers *peers,
					    const struct ipoib_addr *addr)
{
	struct ipoib_peer *peer = kzalloc(sizeof(*peer), GFP_ATOMIC | __GFP_NOWARN);

	if (!peer)
		return NULL;
	peer->addr = *addr;
	peer->peers = peers;
	peer->last_used = jiffies;
	peer->last_probed = jiffies - IPOIB_IDLE_TIME;
	peer->path_user.task = &peer->task;
	peer->connector.cm = peers->cm;
	peer->connector.lock = &peer->pending.lock;
	peer->connector.addr = &peer->addr;
	peer->connector.owner = &peer->task;
	peer->connector.resume = ipoib_peer_resume;
	ipoib_pending_init(&peer->pending);
	ipoib_task_init(&peer->task, &peers->ctx->scheduler, ipoib_peer_run);
	if (ipoib_table_add(&peers->table, &peer->entry)) {
		kfree(peer);
		return NULL;
	}
	ipoib_task_after(&peer->task, IPOIB_IDLE_TIME);
	ipoib_table_grown(&peers->table, &peers->trim, peers->table.count, ipoib_params.max_peers);
	return peer;
}

/* Finds or creates a peer. On failure, returns NULL and sets the drop's @cause. */
static struct ipoib_peer *ipoib_peers_add(struct ipoib_peers *peers, const struct ipoib_addr *addr,
					  enum ipoib_counter *cause)
{
	/* Another queue may have made it since the caller looked. */
	struct ipoib_peer *peer = ipoib_peer_find(peers, addr);

	lockdep_assert_held(&peers->table.lock);
	if (peer)
		return peer;
	*cause = IPOIB_TX_MALFORMED;
	if (!ipoib_addr_is_peer(addr))
		return NULL;
	*cause = IPOIB_TX_TABLE_FULL;
	if (peers->table.count >= ipoib_params.max_peers) {
		ipoib_warn_fault(peers->ctx, &peers->full,
				 "sending to %d peers already; dropping packets to others until some fall idle (see max_peers)",
				 ipoib_params.max_peers);
		return NULL;
	}
	*cause = IPOIB_TX_NO_MEMORY;
	return ipoib_peer_create(peers, addr);
}

static noinline void ipoib_peers_add_and_send(struct ipoib_peers *peers,
					      const struct ipoib_addr *addr, struct sk_buff *skb,
					      struct netdev_queue *txq)
{
	enum ipoib_counter cause;
	struct ipoib_peer *peer;

	do {
		spin_lock(&peers->table.lock);
		peer = ipoib_peers_add(peers, addr, &cause);
		spin_unlock(&peers->table.lock);
	} while (peer && !ipoib_peer_send(peer, skb, txq));
	if (!peer)
		ipoib_drop(peers->ctx, skb, cause);
}

/**
 * ipoib_peers_send() - send a unicast packet, or queue it until it can be sent
 * @peers: the interface's peers
 * @addr: the packet's destination
 * @skb: the packet, which is consumed
 * @txq: its transmit queue, whose lock is held
 *
 * Context: ndo_start_xmit(). ipoib_ud_flush() and ipoib_channel_flush() must follow.
 */
void ipoib_peers_send(struct ipoib_peers *peers, const struct ipoib_addr *addr,
		      struct sk_buff *skb, struct netdev_queue *txq)
{
	struct ipoib_peer *peer = ipoib_peer_find_cached(peers, addr);

	if (unlikely(!peer || !ipoib_peer_send(peer, skb, txq)))
		ipoib_peers_add_and_send(peers, addr, skb, txq);
}

/* Chooses the transmit queue for a unicast packet. A packet socket calls with bottom halves on. */
u16 ipoib_peers_queue(struct ipoib_peers *peers, const struct sk_buff *skb)
{
	struct ipoib_peer *peer = NULL;
	struct ipoib_addr addr;
	u16 queue;

	memcpy(&addr, skb->data, sizeof(addr));
	rcu_read_lock();
	/* The stack asks even once ndo_uninit() has freed the table, a grace period after down. */
	if (netif_running(peers->ctx->dev))
		peer = in_softirq() ? ipoib_peer_find_cached(peers, &addr) :
				      ipoib_peer_find(peers, &addr);
	queue = peer ? ipoib_peer_queue(peer) : 0;
	rcu_read_unlock();
	return queue;
}

/* Called from the receive poll for ARP or ND from @sender at @lid. @answer is true for a reply. */
void ipoib_peers_heard(struct ipoib_peers *peers, const struct ipoib_addr *sender, u16 lid,
		       bool answer)
{
	struct ipoib_peer *peer;
	union ib_gid gid;

	memcpy(&gid, sender->gid, sizeof(gid));
	ipoib_path_heard(peers->paths, &gid, lid);
	/* Only an answer shows that our datagrams reach the peer. */
	peer = answer ? ipoib_peer_find(peers, sender) : NULL;
	if (!peer)
		return;
	spin_lock(&peer->pending.lock);
	if (!peer->pending.closed && peer->path && ipoib_path_leads_to(peer->path, lid))
		ipoib_connector_heard(&peer->connector);
	spin_unlock(&peer->pending.lock);
}

/* A peer with a path is evicted only while the SA is there to supply the path again. */
static bool ipoib_peer_evict(void *entry, unsigned long idle)
{
	struct ipoib_peer *peer = entry;

	if (!ipoib_peer_is_resolved(peer))
		return !ipoib_pending_len(&peer->pending) && ipoib_peer_expire(peer, 0);
	return !ipoib_until_idle(READ_ONCE(peer->last_used), idle) &&
	       ipoib_sa_is_alive(peer->peers->paths->sa) && ipoib_peer_expire(peer, idle);
}

static void ipoib_peers_trim(struct ipoib_task *task)
{
	struct ipoib_peers *peers = container_of(task, typeof(*peers), trim);

	ipoib_table_trim(&peers->table, ipoib_peers_excess(peers), IPOIB_MIN_PEER_IDLE,
			 ipoib_peer_evict);
	if (ipoib_peers_excess(peers))
		ipoib_task_after(task, HZ);
	else if (ipoib_fault_end(&peers->full))
		ipoib_info(peers->ctx, "there is room for new peers again");
}

/* Frees every peer. The carrier must be off, so that no packet can create another. */
void ipoib_peers_free_all(struct ipoib_peers *peers)
{
	struct ipoib_peer *peer;
	struct ipoib_walk walk;

	ipoib_cm_reset_senders(peers->cm);
	for (walk = ipoib_walk(&peers->table); (peer = ipoib_walk_next(&walk));) {
		spin_lock_bh(&peer->pending.lock);
		ipoib_peer_unlink(peer);
		spin_unlock_bh(&peer->pending.lock);
		ipoib_peer_free(peer, "the link is down");
		cond_resched();
	}
	ipoib_task_cancel(&peers->trim);
	WRITE_ONCE(peers->table.crowded, false);
}

int ipoib_peers_init(struct ipoib_peers *peers, struct ipoib_ud *ud, struct ipoib_cm *cm,
		     struct ipoib_paths *paths)
{
	int err;

	peers->removals = 1;
	peers->ctx = ud->ctx;
	peers->ud = ud;
	peers->cm = cm;
	peers->paths = paths;
	ipoib_task_init(&peers->trim, &ud->ctx->scheduler, ipoib_peers_trim);
	peers->last = alloc_percpu(struct ipoib_last_peer);
	if (!peers->last)
		return -ENOMEM;
	err = ipoib_table_init(&peers->table, &ipoib_peer_hash);
	if (err)
		free_percpu(peers->last);
	return err;
}

void ipoib_peers_cleanup(struct ipoib_peers *peers)
{
	ipoib_table_cleanup(&peers->table);
	free_percpu(peers->last);
}
