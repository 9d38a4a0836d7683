/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The datagram path, as the layers above see it. A back end moves the packets and
 * owns the QP behind the link address. Every interface has plain verbs as one back end. Where
 * the provider has an accelerated path, that is a second, and either can be in charge.
 */
#ifndef IPOIB_UD_H
#define IPOIB_UD_H

#include "lib/context.h"
#include "lib/wire.h"
#include "ud/ah.h"

#define IPOIB_SEGMENTATION	(NETIF_F_TSO | NETIF_F_TSO6 | NETIF_F_GSO_UDP_L4)

/* The most pending packets that one destination sends in a tick */
#define IPOIB_UD_BATCH	64

/* A watchdog's period, and its checks without progress that count as a stall */
#define IPOIB_WATCH_INTERVAL	HZ
#define IPOIB_STALL_CHECKS	4	/* congestion can delay a packet for a second */

/* The room that mlx4 keeps for LSO headers: ours, and IPv4 and TCP at their longest */
#define IPOIB_LSO_HEADERS	124

#define IPOIB_LID_UNKNOWN	0

struct ipoib_accel;
struct ipoib_channel;
struct ipoib_pmtu;
struct ipoib_sources;
struct ipoib_ud;

/* The entries of the two datagram rings */
struct ipoib_ring_sizes {
	unsigned int send;
	unsigned int recv;
};

/**
 * struct ipoib_ud_config - what the link requires of the datagram path
 * @port_mtu: the longest frame that can arrive
 * @mtu: the longest frame that may be sent
 * @qkey: the broadcast group's Q_Key
 * @pkey_index: where the port's table has the interface's P_Key
 */
struct ipoib_ud_config {
	unsigned int port_mtu;
	unsigned int mtu;
	u32 qkey;
	u16 pkey_index;
};

/* For the status file: the QP's state, and how many requests of each kind the HCA has */
struct ipoib_ud_usage {
	const char *state;
	unsigned int sends;
	unsigned int receives;
};

/**
 * struct ipoib_ud_ops - the operations of a back end
 * @flush: hands the HCA all that ipoib_ud_send() has batched, under the lock of &ipoib_ud.txq
 * @congested: whether packets are queueing for room in the send ring; same lock
 * @can_segment: whether it takes this GSO packet whole; no lock
 * @timeout: the stack's watchdog has fired; any context
 * @open: allocates the rings, when the interface comes up. This and all that follow
 *	are called under the mutex, and may sleep.
 * @close: stops, and frees the rings
 * @start: makes the path run as the configuration says, and repairs it if need be. It is
 *	called whenever the link's task runs, and does nothing if all is well. -EINPROGRESS
 *	means that the provider's queues have yet to be opened.
 * @stop: ends all traffic, and drops what has not been sent
 * @attach: makes the QP receive a group's packets
 * @detach: undoes that. -EINVAL means that trying again is of no use.
 * @mark: returns a position behind every packet that has been sent
 * @passed: whether the HCA has finished with all packets before such a position
 * @is_lost: whether the QP is beyond repair by @start, and needs @rebuild
 * @rebuild: replaces the QP, and so changes the link address; @start must follow
 * @resize: changes the rings, and the QP if they do not fit it. A failure keeps the
 *	old rings. @start must follow in either case.
 * @largest: returns the largest rings that @resize takes. It probes the HCA only if allowed to.
 * @usage: describes the QP and its rings
 * @destroy: releases everything of the HCA's. The caller frees the structure.
 */
struct ipoib_ud_ops {
	void (*flush)(struct ipoib_ud *ud);
	bool (*congested)(struct ipoib_ud *ud);
	bool (*can_segment)(struct ipoib_ud *ud, const struct sk_buff *skb);
	void (*timeout)(struct ipoib_ud *ud);

	int (*open)(struct ipoib_ud *ud);
	void (*close)(struct ipoib_ud *ud);
	int (*start)(struct ipoib_ud *ud, const struct ipoib_ud_config *config);
	int (*stop)(struct ipoib_ud *ud);
	int (*attach)(struct ipoib_ud *ud, union ib_gid *mgid, u16 mlid);
	int (*detach)(struct ipoib_ud *ud, union ib_gid *mgid, u16 mlid);
	u32 (*mark)(struct ipoib_ud *ud);
	bool (*passed)(struct ipoib_ud *ud, u32 mark);
	bool (*is_lost)(struct ipoib_ud *ud);
	int (*rebuild)(struct ipoib_ud *ud);
	int (*resize)(struct ipoib_ud *ud, struct ipoib_ring_sizes sizes);
	struct ipoib_ring_sizes (*largest)(struct ipoib_ud *ud, bool may_ask);
	struct ipoib_ud_usage (*usage)(struct ipoib_ud *ud);
	void (*destroy)(struct ipoib_ud *ud);
};

