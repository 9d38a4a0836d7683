/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A channel is a transmit queue of the netdev, with the CQs of the rings behind it. The datagram
 * QP has one, on the first queue. Connections have one for each queue; see cm/channel.h.
 */
#ifndef IPOIB_CHANNEL_H
#define IPOIB_CHANNEL_H

#include "queue/cq.h"

struct ipoib_sendq;

/**
 * struct ipoib_channel - a transmit queue and its CQs
 * @ctx: the interface's context
 * @txq: the netdev's queue, whose lock guards the producer side of the send rings
 * @staging: the send ring that has an unposted chain, or NULL; transmit lock
 * @send_cq: for the send rings
 * @recv_cq: for the receive rings
 */
struct ipoib_channel {
	struct ipoib_ctx *ctx;
	struct netdev_queue *txq;
	struct ipoib_sendq *staging;
	struct ipoib_cq send_cq;
	struct ipoib_cq recv_cq;
};

/**
 * struct ipoib_conn_limits - the sizes of connected mode's queues on a channel
 * @srq: the HCA has shared receive queues
 * @recv_size: the longest frame that we can receive
 * @slot_buffers: the pages that such a frame takes
 * @recv_depth: the slots of the SRQ, or without one, of each connection
 * @max_inbound: how many connections are accepted
 * @recv_entries: the entries of the receive CQ that all accepted connections can fill
 * @window: the size of each connection's send ring
 * @max_credits: the entries to ask for in the CQ that those send rings share
 */
struct ipoib_conn_limits {
	bool srq;
	unsigned int recv_size;
	unsigned int slot_buffers;
	unsigned int recv_depth;
	unsigned int max_inbound;
	unsigned int recv_entries;
	unsigned int window;
	unsigned int max_credits;
};

static inline void ipoib_channel_lock(struct ipoib_channel *channel)
	__acquires(&channel->txq->_xmit_lock)
{
	__netif_tx_lock_bh(channel->txq);
}

static inline void ipoib_channel_unlock(struct ipoib_channel *channel)
	__releases(&channel->txq->_xmit_lock)
{
	__netif_tx_unlock_bh(channel->txq);
}

void ipoib_channel_init(struct ipoib_channel *channel, struct ipoib_ctx *ctx);
void ipoib_channel_init_beside(struct ipoib_channel *channel, const struct ipoib_channel *datagrams,
			       unsigned int queue);
void ipoib_channel_cleanup(struct ipoib_channel *channel);
void ipoib_channel_enable(struct ipoib_channel *channel);
void ipoib_channel_disable(struct ipoib_channel *channel);
void ipoib_channel_stats(const struct ipoib_channel *channel, struct rtnl_link_stats64 *stats);
struct ipoib_conn_limits ipoib_conn_limits(const struct ipoib_hca *hca, unsigned int send_size,
					   unsigned int recv_size);

#endif
