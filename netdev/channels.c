// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The channels as the stack sees them: the netdev's queues, their NAPIs and their statistics.
 * Datagrams on verbs use the first queue, beside the first channel for connections. On the
 * accelerated path the queues are the provider's, and the first few have such a channel.
 */
#include <linux/rtnetlink.h>

#include "lib/compat.h"
#include "netdev/netdev.h"

/* Each busy channel holds up to 16 MiB of buffers, and four of them can fill a link. */
#define IPOIB_DEFAULT_CHANNELS	4U

/* How many channels an HCA can serve in parallel */
unsigned int ipoib_hca_channels(const struct ib_device *device)
{
	return clamp_t(unsigned int, device->num_comp_vectors, 1, num_online_cpus());
}

/* The most channels that an interface can be given without the provider's help */
unsigned int ipoib_max_channels(const struct ipoib_iface *iface)
{
	const struct net_device *dev = iface->ctx.dev;
	unsigned int most = ipoib_hca_channels(iface->ctx.hca.device);

	if (iface->accel)
		return min(dev->real_num_tx_queues, dev->real_num_rx_queues);
	/* CPUs may have gone offline since the number was set. */
	return max(min3(most, dev->num_tx_queues, dev->num_rx_queues), iface->cm.channels.count);
}

/* The first queue has two pairs of NAPIs, and shows the one that its mode mostly uses. */
void ipoib_publish_napis(struct ipoib_iface *iface)
{
	struct ipoib_conn_channel *channel;

	if (iface->accel)
		return;
	ipoib_for_each_channel(channel, &iface->cm) {
		struct ipoib_channel *shown = &channel->base;

		if (!channel->index && !iface->ctx.connected)
			shown = &iface->channel;
		ipoib_queue_set_napis(iface->ctx.dev, channel->index, &shown->send_cq.napi,
				      &shown->recv_cq.napi);
	}
}

/* Names for each queue the CPU that providers suggest for its vector. That is only a hint. */
void ipoib_hint_cpus(struct ipoib_iface *iface)
{
	int node = ibdev_to_node(iface->ctx.hca.device);
	struct ipoib_conn_channel *channel;

	if (iface->accel || iface->cm.channels.made == 1)
		return;
	ipoib_for_each_channel(channel, &iface->cm) {
		unsigned int cpu = cpumask_local_spread(channel->base.recv_cq.vector, node);

		if (channel->index < iface->cm.channels.count)
			netif_set_xps_queue(iface->ctx.dev, cpumask_of(cpu), channel->index);
	}
}

/* Makes sure that there are @count channels, whether or not they are used. */
static int ipoib_reserve_channels(struct ipoib_iface *iface, unsigned int count)
{
	struct ipoib_channels *channels = &iface->cm.channels;
	int err;

	while (channels->made < count) {
		err = ipoib_channels_add(&iface->cm, &iface->channel);
		if (err)
			return err;
		if (netif_running(iface->ctx.dev))
			ipoib_channel_enable(&channels->all[channels->made - 1]->base);
	}
	return 0;
}

/**
 * ipoib_label_channels() - choose which channels label packets with their receive queue
 * @iface: the interface
 * @count: how many do. The others may still have connections, whose packets count as queue 0's.
 *
 * The stack warns about a packet from a queue that does not exist. So this waits until GRO has
 * none with an old label.
 *
 * Context: The RTNL. May sleep.
 */
static void ipoib_label_channels(struct ipoib_iface *iface, unsigned int count)
{
	struct ipoib_conn_channel *channel;

	ipoib_for_each_channel(channel, &iface->cm)
		ipoib_cq_set_rx_queue(&channel->base.recv_cq,
				      channel->index < count ? channel->index : 0);
}

/* Has every connection that is no longer as it should be made anew. Takes the mutex. */
void ipoib_review_connections(struct ipoib_iface *iface)
{
	ipoib_lock(&iface->ctx);
	ipoib_peers_kick(&iface->peers);
	ipoib_inbounds_kick(&iface->cm);
	ipoib_unlock(&iface->ctx);
}

static void ipoib_use_channels(struct ipoib_iface *iface, unsigned int count)
{
	ipoib_lock(&iface->ctx);
	ipoib_channels_use(&iface->cm, count);
	ipoib_unlock(&iface->ctx);
	ipoib_publish_napis(iface);
	if (iface->ctx.dev->reg_state != NETREG_REGISTERED)
		return;
	ipoib_note(&iface->ctx, "the number of channels is now %u", count);
	ipoib_review_connections(iface);
	ipoib_hint_cpus(iface);
}

