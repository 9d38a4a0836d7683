// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Sending to one peer: as a datagram, over a connection, or after a wait in its pending queue.
 *
 * Datagrams and each channel's connections have their own transmit lock, and nobody takes two.
 * A packet whose sender holds the wrong one waits in the pending queue, for the peer's task.
 */
#include <linux/jhash.h>
#include <net/sch_generic.h>

#include "netdev/peer.h"

/* The stack repeats an unanswered probe after a second, by default. */
#define IPOIB_REPROBE_MIN	(HZ / 2)
#define IPOIB_REPROBE_MAX	(3 * HZ)

/* After a stall this long, pending packets are no longer charged to their sockets. */
#define IPOIB_STALL_TIME	DIV_ROUND_UP(HZ, 250)
#define IPOIB_STALL_RECHECK	(HZ / 20)

/* The longest that a peer stays on its old transmit queue, for a qdisc that never runs empty */
#define IPOIB_QUEUE_PATIENCE	HZ

/* Whether @skb may use a connection. One that is up is used until it is closed, in any mode. */
static inline bool ipoib_peer_may_connect(const struct ipoib_peer *peer, const struct sk_buff *skb)
{
	bool connected = READ_ONCE(peer->peers->ctx->connected);

	return (connected || ipoib_connector_is_up(&peer->connector)) &&
	       ipoib_addr_accepts_rc(&peer->addr) && !ipoib_skb_is_arp_or_nd(skb);
}

/* Decides how to send @skb, and requests a connection if @skb could use one. */
static enum ipoib_tx_method ipoib_peer_choose(struct ipoib_peer *peer, struct sk_buff *skb)
{
	struct ipoib_connector *connector = &peer->connector;
	bool has_path = ipoib_path_use(peer->path);

	lockdep_assert_held(&peer->pending.lock);
	if (!ipoib_peer_may_connect(peer, skb))
		return has_path ? IPOIB_VIA_DATAGRAM : IPOIB_VIA_PENDING;

	if (unlikely(connector->state != IPOIB_CONNECTOR_CONNECTED))
		ipoib_connector_request(connector, skb);
	return ipoib_peer_tx_method(connector->state, connector->degraded, has_path,
				    ipoib_frame_len(skb) <= READ_ONCE(peer->peers->ud->mtu));
}

/* A path keeps its address handle while it has users. */
static void ipoib_peer_send_datagram(struct ipoib_peer *peer, struct sk_buff *skb)
{
	ipoib_ud_send(peer->peers->ud, skb, ipoib_path_ah(peer->path), ipoib_addr_qpn(&peer->addr));
}

/* Sends pending datagrams until a packet must wait. Returns false if @budget did not suffice. */
static bool ipoib_peer_dequeue_datagrams(struct ipoib_peer *peer, unsigned int budget)
{
	struct sk_buff *skb;

	while ((skb = skb_peek(&peer->pending.packets)) &&
	       ipoib_peer_choose(peer, skb) == IPOIB_VIA_DATAGRAM) {
		if (!budget--)
			return false;
		ipoib_pending_unlink(peer->peers->ctx, &peer->pending, skb);
		ipoib_peer_send_datagram(peer, skb);
	}
	return true;
}

/* Sends pending packets over @tx until one must wait. The peer's task sends ARP and ND. */
static void ipoib_peer_dequeue_connected(struct ipoib_peer *peer, struct ipoib_rc_tx *tx)
{
	struct ipoib_ctx *ctx = peer->peers->ctx;
	enum ipoib_rc_fit fit;
	struct sk_buff *skb;

	while ((skb = skb_peek(&peer->pending.packets)) && !ipoib_skb_is_arp_or_nd(skb) &&
	       (fit = ipoib_rc_fit(tx, skb)) != IPOIB_RC_FULL) {
		if (fit == IPOIB_RC_SPLIT)
			ipoib_pending_segment(ctx, &peer->pending);
		else
			ipoib_rc_send(tx, ipoib_pending_take(ctx, &peer->pending));
	}
}

/* Sends pending packets when the connection of the peer that owns @task has more room. */
void ipoib_peer_resume(struct ipoib_task *task)
{
	struct ipoib_peer *peer = container_of(task, struct ipoib_peer, task);
	struct ipoib_rc_tx *tx;

	/* Packets are queued under the connection's transmit lock, or else they kick the task. */
	if (!ipoib_pending_len(&peer->pending))
		return;
	spin_lock(&peer->pending.lock);
	tx = ipoib_connector_tx(&peer->connector);
	if (tx) {
		ipoib_peer_dequeue_connected(peer, tx);
		ipoib_pending_settle(&peer->pending);
		ipoib_channel_flush(&tx->channel->base);
	}
	spin_unlock(&peer->pending.lock);
}

