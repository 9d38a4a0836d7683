// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The entry points of queue/: setting a channel up, and sizing its queues for the HCA. */
#include "lib/compat.h"
#include "lib/params.h"
#include "lib/policy.h"
#include "lib/wire.h"
#include "queue/channel.h"

/* Without an SRQ each connection pins up to this many 64 KiB slots. */
#define IPOIB_PRIVATE_DEPTH	16U
#define IPOIB_MAX_WINDOW	256U

/* Adds the NAPIs. The user of each CQ creates its ib_cq and sets its owner task. */
void ipoib_channel_init(struct ipoib_channel *channel, struct ipoib_ctx *ctx, unsigned int queue)
{
	/*
	 * The stack can transmit under the receive CQ's lock, so that needs its own lockdep
	 * class.
	 */
	static struct lock_class_key recv_class;

	channel->ctx = ctx;
	channel->txq = netdev_get_tx_queue(ctx->dev, queue);
	ipoib_cq_init(&channel->send_cq, ctx, "send", ", which changes the link address");
	ipoib_cq_init(&channel->conn_cq, ctx, "connections'", " and the outgoing connections");
	ipoib_cq_init(&channel->recv_cq, ctx, "receive", ", which changes the link address");
	lockdep_set_class(&channel->recv_cq.lock, &recv_class);
	netif_napi_add_tx(ctx->dev, &channel->send_cq.napi, ipoib_cq_poll);
	netif_napi_add_tx(ctx->dev, &channel->conn_cq.napi, ipoib_cq_poll);
	netif_napi_add(ctx->dev, &channel->recv_cq.napi, ipoib_cq_poll);
}

void ipoib_channel_cleanup(struct ipoib_channel *channel)
{
	__netif_napi_del(&channel->send_cq.napi);
	__netif_napi_del(&channel->conn_cq.napi);
	netif_napi_del(&channel->recv_cq.napi);
}

void ipoib_channel_enable(struct ipoib_channel *channel)
{
	ipoib_napi_enable(&channel->send_cq.napi);
	ipoib_napi_enable(&channel->conn_cq.napi);
	ipoib_napi_enable(&channel->recv_cq.napi);
}

/**
 * ipoib_channel_disable() - stop a channel's NAPIs and adaptive moderation
 * @channel: the channel
 *
 * DIM's work is flushed, not cancelled, because DIM takes no more samples until it has run.
 *
 * Context: May sleep. The mutex must not be held, because that work takes it.
 */
void ipoib_channel_disable(struct ipoib_channel *channel)
{
	lockdep_assert_not_held(&channel->ctx->scheduler.mutex);
	ipoib_napi_disable(&channel->recv_cq.napi);
	ipoib_napi_disable(&channel->conn_cq.napi);
	ipoib_napi_disable(&channel->send_cq.napi);
	flush_work(&channel->recv_cq.dim.work);
}

/* Adds all receives, and the connections' sends. &ipoib_ud_ops.stats adds the datagram sends. */
void ipoib_channel_stats(const struct ipoib_channel *channel, struct rtnl_link_stats64 *stats)
{
	ipoib_traffic_read(&channel->conn_cq.traffic, &stats->tx_packets, &stats->tx_bytes,
			   &stats->multicast);
	ipoib_traffic_read(&channel->recv_cq.traffic, &stats->rx_packets, &stats->rx_bytes,
			   &stats->multicast);
}

/**
 * ipoib_conn_limits() - size connected mode's queues
 * @hca: the HCA, whose limits apply
 * @send_size: the initial size of the datagram send ring
 * @recv_size: the initial size of the datagram receive ring
 *
 * HCAs add an entry to a CQ and then round it up to a power of two. So the SRQ's depth and the
 * send credits are one short of a power of two, which halves their CQs.
 *
 * Context: Any context.
 * Return: the sizes.
 */
struct ipoib_conn_limits ipoib_conn_limits(const struct ipoib_hca *hca, unsigned int send_size,
					   unsigned int recv_size)
{
	const struct ib_device_attr *attrs = &hca->device->attrs;
	struct ipoib_conn_limits limits = {
		.srq = hca->device->ops.create_srq && attrs->max_srq > 0 &&
		       attrs->max_srq_wr > 1 && attrs->max_srq_sge > 0,
		.window = min(send_size / 2, IPOIB_MAX_WINDOW),
		.max_credits = IPOIB_CQ_RINGS * send_size - 1,
	};
	unsigned int sges = limits.srq ? attrs->max_srq_sge : attrs->max_recv_sge;
	unsigned int room = attrs->max_cqe - ipoib_hca_ring_size(hca, IPOIB_MAX_RING);

	limits.slot_buffers = ipoib_slot_pages(IPOIB_MAX_FRAME, PAGE_SIZE, sges);
	limits.recv_size = min_t(unsigned int, limits.slot_buffers * PAGE_SIZE, IPOIB_MAX_FRAME);
	if (limits.srq) {
		limits.recv_depth = min_t(unsigned int, max(recv_size - 1, 2U),
					  attrs->max_srq_wr - 1);
		limits.max_inbound = ipoib_params.max_peers;
	} else {
		limits.recv_depth = min(recv_size, IPOIB_PRIVATE_DEPTH);
		limits.max_inbound = min_t(unsigned int, ipoib_params.max_nonsrq_conn_qp,
					   room / limits.recv_depth);
	}
	if (!rdma_cap_ib_cm(hca->device, hca->port))
		limits.max_inbound = 0;
	limits.recv_entries = limits.recv_depth * (limits.srq ? 1 : limits.max_inbound);
	return limits;
}
