// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The entry points of queue/: setting a channel up, and sizing its queues for the HCA. */
#include <linux/rtnetlink.h>

#include "lib/compat.h"
#include "lib/params.h"
#include "lib/policy.h"
#include "lib/wire.h"
#include "queue/channel.h"

/* Without an SRQ each connection pins up to this many 64 KiB slots. */
#define IPOIB_PRIVATE_DEPTH	16U
#define IPOIB_MAX_WINDOW	256U

/* A send's completion only frees memory, so it may wait for a few others; see queue/sendq.c. */
#define IPOIB_SEND_FRAMES	4
#define IPOIB_SEND_USECS	64

/* The stack can transmit under a receive CQ's lock, so those need their own lockdep class. */
static struct lock_class_key ipoib_recv_cq_class;

/**
 * ipoib_channel_init() - set up the datagram QP's channel
 * @channel: the channel. The user of each CQ creates its ib_cq and sets its owner task.
 * @ctx: the interface's context
 *
 * Interfaces take turns at the HCA's vectors. Each then keeps to its own, because mlx5 allocates
 * an interrupt at a vector's first use and never frees it.
 *
 * Context: The RTNL and netdev_lock_ops().
 */
void ipoib_channel_init(struct ipoib_channel *channel, struct ipoib_ctx *ctx)
{
	static const char consequence[] = ", which changes the link address";
	static unsigned int next_vector;
	unsigned int vector = next_vector++;

	ASSERT_RTNL();
	channel->ctx = ctx;
	channel->txq = netdev_get_tx_queue(ctx->dev, 0);
	ipoib_cq_init(&channel->send_cq, ctx, vector + 1, "send", consequence);
	ipoib_cq_init(&channel->recv_cq, ctx, vector, "receive", consequence);
	lockdep_set_class(&channel->recv_cq.lock, &ipoib_recv_cq_class);
	if (ctx->hca.device->ops.modify_cq) {
		channel->send_cq.frames = IPOIB_SEND_FRAMES;
		channel->send_cq.usecs = IPOIB_SEND_USECS;
	}
}

static void ipoib_cq_inherit(struct ipoib_cq *cq, const struct ipoib_cq *from)
{
	cq->frames = from->frames;
	cq->usecs = from->usecs;
	cq->adaptive = from->adaptive;
}

/* Likewise for the connections of one queue. It gets the moderation that @datagrams has. */
void ipoib_channel_init_beside(struct ipoib_channel *channel, const struct ipoib_channel *datagrams,
			       unsigned int queue)
{
	unsigned int vector = datagrams->recv_cq.vector + queue;
	struct ipoib_ctx *ctx = datagrams->ctx;

	channel->ctx = ctx;
	channel->txq = netdev_get_tx_queue(ctx->dev, queue);
	ipoib_cq_init(&channel->send_cq, ctx, vector, "connections'",
		      " and the outgoing connections of its channel");
	ipoib_cq_init(&channel->recv_cq, ctx, vector, "connections'",
		      " and the accepted connections of its channel");
	lockdep_set_class(&channel->recv_cq.lock, &ipoib_recv_cq_class);
	ipoib_cq_inherit(&channel->send_cq, &datagrams->send_cq);
	ipoib_cq_inherit(&channel->recv_cq, &datagrams->recv_cq);
}

/* A grace period must pass before the channel is freed. */
void ipoib_channel_cleanup(struct ipoib_channel *channel)
{
	__netif_napi_del(&channel->send_cq.napi);
	__netif_napi_del(&channel->recv_cq.napi);
}

void ipoib_channel_enable(struct ipoib_channel *channel)
{
	ipoib_napi_enable(&channel->send_cq.napi);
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
	ipoib_napi_disable(&channel->send_cq.napi);
	flush_work(&channel->recv_cq.dim.work);
}

/* Adds the packets and bytes that have completed on the channel. */
void ipoib_channel_stats(const struct ipoib_channel *channel, struct rtnl_link_stats64 *stats)
{
	ipoib_traffic_read(&channel->send_cq.traffic, &stats->tx_packets, &stats->tx_bytes,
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
		.window = min(send_size, IPOIB_MAX_WINDOW),
		.max_credits = IPOIB_CQ_RINGS * send_size - 1,
	};
	unsigned int sges = limits.srq ? attrs->max_srq_sge : attrs->max_recv_sge;

	limits.slot_buffers = ipoib_slot_pages(IPOIB_MAX_FRAME, PAGE_SIZE, sges);
	limits.recv_size = min_t(unsigned int, limits.slot_buffers * PAGE_SIZE, IPOIB_MAX_FRAME);
	if (limits.srq) {
		limits.recv_depth = min_t(unsigned int, max(recv_size - 1, 2U),
					  attrs->max_srq_wr - 1);
		limits.max_inbound = ipoib_params.max_peers;
	} else {
		limits.recv_depth = min(recv_size, IPOIB_PRIVATE_DEPTH);
		limits.max_inbound = min_t(unsigned int, ipoib_params.max_nonsrq_conn_qp,
					   attrs->max_cqe / limits.recv_depth);
	}
	if (!rdma_cap_ib_cm(hca->device, hca->port))
		limits.max_inbound = 0;
	limits.recv_entries = limits.recv_depth * (limits.srq ? 1 : limits.max_inbound);
	return limits;
}
