/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Sending and receiving over RC connections. A connection carries data one way, from the end
 * that opened it. A full connection never stops the netdev queue.
 */
#ifndef IPOIB_RC_H
#define IPOIB_RC_H

#include "cm/channel.h"
#include "queue/sendq.h"

/* A connection's traffic counters; debugfs reads them without the lock */
struct ipoib_rc_traffic {
	u64 packets;
	u64 bytes;
};

/**
 * struct ipoib_rc_tx - the sending end of a connection; transmit lock
 * @sendq: its ring
 * @cm: connected mode
 * @channel: what it shares with other connections
 * @node: in &ipoib_senders.txs; mutex
 * @window: how many of the ring's entries the QP can hold
 * @frame_limit: the longest frame that the peer can receive
 * @trusts_icrc: both ends do, so checksums are left out
 * @proven: the peer has acknowledged a packet
 * @long_sent: a packet too long for a datagram has been sent
 * @long_at: the ring position of the first such packet
 * @long_proven: the peer has acknowledged that packet
 * @progress_at: when the ring last moved or was empty, in jiffies
 * @traffic: what has been sent
 * @resume: is called with the ring's owner whenever there may be more room,
 *	under the transmit lock
 * @credited: the ring position up to which &ipoib_senders.retired has counted; the CQ's lock
 */
struct ipoib_rc_tx {
	struct ipoib_sendq sendq;
	struct ipoib_cm *cm;
	struct ipoib_conn_channel *channel;
	struct list_head node;
	unsigned int window;
	unsigned int frame_limit;
	bool trusts_icrc;
	bool proven;
	bool long_sent;
	u32 long_at;
	bool long_proven;
	unsigned long progress_at;
	struct ipoib_rc_traffic traffic;
	void (*resume)(struct ipoib_task *owner);
	u32 credited;
};

/**
 * struct ipoib_rc_rx - the receiving end, and its QP's context; receive CQ's lock
 * @owner: is kicked at the first packet and at any failure
 * @sources: has the datagram CQ; fixed
 * @source: keeps the packets in order with the peer's datagrams; has its own locking rules
 * @trusts_icrc: both ends do, so packets may come without checksums; fixed
 * @heard_at: when the last packet came, in jiffies
 * @traffic: what has been received
 * @status: the status of the first receive that failed
 * @vendor_err: its vendor code
 */
struct ipoib_rc_rx {
	struct ipoib_task *owner;
	struct ipoib_sources *sources;
	struct ipoib_source source;
	bool trusts_icrc;
	unsigned long heard_at;
	struct ipoib_rc_traffic traffic;
	enum ib_wc_status status;
	u32 vendor_err;
};

/* Whether a connection can take a packet now */
enum ipoib_rc_fit {
	IPOIB_RC_FITS,
	IPOIB_RC_FULL,
	IPOIB_RC_SPLIT,	/* only once the stack has segmented it */
};

void ipoib_rc_kick_owner(struct ipoib_task *const *owner);
int ipoib_rc_destroy_qp(struct ipoib_cm *cm, struct ib_qp *qp, struct ipoib_task **owner);

int ipoib_rc_tx_alloc(struct ipoib_conn_channel *channel, struct ipoib_rc_tx *tx);
void ipoib_rc_tx_free(struct ipoib_rc_tx *tx);
enum ipoib_rc_fit ipoib_rc_fit(const struct ipoib_rc_tx *tx, const struct sk_buff *skb);
void ipoib_rc_send(struct ipoib_rc_tx *tx, struct sk_buff *skb);
int ipoib_rc_recvq_alloc(struct ipoib_conn_channel *channel, struct ipoib_recvq *rq,
			 unsigned int size);

/* Whether packets that wait for @tx have seen no progress for @duration jiffies */
static inline bool ipoib_rc_stalled(const struct ipoib_rc_tx *tx, unsigned long duration)
{
	return time_after(jiffies, tx->progress_at + duration);
}

#endif
