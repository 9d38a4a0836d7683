// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The calls into the provider's half of the netdev. Most of them need the RTNL. */
#include <linux/rtnetlink.h>

#include "lib/compat.h"
#include "lib/params.h"
#include "ud/accel.h"

/**
 * ipoib_provider_offers() - ask whether a port has an accelerated path that we may use
 * @device: the HCA
 * @port: the port's number
 * @params: is given the sizes that the netdev needs
 *
 * hfi1 has such a path too, with another contract, on which this driver has never run. mlx5
 * knows only the first port of a device.
 *
 * Context: May sleep.
 * Return: true if it has.
 */
bool ipoib_provider_offers(struct ib_device *device, u32 port,
			   struct rdma_netdev_alloc_params *params)
{
	return ipoib_params.enhanced && device->ops.driver_id == RDMA_DRIVER_MLX5 &&
	       device->phys_port_cnt == 1 && device->ops.rdma_netdev_get_params &&
	       !device->ops.rdma_netdev_get_params(device, port, RDMA_NETDEV_IPOIB, params);
}

/* The provider overwrites much of the netdev, even if it fails. This takes ours back. */
static int ipoib_provider_init(struct ipoib_provider *provider, struct net_device *dev,
			       struct ib_device *device, u32 port)
{
	unsigned int mtu = dev->mtu, min_mtu = dev->min_mtu, max_mtu = dev->max_mtu;
	struct ipoib_provider ours = { dev->netdev_ops, dev->ethtool_ops, dev->priv_destructor };
	int err;

	err = rdma_init_netdev(device, port, RDMA_NETDEV_IPOIB, dev->name, NET_NAME_UNKNOWN, NULL,
			       dev);
	*provider = (struct ipoib_provider){ dev->netdev_ops, dev->ethtool_ops,
					     dev->priv_destructor,
					     dev->hw_features | NETIF_F_GSO_UDP_L4 };
	dev->netdev_ops = ours.ndo;
	dev->ethtool_ops = ours.ethtool;
	dev->priv_destructor = ours.destructor;
	dev->hw_features = 0;
	dev->mtu = mtu;
	dev->min_mtu = min_mtu;
	dev->max_mtu = max_mtu;
	if (err)
		return err;

	err = provider->ndo->ndo_init(dev);
	if (err)
		provider->destructor(dev);
	provider->qpn = ipoib_addr_qpn((const void *)dev->dev_addr);
	return err;
}

/**
 * ipoib_accel_create() - have the provider set up its path on a netdev
 * @dev: a netdev that is being registered, with the sizes from ipoib_provider_offers()
 * @parent: its parent, or NULL
 * @hca: the HCA and its port
 *
 * The provider takes its first netdev for the parent and all later ones for children, and finds
 * a child's parent by its index in the child's namespace. The caller must make both true.
 *
 * Context: The RTNL. May sleep.
 * Return: the back end, or an error pointer.
 */
struct ipoib_accel *ipoib_accel_create(struct net_device *dev, struct net_device *parent,
				       const struct ipoib_hca *hca)
{
	unsigned int count = min(dev->num_tx_queues, dev->num_rx_queues);
	struct ipoib_accel *accel = kvzalloc(struct_size(accel, queues, count), GFP_KERNEL);
	int err;

	ASSERT_RTNL();
	if (!accel)
		return ERR_PTR(-ENOMEM);
	err = ipoib_provider_init(&accel->provider, dev, hca->device, hca->port);
	if (err) {
		ipoib_waive_ops_lock(dev);
		kvfree(accel);
		return ERR_PTR(err);
	}
	accel->dev = dev;
	accel->parent = parent;
	netdev_hold(parent, &accel->tracker, GFP_KERNEL);
	accel->plain_ethtool = dev->ethtool_ops;
	accel->num_queues = count;
	return accel;
}

/* For ndo_uninit(). Children go first. */
void ipoib_accel_release(struct ipoib_accel *accel)
{
	ASSERT_RTNL();
	accel->provider.ndo->ndo_uninit(accel->dev);
}

/*
 * For the netdev's destructor: the provider flushes a workqueue on which it takes the RTNL. It
 * still uses the parent's resources for a child, so the parent's destructor is held off until now.
 */
void ipoib_accel_destroy(struct ipoib_accel *accel)
{
	accel->provider.destructor(accel->dev);
	netdev_put(accel->parent, &accel->tracker);
	kvfree(accel);
}

/*
 * An open that fails can leave the provider's QP in the error state, which only this ends. The
 * provider would not find a child's parent again in another namespace, so verbs take over there.
 */
static void ipoib_accel_reset_qp(struct ipoib_accel *accel)
{
	struct net_device *dev = accel->dev;
	u8 addr[INFINIBAND_ALEN];

	if (accel->parent && !net_eq(dev_net(dev), dev_net(accel->parent)))
		return;
	memcpy(addr, dev->dev_addr, sizeof(addr));
	accel->provider.ndo->ndo_uninit(dev);
	accel->provider.ndo->ndo_init(dev);
	dev_addr_set(dev, addr);
}

/* Makes the provider's queues. Called under the mutex too, as are the next two. */
int ipoib_accel_open(struct ipoib_accel *accel, int pkey_index)
{
	struct rdma_netdev *rn = netdev_priv(accel->dev);
	int err;

	ASSERT_RTNL();
	WRITE_ONCE(accel->stalled, false);
	rn->set_id(accel->dev, pkey_index);
	err = accel->provider.ndo->ndo_open(accel->dev);
	if (err) {
		ipoib_accel_reset_qp(accel);
		return err;
	}
	WRITE_ONCE(accel->open, true);
	accel->pkey_index = pkey_index;
	ipoib_note(accel->ud->ctx, "accelerated QP %#x is running: P_Key index %d, %u queues",
		   accel->provider.qpn, pkey_index, accel->dev->real_num_tx_queues);
	return 0;
}

/* Frees them. That resets the QP, and turns the carrier off. */
void ipoib_accel_close(struct ipoib_accel *accel)
{
	ASSERT_RTNL();
	ipoib_accel_stop(accel->ud);
	if (accel->open) {
		accel->ud->client->leave_qp(accel->ud);
		accel->provider.ndo->ndo_stop(accel->dev);
	}
	WRITE_ONCE(accel->open, false);
	ipoib_ah_reap_now(accel->ud);
}

/* Sizes the receive buffers. That has nothing to do with the MTU that the stack may send. */
int ipoib_accel_set_mtu(struct ipoib_accel *accel, unsigned int mtu)
{
	unsigned int stack_mtu = accel->dev->mtu;
	int err;

	ASSERT_RTNL();
	err = accel->provider.ndo->ndo_change_mtu(accel->dev, mtu);
	WRITE_ONCE(accel->dev->mtu, stack_mtu);
	if (!err)
		WRITE_ONCE(accel->mtu, mtu);
	return err;
}

/* Adds the provider's counts. It includes headers in the received bytes, and we do not. */
void ipoib_accel_stats(struct ipoib_accel *accel, struct rtnl_link_stats64 *stats)
{
	struct rtnl_link_stats64 own = {};
	u64 headers;

	accel->provider.ndo->ndo_get_stats64(accel->dev, &own);
	headers = own.rx_packets * (IPOIB_GRH_LEN + IPOIB_ENCAP_LEN);
	stats->rx_packets += own.rx_packets;
	stats->rx_bytes += own.rx_bytes - min(headers, own.rx_bytes);
	stats->tx_packets += own.tx_packets;
	stats->tx_bytes += own.tx_bytes;
	stats->tx_dropped += own.tx_dropped;
}
