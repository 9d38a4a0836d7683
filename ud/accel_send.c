// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Sending datagrams through the provider. It takes no lock and checks for no room: it relies
 * on the queue's transmit lock, and stops the queue when the ring is full or is being replaced.
 *
 * A packet always leaves by the queue that the stack chose for it, even after it has waited for
 * a path or a join. So the later packets of its flow cannot overtake it.
 */
#include "lib/compat.h"
#include "lib/pending.h"
#include "lib/pmtu.h"
#include "queue/sendq.h"
#include "ud/accel.h"

/* Time enough for the HCA to send what it has been given, in jiffies */
#define IPOIB_ACCEL_SEND_TIME	2

/* A packet's destination, in skb->cb */
struct ipoib_accel_cb {
	struct ib_ah *ah;
	u32 qpn;
};

static struct ipoib_accel_cb *ipoib_accel_cb(struct sk_buff *skb)
{
	BUILD_BUG_ON(sizeof(struct ipoib_accel_cb) > sizeof(skb->cb));
	return (struct ipoib_accel_cb *)skb->cb;
}

static bool ipoib_accel_has_room(const struct ipoib_accel_queue *queue)
{
	return queue->sending && !netif_tx_queue_stopped(queue->txq);
}

/* With @more the provider leaves the doorbell to the next packet, unless this fills the ring. */
static __always_inline void ipoib_accel_post(struct ipoib_accel *accel, struct sk_buff *skb,
					     bool more)
{
	const struct ipoib_accel_cb *to = ipoib_accel_cb(skb);
	struct rdma_netdev *rn = netdev_priv(accel->dev);

	__skb_pull(skb, INFINIBAND_ALEN);
	trace_ipoib_send(accel->dev, accel->provider.qpn, false, skb->len);
	if (unlikely(skb_shinfo(skb)->tx_flags) && !accel->stamps)
		skb_tx_timestamp(skb);
	ipoib_set_xmit_more(more);
	rn->send(accel->dev, skb, to->ah, to->qpn);
}

/* Needs no transmit lock. The packet's queue may have gone while it waited. */
static noinline void ipoib_accel_defer(struct ipoib_accel *accel, struct sk_buff *skb)
{
	if (skb_get_queue_mapping(skb) >= READ_ONCE(accel->dev->real_num_tx_queues))
		skb_set_queue_mapping(skb, 0);
	atomic_inc(&accel->waiting);
	skb_queue_tail(&accel->queues[skb_get_queue_mapping(skb)].backlog, skb);
	ipoib_task_kick(&accel->drain);
}

static struct sk_buff *ipoib_accel_backlog_take(struct ipoib_accel *accel,
						struct ipoib_accel_queue *queue)
{
	struct sk_buff *skb = skb_dequeue(&queue->backlog);

	if (skb)
		atomic_dec(&accel->waiting);
	return skb;
}

/* For TCP the provider copies the headers into the request, and the HCA repeats them. */
bool ipoib_accel_can_segment(struct ipoib_ud *ud, const struct sk_buff *skb)
{
	return !skb_is_gso_tcp(skb) ||
	       ipoib_gso_headers(skb) - INFINIBAND_ALEN <= IPOIB_LSO_HEADERS;
}

/* The HCA sums IPv6 only without extension headers, which older kernels do not check. */
static bool ipoib_accel_can_sum(const struct sk_buff *skb)
{
	return skb->protocol == htons(ETH_P_IP) ||
	       (skb->protocol == htons(ETH_P_IPV6) &&
		skb_network_header_len(skb) == sizeof(struct ipv6hdr));
}

