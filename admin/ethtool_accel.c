// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * ethtool on a netdev that has the accelerated path. While that runs, the provider's rings and
 * moderation are the ones that count. A child has no such operations of the provider's, so its
 * own settings serve only its connections and plain verbs.
 *
 * A setter of the provider's may replace its queues, and saves and restores the carrier around
 * that. So it is called under the mutex.
 */
#include "admin/admin.h"
#include "lib/compat.h"
#include "lib/params.h"
#include "netdev/netdev.h"

/* The provider refuses a smaller ring. Plain verbs take one, so such a size is rounded up. */
#define IPOIB_PROVIDER_MIN_RECV_RING	16

static const struct ethtool_ops *ipoib_provider_ops(const struct net_device *dev)
{
	return ipoib_priv(dev)->accel->provider.ethtool;
}

/* Whether the provider's settings are in force, and not ours */
static bool ipoib_provider_rules(const struct net_device *dev)
{
	return ipoib_ud_is_accelerated(ipoib_priv(dev)->ud) &&
	       ipoib_provider_ops(dev)->get_ringparam;
}

static int ipoib_provider_stat_count(struct net_device *dev)
{
	const struct ethtool_ops *ops = ipoib_provider_ops(dev);

	return ops->get_sset_count ? ops->get_sset_count(dev, ETH_SS_STATS) : 0;
}

static int ipoib_accel_get_sset_count(struct net_device *dev, int set)
{
	int ours = ipoib_ethtool_ops.get_sset_count(dev, set);

	return set != ETH_SS_STATS ? ours : ours + ipoib_provider_stat_count(dev);
}

/* The provider has totals of the same names as ours, which leave out the connections. */
static void ipoib_rename_duplicate(char *name, const char *ours, int count)
{
	for (; count--; ours += ETH_GSTRING_LEN) {
		if (!strncmp(name, ours, ETH_GSTRING_LEN)) {
			scnprintf(name, ETH_GSTRING_LEN, "accel_%s", ours);
			return;
		}
	}
}

static void ipoib_accel_get_strings(struct net_device *dev, u32 set, u8 *data)
{
	int ours = ipoib_ethtool_ops.get_sset_count(dev, set), i = ipoib_provider_stat_count(dev);

	ipoib_ethtool_ops.get_strings(dev, set, data);
	if (set != ETH_SS_STATS)
		return;
	if (i)
		ipoib_provider_ops(dev)->get_strings(dev, set, data + ours * ETH_GSTRING_LEN);
	while (i--)
		ipoib_rename_duplicate((char *)data + (ours + i) * ETH_GSTRING_LEN, (char *)data,
				       ours);
}

static void ipoib_accel_get_ethtool_stats(struct net_device *dev, struct ethtool_stats *stats,
					  u64 *data)
{
	int ours = ipoib_ethtool_ops.get_sset_count(dev, ETH_SS_STATS);

	ipoib_ethtool_ops.get_ethtool_stats(dev, stats, data);
	if (ipoib_provider_stat_count(dev))
		ipoib_provider_ops(dev)->get_ethtool_stats(dev, stats, data + ours);
}

static const struct ethtool_ops *ipoib_ruling_ops(const struct net_device *dev)
{
	return ipoib_provider_rules(dev) ? ipoib_provider_ops(dev) : &ipoib_ethtool_ops;
}

static int ipoib_accel_get_coalesce(struct net_device *dev, struct ethtool_coalesce *coalesce,
				    struct kernel_ethtool_coalesce *kernel,
				    struct netlink_ext_ack *extack)
{
	return ipoib_ruling_ops(dev)->get_coalesce(dev, coalesce, kernel, extack);
}

/* Connections have CQs of ours, which get the same settings. */
static int ipoib_accel_set_coalesce(struct net_device *dev, struct ethtool_coalesce *coalesce,
				    struct kernel_ethtool_coalesce *kernel,
				    struct netlink_ext_ack *extack)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	int err = 0;

	if (ipoib_provider_rules(dev)) {
		ipoib_lock(&iface->ctx);
		err = ipoib_provider_ops(dev)->set_coalesce(dev, coalesce, kernel, extack);
		ipoib_unlock(&iface->ctx);
	} else if (coalesce->use_adaptive_tx_coalesce) {
		NL_SET_ERR_MSG(extack, "Only the accelerated path has adaptive-tx");
		err = -EOPNOTSUPP;
	}
	return err ?: ipoib_ethtool_ops.set_coalesce(dev, coalesce, kernel, extack);
}

static void ipoib_accel_get_ringparam(struct net_device *dev, struct ethtool_ringparam *ring,
				      struct kernel_ethtool_ringparam *kernel,
				      struct netlink_ext_ack *extack)
{
	ipoib_ruling_ops(dev)->get_ringparam(dev, ring, kernel, extack);
}