/**
 * ipoib_set_channels() - change the number of channels
 * @iface: the interface
 * @count: the number, from 1
 * @set_queues: gives the netdev at least @count queues.
 *
 * Context: The RTNL and netdev_lock_ops(). May sleep.
 * Return: 0, or a negative errno, in which case the old number stays.
 */
int ipoib_set_channels(struct ipoib_iface *iface, unsigned int count,
		       int (*set_queues)(struct ipoib_iface *iface, unsigned int count))
{
	int err;

	ASSERT_RTNL();
	err = ipoib_reserve_channels(iface, count);
	if (err)
		return err;
	ipoib_label_channels(iface, min(count, iface->cm.channels.count));
	err = set_queues(iface, count);
	if (!err)
		ipoib_use_channels(iface, count);
	ipoib_label_channels(iface, iface->cm.channels.count);
	return err;
}

/* For ipoib_set_channels(). On the accelerated path the provider has made the queues. */
int ipoib_set_own_queues(struct ipoib_iface *iface, unsigned int count)
{
	return iface->accel ? 0 : netif_set_real_num_queues(iface->ctx.dev, count, count);
}

/* Gives a netdev that is being registered its channels. A host may have hundreds of children. */
int ipoib_create_channels(struct ipoib_iface *iface)
{
	unsigned int count = iface->parent ? 1 : IPOIB_DEFAULT_CHANNELS;

	return ipoib_set_channels(iface, min(count, ipoib_max_channels(iface)),
				  ipoib_set_own_queues);
}

void ipoib_enable_channels(struct ipoib_iface *iface)
{
	struct ipoib_conn_channel *channel;

	ipoib_channel_enable(&iface->channel);
	ipoib_for_each_channel(channel, &iface->cm)
		ipoib_channel_enable(&channel->base);
}

void ipoib_disable_channels(struct ipoib_iface *iface)
{
	struct ipoib_conn_channel *channel;

	ipoib_channel_disable(&iface->channel);
	ipoib_for_each_channel(channel, &iface->cm)
		ipoib_channel_disable(&channel->base);

	ipoib_relay_purge(&iface->channel.recv_cq);
	ipoib_for_each_channel(channel, &iface->cm)
		ipoib_relay_purge(&channel->base.recv_cq);
}

/* Adds the traffic of the queues from @first up to @end, but none of the accelerated path's. */
void ipoib_queues_traffic(struct ipoib_iface *iface, unsigned int first, unsigned int end,
			  struct rtnl_link_stats64 *stats)
{
	struct ipoib_conn_channel *channel;

	if (!first)
		ipoib_channel_stats(&iface->channel, stats);
	for (; first < end && (channel = ipoib_channel_at(&iface->cm.channels, first)); first++)
		ipoib_channel_stats(&channel->base, stats);
}

#ifdef IPOIB_HAVE_STAT_OPS
static void ipoib_get_queue_stats_rx(struct net_device *dev, int queue,
				     struct netdev_queue_stats_rx *rx)
{
	struct rtnl_link_stats64 stats = {};

	ipoib_queues_traffic(ipoib_priv(dev), queue, queue + 1, &stats);
	rx->packets = stats.rx_packets;
	rx->bytes = stats.rx_bytes;
}

static void ipoib_get_queue_stats_tx(struct net_device *dev, int queue,
				     struct netdev_queue_stats_tx *tx)
{
	struct rtnl_link_stats64 stats = {};

	ipoib_queues_traffic(ipoib_priv(dev), queue, queue + 1, &stats);
	tx->packets = stats.tx_packets;
	tx->bytes = stats.tx_bytes;
}

/* What no queue shows: the traffic of those that are gone, and the provider's datagrams */
static void ipoib_get_base_stats(struct net_device *dev, struct netdev_queue_stats_rx *rx,
				 struct netdev_queue_stats_tx *tx)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	struct rtnl_link_stats64 stats = {};

	ipoib_queues_traffic(iface, dev->real_num_tx_queues, UINT_MAX, &stats);
	if (iface->accel)
		ipoib_accel_stats(iface->accel, &stats);
	rx->packets = stats.rx_packets;
	rx->bytes = stats.rx_bytes;
	tx->packets = stats.tx_packets;
	tx->bytes = stats.tx_bytes;
}

static const struct netdev_stat_ops ipoib_stat_ops = {
	.get_queue_stats_rx	= ipoib_get_queue_stats_rx,
	.get_queue_stats_tx	= ipoib_get_queue_stats_tx,
	.get_base_stats		= ipoib_get_base_stats,
};

void ipoib_offer_queue_stats(struct net_device *dev)
{
	dev->stat_ops = &ipoib_stat_ops;
}
#else
void ipoib_offer_queue_stats(struct net_device *dev)
{
}
#endif