/* The provider checks nothing. Returns false if the packet has been dropped. */
static __always_inline bool ipoib_accel_admit(struct ipoib_ud *ud, struct sk_buff *skb)
{
	if (skb_is_gso(skb) &&
	    unlikely(!ipoib_accel_can_segment(ud, skb) || ipoib_gso_headers(skb) >= skb->len ||
		     !pskb_may_pull(skb, ipoib_gso_headers(skb))))
		ipoib_drop(ud->ctx, skb, IPOIB_TX_MALFORMED);
	else if (unlikely(ipoib_frame_len(skb) > READ_ONCE(ud->mtu)))
		ipoib_pmtu_drop(ud->accel->pmtu, skb, READ_ONCE(ud->mtu));
	else if (skb->ip_summed == CHECKSUM_PARTIAL && unlikely(!ipoib_accel_can_sum(skb)) &&
		 (skb_is_gso(skb) || skb_checksum_help(skb)))
		ipoib_drop(ud->ctx, skb, IPOIB_TX_NO_MEMORY);
	else
		return true;
	return false;
}

/* Only a caller that holds the lock of the packet's own queue may use the ring. */
static __always_inline void ipoib_accel_stage(struct ipoib_ud *ud, struct sk_buff *skb,
					      struct ipoib_accel_cb to, bool more)
{
	struct ipoib_accel *accel = ud->accel;
	struct ipoib_accel_queue *queue = &accel->queues[skb_get_queue_mapping(skb)];

	if (!ipoib_accel_admit(ud, skb))
		return;
	*ipoib_accel_cb(skb) = to;
	if (unlikely(READ_ONCE(queue->txq->xmit_lock_owner) != smp_processor_id() ||
		     !skb_queue_empty_lockless(&queue->backlog))) {
		ipoib_accel_defer(accel, skb);
		return;
	}
	if (queue->staged && ipoib_accel_has_room(queue)) {
		ipoib_accel_post(accel, queue->staged, true);
		queue->staged = NULL;
	}
	if (unlikely(!ipoib_accel_has_room(queue)))
		ipoib_accel_defer(accel, skb);
	else if (more)
		queue->staged = skb;
	else
		ipoib_accel_post(accel, skb, false);
}

/* The stack could do this too, but then each segment's destination would be looked up anew. */
static noinline void ipoib_accel_segment(struct ipoib_ud *ud, struct sk_buff *skb,
					 struct ipoib_accel_cb to)
{
	struct sk_buff *segments = ipoib_skb_segment(ud->ctx, skb), *next;

	skb_list_walk_safe(segments, skb, next) {
		skb_mark_not_on_list(skb);
		ipoib_accel_stage(ud, skb, to, true);
	}
}

static noinline void ipoib_accel_send_gso(struct ipoib_ud *ud, struct sk_buff *skb,
					  struct ipoib_accel_cb to)
{
	if (skb_is_gso_tcp(skb))
		ipoib_accel_stage(ud, skb, to, netdev_xmit_more());
	else
		ipoib_accel_segment(ud, skb, to);
}

/* A task sees a stale netdev_xmit_more(). That costs a doorbell at worst, since a flush follows. */
void ipoib_accel_send(struct ipoib_ud *ud, struct sk_buff *skb, const struct ipoib_ah *ah, u32 qpn)
{
	struct ipoib_accel_cb to = { ah->ah, qpn };

	if (skb_is_gso(skb))
		ipoib_accel_send_gso(ud, skb, to);
	else
		ipoib_accel_stage(ud, skb, to, netdev_xmit_more());
}

/* The provider wakes the queue without telling us, so what is left is tried again in a tick. */
static noinline void ipoib_accel_send_backlog(struct ipoib_accel *accel,
					      struct ipoib_accel_queue *queue)
{
	struct sk_buff *skb;

	while (ipoib_accel_has_room(queue) && (skb = ipoib_accel_backlog_take(accel, queue)))
		ipoib_accel_post(accel, skb, !skb_queue_empty_lockless(&queue->backlog));
	if (queue->sending && !skb_queue_empty_lockless(&queue->backlog))
		ipoib_task_after(&accel->drain, 1);
}