static int ipoib_accel_set_ringparam(struct net_device *dev, struct ethtool_ringparam *ring,
				     struct kernel_ethtool_ringparam *kernel,
				     struct netlink_ext_ack *extack)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	int err;

	if (!ipoib_provider_rules(dev))
		return ipoib_ethtool_ops.set_ringparam(dev, ring, kernel, extack);
	ring->rx_pending = max_t(u32, ring->rx_pending, IPOIB_PROVIDER_MIN_RECV_RING);
	ipoib_lock(&iface->ctx);
	err = ipoib_provider_ops(dev)->set_ringparam(dev, ring, kernel, extack);
	ipoib_unlock(&iface->ctx);
	return err;
}

static int ipoib_provider_set_queues(struct ipoib_iface *iface, unsigned int count)
{
	struct ethtool_channels channels = { .combined_count = count };
	struct net_device *dev = iface->ctx.dev;
	int err;

	ipoib_lock(&iface->ctx);
	err = ipoib_provider_ops(dev)->set_channels(dev, &channels);
	if (ipoib_ud_is_accelerated(iface->ud) && iface->ud->started)
		ipoib_accel_resume(iface->accel);
	ipoib_unlock(&iface->ctx);
	return err;
}

static int ipoib_accel_set_channels(struct net_device *dev, struct ethtool_channels *channels)
{
	return ipoib_set_channels(ipoib_priv(dev), channels->combined_count,
				  ipoib_provider_set_queues);
}

/* A socket may ask with no lock held, even after unregistration. So this answers from a copy. */
static int ipoib_accel_get_ts_info(struct net_device *dev, struct kernel_ethtool_ts_info *info)
{
	const struct ipoib_iface *iface = ipoib_priv(dev);
	const struct ipoib_accel *accel = READ_ONCE(iface->accel);

	if (!accel || !ipoib_ud_is_accelerated(iface->ud) || !accel->ts_info.so_timestamping)
		return ethtool_op_get_ts_info(dev, info);
	*info = accel->ts_info;
	info->so_timestamping |= SOF_TIMESTAMPING_TX_SOFTWARE;
	return 0;
}

static void ipoib_merge_ops(struct ethtool_ops *ops, const struct ethtool_ops *ours)
{
	ops->supported_coalesce_params |= ours->supported_coalesce_params;
	ipoib_merge_locking(ops, ours);
	ops->get_drvinfo = ours->get_drvinfo;
	ops->get_link_ksettings = ours->get_link_ksettings;
	ops->get_link_ext_state = ours->get_link_ext_state;
	ops->get_msglevel = ours->get_msglevel;
	ops->set_msglevel = ours->set_msglevel;
	ops->get_priv_flags = ours->get_priv_flags;
	ops->set_priv_flags = ours->set_priv_flags;
	ops->get_sset_count = ipoib_accel_get_sset_count;
	ops->get_strings = ipoib_accel_get_strings;
	ops->get_ethtool_stats = ipoib_accel_get_ethtool_stats;
	ops->get_coalesce = ipoib_accel_get_coalesce;
	ops->set_coalesce = ipoib_accel_set_coalesce;
	ops->get_ringparam = ipoib_accel_get_ringparam;
	ops->set_ringparam = ipoib_accel_set_ringparam;
	ops->get_ts_info = ipoib_accel_get_ts_info;
	ops->get_channels = ops->set_channels ? ops->get_channels : ours->get_channels;
	ops->set_channels = ops->set_channels ? ipoib_accel_set_channels : ours->set_channels;
}

/* The provider's rings are larger than our defaults, but the parameters may ask for more. */
static void ipoib_apply_queue_sizes(struct net_device *dev)
{
	struct kernel_ethtool_ringparam kernel = {};
	struct netlink_ext_ack extack = {};
	struct ethtool_ringparam ring = {};

	ipoib_accel_get_ringparam(dev, &ring, &kernel, &extack);
	ring.tx_pending = clamp_t(u32, ipoib_params.send_queue_size, ring.tx_pending,
				  ring.tx_max_pending);
	ring.rx_pending = clamp_t(u32, ipoib_params.recv_queue_size, ring.rx_pending,
				  ring.rx_max_pending);
	if (ipoib_accel_set_ringparam(dev, &ring, &kernel, &extack))
		ipoib_warn(&ipoib_priv(dev)->ctx, "the HCA does not take rings of %u and %u",
			   ring.tx_pending, ring.rx_pending);
}

/* Gives a newly registered netdev all of the provider's operations that we have no word in. */
void ipoib_ethtool_adopt(struct ipoib_iface *iface)
{
	struct ipoib_accel *accel = iface->accel;
	struct kernel_ethtool_ts_info info = { .cmd = ETHTOOL_GET_TS_INFO };
	struct net_device *dev = iface->ctx.dev;

	if (!accel)
		return;
	netdev_lock_ops(dev);
	accel->ethtool = *accel->provider.ethtool;
	if (!accel->ethtool.get_ts_info(dev, &info))
		accel->ts_info = info;
	accel->stamps = accel->ts_info.so_timestamping & SOF_TIMESTAMPING_TX_SOFTWARE;
	ipoib_merge_ops(&accel->ethtool, &ipoib_ethtool_ops);
	if (ipoib_provider_rules(dev))
		ipoib_apply_queue_sizes(dev);
	dev->ethtool_ops = &accel->ethtool;
	netdev_unlock_ops(dev);
}