/* ARP and ND that waited for the path must not go on to wait for a connection. */
static void ipoib_peer_send_resolution(struct ipoib_peer *peer)
{
	struct sk_buff *skb, *next;

	if (!peer->resolution_pending || !ipoib_path_ah(peer->path))
		return;
	peer->resolution_pending = false;
	skb_queue_walk_safe(&peer->pending.packets, skb, next) {
		if (!ipoib_skb_is_arp_or_nd(skb))
			continue;
		ipoib_pending_unlink(peer->peers->ctx, &peer->pending, skb);
		ipoib_peer_send_datagram(peer, skb);
	}
}

/* Whether the peer has a connection that is making progress, so pending packets will leave soon */
static bool ipoib_peer_is_moving(const struct ipoib_peer *peer)
{
	const struct ipoib_rc_tx *tx = ipoib_connector_tx(&peer->connector);

	return tx && !ipoib_rc_stalled(tx, IPOIB_STALL_TIME);
}

static void ipoib_peer_run_datagrams(struct ipoib_peer *peer)
{
	struct ipoib_ud *ud = peer->peers->ud;

	ipoib_ud_lock(ud);
	spin_lock(&peer->pending.lock);
	ipoib_pending_expire(ud->ctx, &peer->pending, &peer->task);
	ipoib_peer_send_resolution(peer);
	if (!ipoib_peer_dequeue_datagrams(peer, ipoib_ud_budget(ud)))
		ipoib_task_after(&peer->task, 1);
	ipoib_pending_settle(&peer->pending);
	ipoib_ud_flush(ud);
	spin_unlock(&peer->pending.lock);
	ipoib_ud_unlock(ud);
}

/* Sends or expires pending packets. The peer's path exists, but may not be resolved yet. */
void ipoib_peer_run_pending(struct ipoib_peer *peer)
{
	struct ipoib_rc_tx *tx = ipoib_connector_tx(&peer->connector);

	ipoib_peer_run_datagrams(peer);
	if (tx) {
		ipoib_channel_lock(&tx->channel->base);
		ipoib_peer_resume(&peer->task);
		ipoib_channel_unlock(&tx->channel->base);
	}

	spin_lock_bh(&peer->pending.lock);
	if (!ipoib_peer_is_moving(peer))
		ipoib_pending_uncharge(&peer->pending);
	/* Poll, because a connection gets no completion when others return CQ credits. */
	if (tx && ipoib_pending_len(&peer->pending))
		ipoib_task_after(&peer->task, ipoib_peer_is_moving(peer) ? 1 : IPOIB_STALL_RECHECK);
	spin_unlock_bh(&peer->pending.lock);
}

/*
 * Renews the path when the stack repeats a unicast ARP or ND probe, since the peer's LID may
 * have changed. A peer can have several IP addresses, so only one probe is tracked at a time.
 */
static void ipoib_peer_probed(struct ipoib_peer *peer, const struct sk_buff *skb)
{
	unsigned long since = jiffies - peer->last_probed;
	u32 probe = jhash(skb->data, skb_headlen(skb), 0);

	if (since <= IPOIB_REPROBE_MAX && probe != peer->probe)
		return;
	if (ipoib_path_ah(peer->path) && since >= IPOIB_REPROBE_MIN && since <= IPOIB_REPROBE_MAX) {
		ipoib_note(peer->peers->ctx,
			   "%pI6c does not answer probes; asking for its path again",
			   peer->addr.gid);
		ipoib_path_refresh(peer->path);
	}
	peer->last_probed = jiffies;
	peer->probe = probe;
}

/* The accelerated path hides a sender's LID. So having to answer again is a sign too. */
static bool ipoib_peer_is_probed_by(const struct ipoib_peer *peer, const struct sk_buff *skb)
{
	unsigned int len = skb_headlen(skb) - IPOIB_HEADER_LEN;
	const u8 *data = skb->data + IPOIB_HEADER_LEN;

	return ipoib_is_probe(ipoib_skb_proto(skb), data, len) ||
	       (ipoib_ud_is_accelerated(peer->peers->ud) &&
		ipoib_is_answer(ipoib_skb_proto(skb), data, len));
}

/* Gives the peer its path on first use. Returns false for lack of memory. */
static bool ipoib_peer_get_path(struct ipoib_peer *peer)
{
	union ib_gid gid;

	if (peer->path)
		return true;
	memcpy(&gid, peer->addr.gid, sizeof(gid));
	/* Pairs with READ_ONCE(peer->path) in readers that do not take the peer's lock. */
	smp_store_release(&peer->path, ipoib_path_get(peer->peers->paths, &gid, &peer->path_user));
	return peer->path;
}

/* Returns whether @skb has been sent. Only ARP and ND may overtake pending packets. */
static bool ipoib_peer_try_datagram(struct ipoib_peer *peer, struct sk_buff *skb)
{
	if (!ipoib_skb_is_arp_or_nd(skb)) {
		ipoib_peer_dequeue_datagrams(peer, IPOIB_PENDING_CATCH_UP);
		if (ipoib_pending_len(&peer->pending))
			return false;
	}
	if (ipoib_peer_choose(peer, skb) != IPOIB_VIA_DATAGRAM)
		return false;
	ipoib_peer_send_datagram(peer, skb);
	return true;
}

