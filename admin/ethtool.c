// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "admin/admin.h"
#include "lib/compat.h"
#include "lib/params.h"
#include "netdev/netdev.h"

#define IPOIB_TOTAL(field) { __stringify(field), offsetof(struct rtnl_link_stats64, field) }

/* Scripts read these counters by position, so they come first, and in this order. */
static const struct {
	const char *name;
	size_t offset;
} ipoib_totals[] = {
	IPOIB_TOTAL(rx_packets),
	IPOIB_TOTAL(tx_packets),
	IPOIB_TOTAL(rx_bytes),
	IPOIB_TOTAL(tx_bytes),
	IPOIB_TOTAL(tx_errors),
	IPOIB_TOTAL(rx_dropped),
	IPOIB_TOTAL(tx_dropped),
	IPOIB_TOTAL(multicast),
};

static const char ipoib_priv_flags[][ETH_GSTRING_LEN] = { "trust-icrc" };

#define IPOIB_PRIV_TRUST_ICRC	BIT(0)

static void ipoib_get_drvinfo(struct net_device *dev, struct ethtool_drvinfo *info)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	struct ib_device *device = iface->ctx.hca.device;

	strscpy(info->driver, KBUILD_MODNAME, sizeof(info->driver));
	scnprintf(info->version, sizeof(info->version), "%s%s", IPOIB_VERSION,
		  ipoib_ud_is_accelerated(iface->ud) ? " accelerated" : "");
	ib_get_device_fw_str(device, info->fw_version);
	if (device->dev.parent)
		strscpy(info->bus_info, dev_name(device->dev.parent), sizeof(info->bus_info));
}

static int ipoib_get_sset_count(struct net_device *dev, int set)
{
	if (set == ETH_SS_PRIV_FLAGS)
		return ARRAY_SIZE(ipoib_priv_flags);
	if (set == ETH_SS_STATS)
		return ARRAY_SIZE(ipoib_totals) + IPOIB_COUNTERS + IPOIB_GAUGES;
	return -EOPNOTSUPP;
}

static void ipoib_get_strings(struct net_device *dev, u32 set, u8 *data)
{
	int i;

	if (set == ETH_SS_PRIV_FLAGS) {
		memcpy(data, ipoib_priv_flags, sizeof(ipoib_priv_flags));
		return;
	}
	for (i = 0; i < ARRAY_SIZE(ipoib_totals); i++, data += ETH_GSTRING_LEN)
		strscpy(data, ipoib_totals[i].name, ETH_GSTRING_LEN);
	for (i = 0; i < IPOIB_COUNTERS; i++, data += ETH_GSTRING_LEN)
		strscpy(data, ipoib_counter_name(i), ETH_GSTRING_LEN);
	ipoib_gauge_names(data);
}

static void ipoib_get_ethtool_stats(struct net_device *dev, struct ethtool_stats *stats, u64 *data)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	struct rtnl_link_stats64 totals = {};
	int i;

	ipoib_get_stats64(dev, &totals);
	for (i = 0; i < ARRAY_SIZE(ipoib_totals); i++)
		*data++ = *(u64 *)((void *)&totals + ipoib_totals[i].offset);
	for (i = 0; i < IPOIB_COUNTERS; i++)
		*data++ = atomic64_read(&iface->ctx.stats.counters[i]);
	ipoib_gauges_read(iface, data);
}

static int ipoib_get_link_ksettings(struct net_device *dev, struct ethtool_link_ksettings *cmd)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	struct ib_port_attr attr;
	int err;

	cmd->base.speed = SPEED_UNKNOWN;
	cmd->base.duplex = DUPLEX_UNKNOWN;
	if (!netif_carrier_ok(dev))
		return 0;
	err = ib_query_port(iface->ctx.hca.device, iface->ctx.hca.port, &attr);
	if (err)
		return err;

	cmd->base.speed = ipoib_port_speed(&attr);
	cmd->base.duplex = DUPLEX_FULL;
	cmd->base.autoneg = AUTONEG_ENABLE;
	cmd->base.port = PORT_OTHER;
	cmd->base.phy_address = 0xff;
	return 0;
}

