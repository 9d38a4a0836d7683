/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Sending and receiving over connections. A connection carries data one way,
 * from the end that opened it. None ever stops the netdev queue.
 */
#ifndef IPOIB_RC_H
#define IPOIB_RC_H

#include "queue/recvq.h"
#include "queue/sendq.h"

/* What connections share outlasts the last one, so that remaking it needs little memory. */
#define IPOIB_RC_LINGER	(2 * HZ)

/* Fewer connections than this are ended one by one, which needs no other thread. */
#define IPOIB_RC_PARALLEL_RESETS	8

/* The sizes that the default rings give. Larger ones are halved for an HCA that refuses them. */
#define IPOIB_LEAST_WINDOW	64U
#define IPOIB_LEAST_CREDITS	1023U
#define IPOIB_LEAST_SRQ		255U

/**
 * struct ipoib_rc - what connections share; fixed but for the last seven
 * @srq: the HCA has shared receive queues
 * @recv_size: the longest frame that we can receive
 * @slot_buffers: the pages that this takes
 * @recv_depth: the slots of the SRQ, or without one, of each connection
 * @max_inbound: how many connections are accepted
 * @window: the size of each connection's send ring
 * @max_credits: the entries to ask for in the CQ that those rings share
 * @credits: those that it has; changed only while no connection uses it
 * @size_fault: the HCA has refused one of these sizes
 * @senders: how many connections use that CQ; mutex
 * @txs: the sending ends of those that have a QP; mutex
 * @cq_kept_until: once there are none, in 64-bit jiffies; mutex
 * @staged: counts the packets of all send rings; transmit lock
 * @retired: counts those that have left again; that CQ's lock
 */
struct ipoib_rc {
	bool srq;
	unsigned int recv_size;
	unsigned int slot_buffers;
	unsigned int recv_depth;
	unsigned int max_inbound;
	unsigned int window;
	unsigned int max_credits;
	unsigned int credits;
	struct ipoib_fault size_fault;
	unsigned int senders;
	struct list_head txs;
	u64 cq_kept_until;
	u32 staged;
	u32 retired;
};

/* What one connection has carried; only read for display without its lock */
struct ipoib_rc_traffic {
	u64 packets;
	u64 bytes;
};

/**
 * struct ipoib_rc_tx - the sending end of a connection; transmit lock
 * @sendq: its ring
 * @node: in &ipoib_rc.txs; mutex
 * @window: as much of it as the QP takes
 * @frame_limit: the longest frame that the peer can receive
 * @proven: the peer has acknowledged a packet
 * @long_sent: a packet too long for a datagram has been sent
 * @long_at: the ring position of the first
 * @long_proven: the peer has acknowledged that too
 * @progress_at: when the ring last moved or was empty, in jiffies
 * @traffic: so far
 * @resume: is called with the ring's owner whenever there may be more room
 * @credited: how far &ipoib_rc.retired covers the ring; its CQ's lock
 */
struct ipoib_rc_tx {
	struct ipoib_sendq sendq;
	struct list_head node;
	unsigned int window;
	unsigned int frame_limit;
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
 * @heard_at: when the last packet came, in jiffies
 * @traffic: so far
 * @status: of the first receive that failed
 * @vendor_err: its vendor code
 */
struct ipoib_rc_rx {
	struct ipoib_task *owner;
	unsigned long heard_at;
	struct ipoib_rc_traffic traffic;
	enum ib_wc_status status;
	u32 vendor_err;
};

void ipoib_rc_init(struct ipoib_iface *iface, unsigned int send_size, unsigned int recv_size);
unsigned int ipoib_rc_recv_entries(const struct ipoib_rc *rc);
unsigned int ipoib_rc_max_mtu(const struct ipoib_rc *rc);
void ipoib_rc_report_size(struct ipoib_iface *iface, const char *what, unsigned int asked,
			  unsigned int got);

void ipoib_rc_alert(struct ipoib_task *const *owner);
int ipoib_rc_destroy_qp(struct ipoib_iface *iface, struct ib_qp *qp, struct ipoib_task **owner);

int ipoib_rc_cq_get(struct ipoib_iface *iface);
void ipoib_rc_cq_put(struct ipoib_iface *iface);
void ipoib_rc_cq_watch(struct ipoib_iface *iface);
void ipoib_rc_cq_release(struct ipoib_iface *iface);

void ipoib_rc_halt_senders(struct ipoib_iface *iface);
int ipoib_rc_tx_alloc(struct ipoib_iface *iface, struct ipoib_rc_tx *tx);
void ipoib_rc_tx_free(struct ipoib_rc_tx *tx);
bool ipoib_rc_has_room(const struct ipoib_rc_tx *tx);
void ipoib_rc_send(struct ipoib_rc_tx *tx, struct sk_buff *skb);
int ipoib_rc_recvq_alloc(struct ipoib_iface *iface, struct ipoib_recvq *rq, unsigned int size);

/* Whether packets that wait for @tx have seen no progress for @duration jiffies */
static inline bool ipoib_rc_stalled(const struct ipoib_rc_tx *tx, unsigned long duration)
{
	return time_after(jiffies, tx->progress_at + duration);
}

#endif