static void ipoib_peer_send_or_queue(struct ipoib_peer *peer, struct sk_buff *skb,
				     struct netdev_queue *txq)
{
	struct ipoib_rc_tx *tx = ipoib_connector_tx_on(&peer->connector, txq);
	bool resolution = ipoib_skb_is_arp_or_nd(skb);
	bool by_connection = peer->connector.txq && !resolution;
	bool right_queue = by_connection ? !!tx : ipoib_ud_serves(peer->peers->ud, txq);
	bool first = !ipoib_pending_len(&peer->pending);
	struct ipoib_ctx *ctx = peer->peers->ctx;

	lockdep_assert_held(&peer->pending.lock);
	if (!ipoib_peer_get_path(peer)) {
		ipoib_drop(ctx, skb, IPOIB_TX_NO_MEMORY);
		return;
	}
	if (ipoib_peer_is_probed_by(peer, skb))
		ipoib_peer_probed(peer, skb);
	if (right_queue && !by_connection && ipoib_peer_try_datagram(peer, skb))
		return;

	/* If it leaves as a datagram, it does so by the queue that later ones are given. */
	if (ipoib_peer_may_connect(peer, skb))
		skb_set_queue_mapping(skb, 0);
	peer->resolution_pending |= resolution;
	ipoib_pending_add(ctx, &peer->pending, skb, &peer->task, ipoib_peer_is_moving(peer));
	if (!right_queue)
		ipoib_task_kick(&peer->task);
	else if (by_connection && first)
		ipoib_peer_dequeue_connected(peer, tx);
}

/* The fast path, which changes nothing in the peer and so does not take the peer's lock */
static bool ipoib_peer_try_send(struct ipoib_peer *peer, struct sk_buff *skb,
				struct netdev_queue *txq)
{
	struct ipoib_path *path = READ_ONCE(peer->path);
	const struct ipoib_ah *ah = likely(path) ? ipoib_path_use(path) : NULL;
	struct ipoib_rc_tx *tx;

	if (unlikely(!ah || !ipoib_pending_is_idle(&peer->pending) || ipoib_skb_is_arp_or_nd(skb)))
		return false;
	if (!ipoib_peer_may_connect(peer, skb)) {
		if (unlikely(!ipoib_ud_serves(peer->peers->ud, txq)))
			return false;
		ipoib_ud_send(peer->peers->ud, skb, ah, ipoib_addr_qpn(&peer->addr));
		return true;
	}
	tx = ipoib_connector_tx_on(&peer->connector, txq);
	if (!tx || ipoib_rc_fit(tx, skb) != IPOIB_RC_FITS)
		return false;
	ipoib_rc_send(tx, skb);
	return true;
}

static noinline bool ipoib_peer_lock_and_send(struct ipoib_peer *peer, struct sk_buff *skb,
					      struct netdev_queue *txq)
{
	bool open;

	spin_lock(&peer->pending.lock);
	open = !peer->pending.closed;
	if (open)
		ipoib_peer_send_or_queue(peer, skb, txq);
	ipoib_pending_settle(&peer->pending);
	spin_unlock(&peer->pending.lock);
	return open;
}

/* Consumes @skb under the lock of @txq, unless the peer has just been freed: then returns false. */
bool ipoib_peer_send(struct ipoib_peer *peer, struct sk_buff *skb, struct netdev_queue *txq)
{
	ipoib_touch(&peer->last_used);
	return likely(ipoib_peer_try_send(peer, skb, txq)) ||
	       ipoib_peer_lock_and_send(peer, skb, txq);
}

static bool ipoib_qdisc_is_idle(struct net_device *dev, u16 queue)
{
	struct netdev_queue *txq = netdev_get_tx_queue(dev, queue);

	return qdisc_is_empty(rcu_dereference(txq->qdisc)) &&
	       !qdisc_is_running(rcu_dereference(txq->qdisc));
}

/**
 * ipoib_peer_queue() - choose the transmit queue for a packet that may use a connection
 * @peer: the packet's destination
 *
 * That is the connection's queue, or the first while there is none. But the peer changes queues
 * only when the old one has run empty, or its packets there would be overtaken.
 *
 * Context: RCU.
 * Return: the queue's number.
 */
u16 ipoib_peer_queue(struct ipoib_peer *peer)
{
	u16 queue = READ_ONCE(peer->queue), wanted = READ_ONCE(peer->connector.queue);
	struct net_device *dev = peer->peers->ctx->dev;

	if (unlikely(queue != wanted) &&
	    (ipoib_qdisc_is_idle(dev, queue) ||
	     !ipoib_until_idle(READ_ONCE(peer->connector.queue_since), IPOIB_QUEUE_PATIENCE))) {
		WRITE_ONCE(peer->queue, wanted);
		queue = wanted;
	}
	return queue < READ_ONCE(dev->real_num_tx_queues) ? queue : 0;
}
