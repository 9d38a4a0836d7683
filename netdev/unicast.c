// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Sending to one peer: as a datagram, over a connection, or after a wait in its pending queue. */
#include <linux/jhash.h>

#include "netdev/peer.h"

/* The stack repeats an unanswered probe after a second, by default. */
#define IPOIB_REPROBE_MIN	(HZ / 2)
#define IPOIB_REPROBE_MAX	(3 * HZ)

/* After a stall this long, pending packets are no longer charged to their sockets. */
#define IPOIB_STALL_TIME	DIV_ROUND_UP(HZ, 250)
#define IPOIB_STALL_RECHECK	(HZ / 20)

/* Whether @skb may use a connection. ARP, ND and GSO packets left from datagram mode may not. */
static inline bool ipoib_peer_may_connect(const struct ipoib_peer *peer, const struct sk_buff *skb)
{
	return READ_ONCE(peer->peers->ctx->connected) && ipoib_addr_accepts_rc(&peer->addr) &&
	       !ipoib_skb_is_arp_or_nd(skb) && !skb_is_gso(skb);
}

/* Decides how to send @skb, and requests a connection if @skb could use one. */
static enum ipoib_tx_method ipoib_peer_choose(struct ipoib_peer *peer, struct sk_buff *skb)
{
	struct ipoib_connector *connector = &peer->connector;
	bool has_path = ipoib_path_use(peer->path);
	enum ipoib_tx_method method;

	lockdep_assert_held(&peer->pending.lock);
	if (!ipoib_peer_may_connect(peer, skb))
		return has_path ? IPOIB_VIA_DATAGRAM : IPOIB_VIA_PENDING;

	if (unlikely(connector->state != IPOIB_CONNECTOR_CONNECTED))
		ipoib_connector_request(connector, skb);
	method = ipoib_peer_tx_method(connector->state, connector->degraded, has_path,
				      ipoib_wire_len(skb) <= READ_ONCE(peer->peers->ud->mtu));
	if (method == IPOIB_VIA_CONNECTION && !ipoib_rc_has_room(&connector->conn->tx))
		return IPOIB_VIA_PENDING;
	return method;
}

/* A path keeps its address handle while it has users, so @method is still valid here. */
static void ipoib_peer_dispatch(struct ipoib_peer *peer, struct sk_buff *skb,
				enum ipoib_tx_method method)
{
	if (method == IPOIB_VIA_CONNECTION)
		ipoib_rc_send(&peer->connector.conn->tx, skb);
	else
		ipoib_ud_send(peer->peers->ud, skb, ipoib_path_ah(peer->path),
			      ipoib_addr_qpn(&peer->addr));
}

/* Sends pending packets until one must wait. Returns false if @budget datagrams did not suffice. */
static bool ipoib_peer_dequeue(struct ipoib_peer *peer, unsigned int budget)
{
	enum ipoib_tx_method method;
	struct sk_buff *skb;

	while ((skb = skb_peek(&peer->pending.packets)) &&
	       (method = ipoib_peer_choose(peer, skb)) != IPOIB_VIA_PENDING) {
		if (method == IPOIB_VIA_DATAGRAM && !budget--)
			return false;
		ipoib_peer_dispatch(peer, ipoib_pending_take(peer->peers->ctx, &peer->pending),
				    method);
	}
	return true;
}

static void ipoib_peer_send_pending(struct ipoib_peer *peer)
{
	if (!ipoib_peer_dequeue(peer, ipoib_ud_budget(peer->peers->ud)))
		ipoib_task_after(&peer->task, 1);
	ipoib_pending_settle(&peer->pending);
	ipoib_ud_flush(peer->peers->ud);
	ipoib_channel_flush(peer->peers->cm->channel);
}

/* Sends pending packets when the connection of the peer that owns @task has more room. */
void ipoib_peer_resume(struct ipoib_task *task)
{
	struct ipoib_peer *peer = container_of(task, struct ipoib_peer, task);

	/* Packets for a connection are queued under the transmit lock, so none can be missed. */
	ipoib_assert_tx_locked(peer->peers->cm->channel->txq);
	if (!ipoib_pending_len(&peer->pending))
		return;
	spin_lock(&peer->pending.lock);
	ipoib_peer_send_pending(peer);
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
		ipoib_peer_dispatch(peer, skb, IPOIB_VIA_DATAGRAM);
	}
}