/* ethtool's states are made for Ethernet and fit only some causes. The status file has them all. */
static int ipoib_get_link_ext_state(struct net_device *dev,
				    struct ethtool_link_ext_state_info *info)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	struct ib_port_attr attr;

	if (netif_carrier_ok(dev) ||
	    ib_query_port(iface->ctx.hca.device, iface->ctx.hca.port, &attr))
		return -ENODATA;

	if (attr.phys_state == IB_PORT_PHYS_STATE_POLLING) {
		info->link_ext_state = ETHTOOL_LINK_EXT_STATE_AUTONEG;
		info->autoneg = ETHTOOL_LINK_EXT_SUBSTATE_AN_NO_PARTNER_DETECTED;
	} else if (attr.phys_state == IB_PORT_PHYS_STATE_PORT_CONFIGURATION_TRAINING) {
		info->link_ext_state = ETHTOOL_LINK_EXT_STATE_LINK_TRAINING_FAILURE;
	} else if (ipoib_link_is_mismatched(iface)) {
		info->link_ext_state = ETHTOOL_LINK_EXT_STATE_LINK_LOGICAL_MISMATCH;
	} else {
		return -ENODATA;
	}
	return 0;
}

static int ipoib_get_coalesce(struct net_device *dev, struct ethtool_coalesce *coalesce,
			      struct kernel_ethtool_coalesce *kernel,
			      struct netlink_ext_ack *extack)
{
	struct ipoib_iface *iface = ipoib_priv(dev);

	coalesce->rx_max_coalesced_frames = iface->channel.recv_cq.frames;
	coalesce->rx_coalesce_usecs = iface->channel.recv_cq.usecs;
	coalesce->use_adaptive_rx_coalesce = iface->channel.recv_cq.adaptive;
	coalesce->tx_max_coalesced_frames = iface->channel.send_cq.frames;
	coalesce->tx_coalesce_usecs = iface->channel.send_cq.usecs;
	return 0;
}

/* Sets the moderation of all send CQs, or of all receive CQs. The datagrams' is tried first. */
static int ipoib_moderate_all(struct ipoib_iface *iface, bool send, u16 frames, u16 usecs,
			      bool adaptive)
{
	struct ipoib_channel *base = &iface->channel;
	struct ipoib_conn_channel *channel;
	int err;

	err = ipoib_cq_moderate(send ? &base->send_cq : &base->recv_cq, frames, usecs, adaptive);
	if (err && (err != -EOPNOTSUPP || adaptive))
		return err;
	ipoib_for_each_channel(channel, &iface->cm) {
		base = &channel->base;
		err = ipoib_cq_moderate(send ? &base->send_cq : &base->recv_cq, frames, usecs,
					adaptive) ?: err;
	}
	return err;
}

/* Scripts set fixed receive moderation on any HCA, so -EOPNOTSUPP is ignored for that. */
static int ipoib_moderate(struct ipoib_iface *iface, const struct ethtool_coalesce *config)
{
	bool adaptive = config->use_adaptive_rx_coalesce;
	u16 frames = iface->channel.send_cq.frames, usecs = iface->channel.send_cq.usecs;
	int err;

	err = ipoib_moderate_all(iface, true, config->tx_max_coalesced_frames,
				 config->tx_coalesce_usecs, false);
	if (!err) {
		err = ipoib_moderate_all(iface, false, config->rx_max_coalesced_frames,
					 config->rx_coalesce_usecs, adaptive);
		if (!err || (err == -EOPNOTSUPP && !adaptive))
			return 0;
	}
	ipoib_moderate_all(iface, true, frames, usecs, false);
	return err;
}

static int ipoib_set_coalesce(struct net_device *dev, struct ethtool_coalesce *coalesce,
			      struct kernel_ethtool_coalesce *kernel,
			      struct netlink_ext_ack *extack)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	int err;

	if ((coalesce->rx_max_coalesced_frames | coalesce->rx_coalesce_usecs |
	     coalesce->tx_max_coalesced_frames | coalesce->tx_coalesce_usecs) > U16_MAX) {
		NL_SET_ERR_MSG(extack, "Frames and microseconds go up to 65535");
		return -EINVAL;
	}
	ipoib_lock(&iface->ctx);
	err = ipoib_moderate(iface, coalesce);
	ipoib_unlock(&iface->ctx);
	if (err == -EOPNOTSUPP)
		NL_SET_ERR_MSG(extack, "This HCA cannot moderate interrupts");
	else if (err)
		NL_SET_ERR_MSG(extack, "The HCA refused these settings");
	return err;
}

static void ipoib_get_ringparam(struct net_device *dev, struct ethtool_ringparam *ring,
				struct kernel_ethtool_ringparam *kernel,
				struct netlink_ext_ack *extack)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	struct ipoib_ring_sizes largest;

	ipoib_lock(&iface->ctx);
	largest = iface->ud->ops->largest(iface->ud, !iface->link.hca_dead);
	ipoib_unlock(&iface->ctx);
	ring->rx_max_pending = largest.recv;
	ring->tx_max_pending = largest.send;
	ring->rx_pending = iface->ud->sizes.recv;
	ring->tx_pending = iface->ud->sizes.send;
}

