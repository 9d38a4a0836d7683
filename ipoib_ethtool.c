// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "ipoib.h"
#include "ipoib_ethtool.h"

#define IPOIB_TOTAL(field) { __stringify(field), offsetof(struct rtnl_link_stats64, field) }

/* Scripts know these by position, so they come first, and in this order. */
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

static void ipoib_get_drvinfo(struct net_device *dev, struct ethtool_drvinfo *info)
{
	struct ipoib_iface *iface = netdev_priv(dev);
	struct ib_device *device = iface->hca.device;

	strscpy(info->driver, KBUILD_MODNAME, sizeof(info->driver));
	ib_get_device_fw_str(device, info->fw_version);
	if (device->dev.parent)
		strscpy(info->bus_info, dev_name(device->dev.parent), sizeof(info->bus_info));
}

static int ipoib_get_sset_count(struct net_device *dev, int set)
{
	return set == ETH_SS_STATS ? ARRAY_SIZE(ipoib_totals) + IPOIB_COUNTERS : -EOPNOTSUPP;
}

static void ipoib_get_strings(struct net_device *dev, u32 set, u8 *data)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(ipoib_totals); i++, data += ETH_GSTRING_LEN)
		strscpy(data, ipoib_totals[i].name, ETH_GSTRING_LEN);
	for (i = 0; i < IPOIB_COUNTERS; i++, data += ETH_GSTRING_LEN)
		strscpy(data, ipoib_counter_name(i), ETH_GSTRING_LEN);
}

static void ipoib_get_ethtool_stats(struct net_device *dev, struct ethtool_stats *stats, u64 *data)
{
	struct ipoib_iface *iface = netdev_priv(dev);
	struct rtnl_link_stats64 totals;
	int i;

	ipoib_stats_read(&iface->stats, &totals);
	for (i = 0; i < ARRAY_SIZE(ipoib_totals); i++)
		*data++ = *(u64 *)((void *)&totals + ipoib_totals[i].offset);
	for (i = 0; i < IPOIB_COUNTERS; i++)
		*data++ = atomic64_read(&iface->stats.counters[i]);
}

const struct ethtool_ops ipoib_ethtool_ops = {
	.get_drvinfo		= ipoib_get_drvinfo,
	.get_link		= ethtool_op_get_link,
	.get_ts_info		= ethtool_op_get_ts_info,
	.get_sset_count		= ipoib_get_sset_count,
	.get_strings		= ipoib_get_strings,
	.get_ethtool_stats	= ipoib_get_ethtool_stats,
};