/* Whether the peer has a connection that is making progress, so pending packets will leave soon */
static bool ipoib_peer_is_moving(const struct ipoib_peer *peer)
{
	const struct ipoib_rc_tx *tx = ipoib_connector_tx(&peer->connector);

	return tx && !ipoib_rc_stalled(tx, IPOIB_STALL_TIME);
}

/* Sends or expires pending packets. The peer's path exists, but may not be resolved yet. */
void ipoib_peer_run_pending(struct ipoib_peer *peer)
{
	struct ipoib_ud *ud = peer->peers->ud;

	ipoib_ud_lock(ud);
	spin_lock(&peer->pending.lock);
	ipoib_pending_expire(ud->ctx, &peer->pending, &peer->task);
	ipoib_peer_send_resolution(peer);
	ipoib_peer_send_pending(peer);
	if (!ipoib_peer_is_moving(peer))
		ipoib_pending_uncharge(&peer->pending);
	/* Poll, because a connection gets no completion when others return CQ credits. */
	if (ipoib_pending_len(&peer->pending) && ipoib_connector_tx(&peer->connector))
		ipoib_task_after(&peer->task, ipoib_peer_is_moving(peer) ? 1 : IPOIB_STALL_RECHECK);
	spin_unlock(&peer->pending.lock);
	ipoib_ud_unlock(ud);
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

/*
 * Sends a few pending packets ahead of a new one, unless there is a connection, whose
 * completions do that. Returns whether none is left.
 */
static bool ipoib_peer_catch_up(struct ipoib_peer *peer)
{
	if (!ipoib_connector_tx(&peer->connector))
		ipoib_peer_dequeue(peer, IPOIB_PENDING_CATCH_UP);
	return !ipoib_pending_len(&peer->pending);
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

static void ipoib_peer_send_or_queue(struct ipoib_peer *peer, struct sk_buff *skb)
{
	struct ipoib_ctx *ctx = peer->peers->ctx;
	enum ipoib_tx_method method = IPOIB_VIA_PENDING;

	lockdep_assert_held(&peer->pending.lock);
	if (!ipoib_peer_get_path(peer)) {
		ipoib_drop(ctx, skb, IPOIB_TX_NO_MEMORY);
		return;
	}
	if (ipoib_peer_is_probed_by(peer, skb))
		ipoib_peer_probed(peer, skb);

	/* Only ARP and ND may overtake, so that they never depend on a connection. */
	if (!ipoib_pending_len(&peer->pending) || ipoib_skb_is_arp_or_nd(skb) ||
	    ipoib_peer_catch_up(peer))
		method = ipoib_peer_choose(peer, skb);
	if (method != IPOIB_VIA_PENDING) {
		ipoib_peer_dispatch(peer, skb, method);
		return;
	}
	peer->resolution_pending |= ipoib_skb_is_arp_or_nd(skb);
	ipoib_pending_add(ctx, &peer->pending, skb, &peer->task, ipoib_peer_is_moving(peer));
}

/* The fast path, which changes nothing in the peer and so does not take the peer's lock */
static bool ipoib_peer_try_send(struct ipoib_peer *peer, struct sk_buff *skb)
{
	struct ipoib_path *path = READ_ONCE(peer->path);
	const struct ipoib_ah *ah = likely(path) ? ipoib_path_use(path) : NULL;
	struct ipoib_rc_tx *tx;

	if (unlikely(!ah || !ipoib_pending_is_idle(&peer->pending) || ipoib_skb_is_arp_or_nd(skb)))
		return false;
	if (!ipoib_peer_may_connect(peer, skb)) {
		ipoib_ud_send(peer->peers->ud, skb, ah, ipoib_addr_qpn(&peer->addr));
		return true;
	}
	tx = ipoib_connector_tx(&peer->connector);
	if (!tx || !ipoib_rc_has_room(tx))
		return false;
	ipoib_rc_send(tx, skb);
	return true;
}

static noinline bool ipoib_peer_lock_and_send(struct ipoib_peer *peer, struct sk_buff *skb)
{
	bool open;

	spin_lock(&peer->pending.lock);
	open = !peer->pending.closed;
	if (open)
		ipoib_peer_send_or_queue(peer, skb);
	ipoib_pending_settle(&peer->pending);
	spin_unlock(&peer->pending.lock);
	return open;
}

/* Consumes @skb, unless the peer has just been freed: then it returns false. */
bool ipoib_peer_send(struct ipoib_peer *peer, struct sk_buff *skb)
{
	ipoib_touch(&peer->last_used);
	return likely(ipoib_peer_try_send(peer, skb)) || ipoib_peer_lock_and_send(peer, skb);
}