/**
 * struct ipoib_ud_client - how a back end calls the layers above
 * @heard: an ARP or ND packet from @sender has arrived from @lid; @answer is set if it is a reply
 *	to a request. Called in the receive poll. @lid may be IPOIB_LID_UNKNOWN.
 * @announced: likewise for a gratuitous one, if its LID is unknown
 * @leave_qp: the QP is about to be reset, so groups should detach. Called under the mutex.
 * @release_qp: the QP and its CQs are about to be replaced, so groups must detach and
 *	connections must end. A failure keeps the old QP. Called under the mutex.
 */
struct ipoib_ud_client {
	void (*heard)(struct ipoib_ud *ud, const struct ipoib_addr *sender, u16 lid, bool answer);
	void (*announced)(struct ipoib_ud *ud, const struct ipoib_addr *sender);
	void (*leave_qp)(struct ipoib_ud *ud);
	int (*release_qp)(struct ipoib_ud *ud);
};

/**
 * struct ipoib_ud - what the back ends share; the first member of the verbs back end's structure
 * @ops: those of the back end in charge; changed under the RTNL and the mutex, with the carrier off
 * @accel: the accelerated back end, or NULL
 * @ctx: the interface's context
 * @txq: the transmit queue on which tasks send pending packets
 * @mtu: the longest frame that may be sent; changed under the mutex, and read without it
 * @sources: the peers whose datagrams must keep their order with a connection
 * @client: the callbacks to the layers above
 * @owner: the task that calls &ipoib_ud_ops.start; it is kicked when a repair is due
 * @features: the offloads that the netdev may offer on verbs
 * @qpn: the QP number in the link address; mutex
 * @started: the QP is running, or is under repair; mutex
 * @sizes: of the rings; changed under the RTNL and the mutex
 * @mute_until: a detach has timed out, so none is tried before then; in 64-bit jiffies, or 0
 * @reaper: address handles that are waiting to be destroyed
 */
struct ipoib_ud {
	const struct ipoib_ud_ops *ops;
	struct ipoib_accel *accel;
	struct ipoib_ctx *ctx;
	struct netdev_queue *txq;
	unsigned int mtu;
	struct ipoib_sources *sources;
	const struct ipoib_ud_client *client;
	struct ipoib_task *owner;
	netdev_features_t features;
	u32 qpn;
	bool started;
	struct ipoib_ring_sizes sizes;
	u64 mute_until;
	struct ipoib_ah_reaper reaper;
};

struct ipoib_ud *ipoib_ud_create(struct ipoib_channel *channel, struct ipoib_sources *sources,
				 struct ipoib_pmtu *pmtu, const struct ipoib_ud_client *client,
				 struct ipoib_task *owner);
int ipoib_ud_detach(struct ipoib_ud *ud, union ib_gid *mgid, u16 mlid);

extern const struct ipoib_ud_ops ipoib_accel_ops;

static inline bool ipoib_ud_is_accelerated(const struct ipoib_ud *ud)
{
	return READ_ONCE(ud->ops) == &ipoib_accel_ops;
}

/* Whether the holder of @txq's lock may send. The accelerated path sees to its own locking. */
static inline bool ipoib_ud_serves(const struct ipoib_ud *ud, const struct netdev_queue *txq)
{
	return txq == ud->txq || ipoib_ud_is_accelerated(ud);
}

/* Declared here only to spare each packet an indirect call */
void ipoib_accel_send(struct ipoib_ud *ud, struct sk_buff *skb, const struct ipoib_ah *ah, u32 qpn);
void ipoib_udqp_send(struct ipoib_ud *ud, struct sk_buff *skb, const struct ipoib_ah *ah, u32 qpn);

/* Consumes a packet that starts with the link header. A flush must follow under the same lock. */
static inline void ipoib_ud_send(struct ipoib_ud *ud, struct sk_buff *skb,
				 const struct ipoib_ah *ah, u32 qpn)
{
	if (ipoib_ud_is_accelerated(ud))
		ipoib_accel_send(ud, skb, ah, qpn);
	else
		ipoib_udqp_send(ud, skb, ah, qpn);
}

static inline void ipoib_ud_flush(struct ipoib_ud *ud)
{
	ud->ops->flush(ud);
}

/* A task takes the transmit lock to send. For ndo_start_xmit(), the stack has taken it. */
static inline void ipoib_ud_lock(struct ipoib_ud *ud)
	__acquires(&ud->txq->_xmit_lock)
{
	__netif_tx_lock_bh(ud->txq);
}

static inline void ipoib_ud_unlock(struct ipoib_ud *ud)
	__releases(&ud->txq->_xmit_lock)
{
	__netif_tx_unlock_bh(ud->txq);
}

/*
 * How many pending packets one destination may send now; it may send more after a tick. All
 * destinations share the ring, so thousands at once would make the others wait. The caller
 * holds the transmit lock.
 */
static inline unsigned int ipoib_ud_budget(struct ipoib_ud *ud)
{
	return ud->ops->congested(ud) ? 0 : IPOIB_UD_BATCH;
}

#endif
