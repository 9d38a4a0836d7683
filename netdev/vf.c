// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The netdev operations on SR-IOV virtual functions, which are passed on to the HCA's driver. */
#include "netdev/netdev.h"

static const struct ipoib_hca *ipoib_hca_of(struct net_device *dev)
{
	struct ipoib_iface *iface = ipoib_priv(dev);

	return &iface->ctx.hca;
}

int ipoib_set_vf_link_state(struct net_device *dev, int vf, int state)
{
	const struct ipoib_hca *hca = ipoib_hca_of(dev);

	return ib_set_vf_link_state(hca->device, vf, hca->port, state);
}

int ipoib_get_vf_config(struct net_device *dev, int vf, struct ifla_vf_info *info)
{
	const struct ipoib_hca *hca = ipoib_hca_of(dev);
	int err = ib_get_vf_config(hca->device, vf, hca->port, info);

	if (err)
		return err;
	/* HCA drivers leave these to the netdev. */
	info->vf = vf;
	memcpy(info->mac, dev->dev_addr, dev->addr_len);
	return 0;
}

int ipoib_get_vf_stats(struct net_device *dev, int vf, struct ifla_vf_stats *stats)
{
	const struct ipoib_hca *hca = ipoib_hca_of(dev);

	return ib_get_vf_stats(hca->device, vf, hca->port, stats);
}

int ipoib_get_vf_guid(struct net_device *dev, int vf, struct ifla_vf_guid *node,
		      struct ifla_vf_guid *port)
{
	const struct ipoib_hca *hca = ipoib_hca_of(dev);

	return ib_get_vf_guid(hca->device, vf, hca->port, node, port);
}

int ipoib_set_vf_guid(struct net_device *dev, int vf, u64 guid, int type)
{
	const struct ipoib_hca *hca = ipoib_hca_of(dev);

	return ib_set_vf_guid(hca->device, vf, hca->port, guid, type);
}