/* The ethtool core has already checked the upper limits. */
static int ipoib_set_ringparam(struct net_device *dev, struct ethtool_ringparam *ring,
			       struct kernel_ethtool_ringparam *kernel,
			       struct netlink_ext_ack *extack)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	struct ipoib_ring_sizes sizes;
	int err;

	if (ring->tx_pending < ipoib_hca_ring_size(&iface->ctx.hca, IPOIB_MIN_SEND_RING) ||
	    ring->rx_pending < IPOIB_MIN_RECV_RING) {
		NL_SET_ERR_MSG(extack, "The least is 128 for tx and 2 for rx");
		return -EINVAL;
	}
	sizes.send = roundup_pow_of_two(ring->tx_pending);
	sizes.recv = roundup_pow_of_two(ring->rx_pending);
	if (sizes.send == iface->ud->sizes.send && sizes.recv == iface->ud->sizes.recv)
		return 0;

	err = ipoib_link_resize(iface, sizes);
	if (err)
		NL_SET_ERR_MSG(extack, "Cannot make rings of that size; keeping the old ones");
	return err;
}

static void ipoib_get_channels(struct net_device *dev, struct ethtool_channels *channels)
{
	struct ipoib_iface *iface = ipoib_priv(dev);

	channels->combined_count = iface->cm.channels.count;
	channels->max_combined = ipoib_max_channels(iface);
}

/* The ethtool core has already checked the limits. */
static int ipoib_change_channels(struct net_device *dev, struct ethtool_channels *channels)
{
	return ipoib_set_channels(ipoib_priv(dev), channels->combined_count, ipoib_set_own_queues);
}

static u32 ipoib_get_priv_flags(struct net_device *dev)
{
	return ipoib_priv(dev)->cm.trust_icrc ? IPOIB_PRIV_TRUST_ICRC : 0;
}

static int ipoib_set_priv_flags(struct net_device *dev, u32 flags)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	bool trust = flags & IPOIB_PRIV_TRUST_ICRC;

	if (flags & ~IPOIB_PRIV_TRUST_ICRC)
		return -EINVAL;
	if (trust == iface->cm.trust_icrc)
		return 0;
	ipoib_lock(&iface->ctx);
	iface->cm.trust_icrc = trust;
	ipoib_unlock(&iface->ctx);
	ipoib_note(&iface->ctx, "trust-icrc is %s", str_on_off(trust));
	ipoib_review_connections(iface);
	return 0;
}

static u32 ipoib_get_msglevel(struct net_device *dev)
{
	struct ipoib_iface *iface = ipoib_priv(dev);

	return iface->ctx.journal.msg_enable;
}

static void ipoib_set_msglevel(struct net_device *dev, u32 level)
{
	struct ipoib_iface *iface = ipoib_priv(dev);

	WRITE_ONCE(iface->ctx.journal.msg_enable, level);
}

const struct ethtool_ops ipoib_ethtool_ops = {
	.supported_coalesce_params = ETHTOOL_COALESCE_USECS | ETHTOOL_COALESCE_MAX_FRAMES |
				     ETHTOOL_COALESCE_USE_ADAPTIVE_RX,
	.get_link_ksettings	= ipoib_get_link_ksettings,
	.get_coalesce		= ipoib_get_coalesce,
	.set_coalesce		= ipoib_set_coalesce,
	.get_ringparam		= ipoib_get_ringparam,
	.set_ringparam		= ipoib_set_ringparam,
	.get_channels		= ipoib_get_channels,
	.set_channels		= ipoib_change_channels,
	.get_priv_flags		= ipoib_get_priv_flags,
	.set_priv_flags		= ipoib_set_priv_flags,
	.get_msglevel		= ipoib_get_msglevel,
	.set_msglevel		= ipoib_set_msglevel,
	.get_drvinfo		= ipoib_get_drvinfo,
	.get_link		= ethtool_op_get_link,
	.get_link_ext_state	= ipoib_get_link_ext_state,
	.get_ts_info		= ethtool_op_get_ts_info,
	.get_sset_count		= ipoib_get_sset_count,
	.get_strings		= ipoib_get_strings,
	.get_ethtool_stats	= ipoib_get_ethtool_stats,
	IPOIB_ETHTOOL_KEEP_RTNL
};