/* Hands the HCA all that waits for one queue, whose transmit lock the caller holds. */
void ipoib_accel_flush_queue(struct ipoib_accel *accel, unsigned int index)
{
	struct ipoib_accel_queue *queue = &accel->queues[index];
	struct sk_buff *skb = queue->staged;

	ipoib_assert_tx_locked(queue->txq);
	queue->staged = NULL;
	if (likely(skb && ipoib_accel_has_room(queue))) {
		ipoib_accel_post(accel, skb, false);
	} else if (unlikely(skb)) {
		/* A caller of ndo_start_xmit() has promised another packet, and not sent it. */
		atomic_inc(&accel->waiting);
		skb_queue_head(&queue->backlog, skb);
	}
	if (unlikely(!skb_queue_empty_lockless(&queue->backlog)))
		ipoib_accel_send_backlog(accel, queue);
}

/* Tasks hold the lock of the first queue. */
void ipoib_accel_flush(struct ipoib_ud *ud)
{
	ipoib_accel_flush_queue(ud->accel, 0);
}

void ipoib_accel_drain(struct ipoib_task *task)
{
	struct ipoib_accel *accel = container_of(task, typeof(*accel), drain);
	unsigned int i;

	for (i = 0; i < accel->num_queues; i++) {
		if (skb_queue_empty_lockless(&accel->queues[i].backlog))
			continue;
		__netif_tx_lock_bh(accel->queues[i].txq);
		ipoib_accel_flush_queue(accel, i);
		__netif_tx_unlock_bh(accel->queues[i].txq);
	}
}

bool ipoib_accel_congested(struct ipoib_ud *ud)
{
	return atomic_read(&ud->accel->waiting) >= IPOIB_UD_BATCH;
}

/* Lets packets into the rings, after a start or a change of their number. Needs the mutex. */
void ipoib_accel_resume(struct ipoib_accel *accel)
{
	struct sk_buff *skb;
	unsigned int i;

	for (i = 0; i < accel->num_queues; i++) {
		struct ipoib_accel_queue *queue = &accel->queues[i];

		__netif_tx_lock_bh(queue->txq);
		queue->sending = i < accel->dev->real_num_tx_queues;
		ipoib_accel_flush_queue(accel, i);
		while (!queue->sending && (skb = ipoib_accel_backlog_take(accel, queue)))
			ipoib_accel_defer(accel, skb);
		__netif_tx_unlock_bh(queue->txq);
	}
}

/* Keeps packets out of the rings, and drops those that wait. */
void ipoib_accel_purge(struct ipoib_accel *accel)
{
	struct sk_buff *skb;
	unsigned int i;

	for (i = 0; i < accel->num_queues; i++) {
		struct ipoib_accel_queue *queue = &accel->queues[i];

		__netif_tx_lock_bh(queue->txq);
		queue->sending = false;
		ipoib_accel_flush_queue(accel, i);
		while ((skb = ipoib_accel_backlog_take(accel, queue)))
			ipoib_drop(accel->ud->ctx, skb, IPOIB_TX_NO_CARRIER);
		__netif_tx_unlock_bh(queue->txq);
	}
}

u32 ipoib_accel_mark(struct ipoib_ud *ud)
{
	return jiffies;
}

/*
 * The provider copies an address handle when it takes the packet, so for handles this is exact.
 * It does not say when a packet has left, so for that this goes by time if the ring is busy.
 */
bool ipoib_accel_passed(struct ipoib_ud *ud, u32 mark)
{
	bool early = (u32)jiffies - mark < IPOIB_ACCEL_SEND_TIME && ud->started;
	bool passed = true;
	unsigned int i;

	for (i = 0; i < ud->accel->num_queues && passed; i++) {
		struct ipoib_accel_queue *queue = &ud->accel->queues[i];

		__netif_tx_lock_bh(queue->txq);
		passed = ipoib_accel_queue_is_empty(queue) &&
			 !(early && ipoib_txq_is_busy(queue->txq));
		__netif_tx_unlock_bh(queue->txq);
	}
	return passed;
}
