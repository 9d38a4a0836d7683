// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/if_arp.h>
#include <linux/module.h>
#include <linux/rtnetlink.h>

#include "lib/compat.h"
#include "lib/params.h"
#include "netdev/netdev.h"

/* IPv4's minimum MTU plus the IPoIB encapsulation header */
#define IPOIB_MIN_DATAGRAM_MTU	(ETH_MIN_MTU + IPOIB_ENCAP_LEN)

#define IPOIB_OFFLOADS	(NETIF_F_CSUM_MASK | IPOIB_SEGMENTATION | NETIF_F_RXCSUM | NETIF_F_RXHASH)

LIST_HEAD(ipoib_ifaces);

/* @dev may be a bond, so this must not look at the private area. */
static int ipoib_header_create(struct sk_buff *skb, struct net_device *dev, unsigned short type,
			       const void *daddr, const void *saddr, unsigned int len)
{
	struct ipoib_header *header = skb_push(skb, IPOIB_HEADER_LEN);

	header->encap = (struct ipoib_encap){ .proto = htons(type) };
	if (!daddr) {
		memset(header->dest, 0, sizeof(header->dest));
		return -(int)IPOIB_HEADER_LEN;
	}
	memcpy(header->dest, daddr, sizeof(header->dest));
	return IPOIB_HEADER_LEN;
}

static const struct header_ops ipoib_header_ops = {
	.create = ipoib_header_create,
};

static int ipoib_open(struct net_device *dev)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	int err;

	ipoib_enable_channels(iface);
	netif_tx_start_all_queues(dev);
	err = ipoib_link_open(iface);
	if (err)
		ipoib_disable_channels(iface);
	return err;
}

static int ipoib_stop(struct net_device *dev)
{
	struct ipoib_iface *iface = ipoib_priv(dev);

	ipoib_link_close(iface);
	ipoib_disable_channels(iface);
	netif_tx_disable(dev);
	return 0;
}

static unsigned int ipoib_mode_max_mtu(const struct ipoib_iface *iface, bool connected)
{
	unsigned int datagram = iface->ctx.hca.max_frame - IPOIB_ENCAP_LEN;

	return connected ? max(ipoib_cm_max_mtu(&iface->cm), datagram) : datagram;
}

static unsigned int ipoib_mode_min_mtu(bool connected)
{
	return connected ? ETH_MIN_MTU : IPOIB_MIN_DATAGRAM_MTU;
}

/* Whether @mtu is within the limits of the given mode on @iface's HCA */
bool ipoib_mtu_valid(const struct ipoib_iface *iface, bool connected, unsigned int mtu)
{
	return mtu >= ipoib_mode_min_mtu(connected) && mtu <= ipoib_mode_max_mtu(iface, connected);
}

/* In datagram mode the broadcast group caps the MTU, but a larger request is remembered. */
static int ipoib_change_mtu(struct net_device *dev, int mtu)
{
	struct ipoib_iface *iface = ipoib_priv(dev);

	/* ndo_change_mtu() and ndo_set_mac_address() get no extack, so they log the reason. */
	if (!ipoib_mtu_valid(iface, iface->ctx.connected, mtu)) {
		ipoib_info(&iface->ctx, "MTU %d refused: in this mode it must be %u to %u", mtu,
			   ipoib_mode_min_mtu(iface->ctx.connected),
			   ipoib_mode_max_mtu(iface, iface->ctx.connected));
		return -EINVAL;
	}

	iface->sync.admin_mtu = mtu;
	WRITE_ONCE(dev->mtu, ipoib_allowed_mtu(&iface->sync));
	if (dev->mtu < mtu)
		ipoib_warn(&iface->ctx, "MTU %d is more than the broadcast group allows; using %u",
			   mtu, dev->mtu);
	else
		ipoib_note(&iface->ctx, "MTU is now %d", mtu);
	return 0;
}

/* The offloads are those of the datagram back end. For connections the driver does the work. */
static netdev_features_t ipoib_fix_features(struct net_device *dev, netdev_features_t features)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	netdev_features_t offered = ipoib_ud_is_accelerated(iface->ud) ?
				    iface->accel->provider.features : iface->ud->features;

	return features & (offered | ~IPOIB_OFFLOADS);
}

/**
 * ipoib_set_mode() - switch between datagram and connected mode, and adjust the MTU
 * @iface: the interface
 * @connected: the new mode, which affects only sending; both modes accept connections
 *
 * Context: the RTNL. Takes the mutex.
 */
void ipoib_set_mode(struct ipoib_iface *iface, bool connected)
{
	unsigned int *mtu = &iface->sync.admin_mtu;

	ASSERT_RTNL();
	if (connected == iface->ctx.connected)
		return;

	netdev_lock_ops(iface->ctx.dev);
	ipoib_lock(&iface->ctx);
	WRITE_ONCE(iface->ctx.connected, connected);
	ipoib_peers_kick(&iface->peers);
	ipoib_unlock(&iface->ctx);
	if (connected) {
		ipoib_info(&iface->ctx, "connected mode: multicast stays limited to %u bytes",
			   iface->sync.applied.group_mtu);
		*mtu = ipoib_mode_max_mtu(iface, true);
	} else {
		ipoib_note(&iface->ctx, "datagram mode");
		*mtu = clamp(*mtu, IPOIB_MIN_DATAGRAM_MTU, ipoib_mode_max_mtu(iface, false));
	}
	ipoib_publish_napis(iface);
	ipoib_sync_mtu(&iface->sync);
	netdev_unlock_ops(iface->ctx.dev);
}

/* Only the GUID can change, to an alias that the SM gives the port. */
static int ipoib_set_address(struct net_device *dev, void *sockaddr)
{
	const u8 *addr = sockaddr + offsetof(struct sockaddr, sa_data);
	struct ipoib_iface *iface = ipoib_priv(dev), *other;
	__be64 guid;

	if (netif_running(dev)) {
		ipoib_info(&iface->ctx, "address refused: the interface must be down");
		return -EBUSY;
	}
	guid = ipoib_addr_guid(addr);
	if (!guid || memcmp(addr, dev->dev_addr, INFINIBAND_ALEN - sizeof(guid))) {
		ipoib_info(&iface->ctx,
			   "address refused: only the last 8 bytes may change, and not to 0");
		return -EINVAL;
	}

	ipoib_link_set_guid(iface, guid);
	list_for_each_entry(other, &ipoib_ifaces, node) {
		if (other->parent != iface)
			continue;
		netdev_lock_ops(other->ctx.dev);
		ipoib_link_set_guid(other, guid);
		netdev_unlock_ops(other->ctx.dev);
	}
	return 0;
}

/* Returns the parent of a child interface, or else @dev itself. */
const struct net_device *ipoib_parent_dev(const struct net_device *dev)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	struct ipoib_iface *parent = READ_ONCE(iface->parent);

	return parent ? parent->ctx.dev : dev;
}

static int ipoib_get_iflink(const struct net_device *dev)
{
	return READ_ONCE(ipoib_parent_dev(dev)->ifindex);
}

static void ipoib_set_rx_mode(struct net_device *dev)
{
	struct ipoib_iface *iface = ipoib_priv(dev);

	ipoib_groups_list_changed(&iface->groups);
}

static void ipoib_tx_timeout(struct net_device *dev, unsigned int queue)
{
	struct ipoib_iface *iface = ipoib_priv(dev);

	iface->ud->ops->timeout(iface->ud);
}

/* @stats must have been zeroed. */
void ipoib_get_stats64(struct net_device *dev, struct rtnl_link_stats64 *stats)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	struct ipoib_accel *accel = READ_ONCE(iface->accel);

	ipoib_stats_read(&iface->ctx.stats, stats);
	ipoib_queues_traffic(iface, 0, UINT_MAX, stats);
	if (accel)
		ipoib_accel_stats(accel, stats);
}

static const struct net_device_ops ipoib_netdev_ops;

static void ipoib_adopt_provider(struct net_device *dev, struct ipoib_accel *accel)
{
	accel->ndo = ipoib_netdev_ops;
	ipoib_merge_ndos(&accel->ndo, accel->provider.ndo);
	dev->netdev_ops = &accel->ndo;
	dev->hw_features |= accel->provider.features;
}

/* The merged tables of operations lead into the provider, which is about to let go. */
static void ipoib_release_provider(struct ipoib_iface *iface)
{
	if (iface->accel) {
		iface->ctx.dev->netdev_ops = &ipoib_netdev_ops;
		iface->ctx.dev->ethtool_ops = iface->accel->plain_ethtool;
	}
	ipoib_backend_release(iface);
}

/* The NAPIs have left the netdev on return, but the channels' counters can still be read. */
static void ipoib_stop_channels(struct ipoib_iface *iface)
{
	ipoib_channels_cleanup(&iface->cm);
	ipoib_channel_cleanup(&iface->channel);
	synchronize_net();
}

static void ipoib_free_channels(struct ipoib_iface *iface)
{
	kfree(iface->ud);
	ipoib_channels_free(&iface->cm);
}

/* Sets up the channels, and the link over them. A failure leaves ipoib_stop_channels() to do. */
static int ipoib_init_link(struct ipoib_iface *iface)
{
	int err;

	ipoib_scheduler_init(&iface->ctx.scheduler);
	netdev_lock_ops(iface->ctx.dev);
	ipoib_channel_init(&iface->channel, &iface->ctx);
	err = ipoib_channels_init(&iface->cm) ?: ipoib_create_channels(iface);
	netdev_unlock_ops(iface->ctx.dev);
	return err ?: ipoib_link_init(iface);
}

static int ipoib_init(struct net_device *dev)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	int err;

	err = ipoib_journal_init(&iface->ctx.journal, dev);
	if (err)
		return err;
	err = ipoib_hca_init(&iface->ctx.hca);
	if (err)
		goto clean_journal;
	ipoib_backend_init(iface);
	err = ipoib_init_link(iface);
	if (err)
		goto clean_channels;

	if (iface->accel)
		ipoib_adopt_provider(dev, iface->accel);
	dev->hw_features |= iface->ud->features;
	dev->features |= dev->hw_features;
	return 0;

clean_channels:
	ipoib_stop_channels(iface);
	if (!iface->ctx.abandoned)
		ipoib_free_channels(iface);
	ipoib_release_provider(iface);
	ipoib_backend_cleanup(iface);
	if (!iface->ctx.abandoned)
		ipoib_hca_cleanup(&iface->ctx.hca);
clean_journal:
	ipoib_journal_cleanup(&iface->ctx.journal);
	return err;
}

/*
 * All HCA resources are released here, under the RTNL, and not in the destructor. Otherwise
 * the HCA's removal could finish while somebody else is still deleting one of its interfaces.
 * The provider's part is the exception, for which a child keeps its parent, and so the HCA.
 */
static void ipoib_uninit(struct net_device *dev)
{
	struct ipoib_iface *iface = ipoib_priv(dev);

	list_del_rcu(&iface->node);
	WRITE_ONCE(iface->parent, NULL);
	ipoib_link_cleanup(iface);
	ipoib_stop_channels(iface);
	ipoib_release_provider(iface);
	/* An object that the HCA refused to destroy can still call back, so leak the netdev. */
	if (iface->ctx.abandoned) {
		dev->needs_free_netdev = false;
		return;
	}
	ipoib_hca_cleanup(&iface->ctx.hca);
}

static void ipoib_destruct(struct net_device *dev)
{
	struct ipoib_iface *iface = ipoib_priv(dev);

	ipoib_backend_cleanup(iface);
	ipoib_sync_cleanup(&iface->sync);
	if (iface->ctx.abandoned) {
		ipoib_journal_mute(&iface->ctx.journal);
		return;
	}
	ipoib_free_channels(iface);
	ipoib_journal_cleanup(&iface->ctx.journal);
}

static const struct net_device_ops ipoib_netdev_ops = {
	.ndo_init		= ipoib_init,
	.ndo_uninit		= ipoib_uninit,
	.ndo_open		= ipoib_open,
	.ndo_stop		= ipoib_stop,
	.ndo_select_queue	= ipoib_select_queue,
	.ndo_start_xmit		= ipoib_start_xmit,
	.ndo_features_check	= ipoib_features_check,
	.ndo_fix_features	= ipoib_fix_features,
	.ndo_change_mtu		= ipoib_change_mtu,
	.ndo_set_mac_address	= ipoib_set_address,
	.ndo_get_iflink		= ipoib_get_iflink,
	.ndo_set_rx_mode	= ipoib_set_rx_mode,
	.ndo_tx_timeout		= ipoib_tx_timeout,
	.ndo_get_stats64	= ipoib_get_stats64,
	.ndo_set_vf_link_state	= ipoib_set_vf_link_state,
	.ndo_get_vf_config	= ipoib_get_vf_config,
	.ndo_get_vf_stats	= ipoib_get_vf_stats,
	.ndo_get_vf_guid	= ipoib_get_vf_guid,
	.ndo_set_vf_guid	= ipoib_set_vf_guid,
};

/* Returns NULL if @dev is not this driver's. dev->type cannot tell, because a bond copies it. */
struct ipoib_iface *ipoib_iface_of(const struct net_device *dev)
{
	return dev->netdev_ops->ndo_start_xmit == ipoib_start_xmit ? ipoib_priv(dev) : NULL;
}

static int ipoib_netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct ipoib_iface *iface = ipoib_iface_of(netdev_notifier_info_to_dev(info));

	if (!iface)
		return NOTIFY_DONE;
	/* No netdev operation is called for a new broadcast address. */
	if (event == NETDEV_CHANGEADDR)
		ipoib_link_follow_broadcast(iface);
	/*
	 * The provider remakes its queues with the carrier off, and then starts them without
	 * running their qdiscs. Packets there would wait for the next one, and that never comes
	 * if their sender has blocked on them.
	 */
	if (event == NETDEV_CHANGE && iface->accel && netif_carrier_ok(iface->ctx.dev))
		netif_tx_schedule_all(iface->ctx.dev);
	return NOTIFY_DONE;
}

static struct notifier_block ipoib_netdev_notifier = {
	.notifier_call = ipoib_netdev_event,
};

int ipoib_netdevs_register(void)
{
	return register_netdevice_notifier(&ipoib_netdev_notifier);
}

void ipoib_netdevs_unregister(void)
{
	unregister_netdevice_notifier(&ipoib_netdev_notifier);
}

/* The private area has @provider_size bytes for the provider, and then a &struct ipoib_iface. */
void ipoib_netdev_setup(struct net_device *dev, size_t provider_size)
{
	struct rdma_netdev *rn = netdev_priv(dev);

	rn->clnt_priv = netdev_priv(dev) + provider_size;
	dev->netdev_ops = &ipoib_netdev_ops;
	dev->header_ops = &ipoib_header_ops;
	ipoib_offer_queue_stats(dev);
	dev->needs_free_netdev = true;
	dev->priv_destructor = ipoib_destruct;

	dev->type = ARPHRD_INFINIBAND;
	dev->flags = IFF_BROADCAST | IFF_MULTICAST;
	dev->addr_len = INFINIBAND_ALEN;
	dev->hard_header_len = IPOIB_HEADER_LEN;
	dev->min_mtu = ETH_MIN_MTU;
	dev->max_mtu = IPOIB_MAX_MTU;
	dev->features = NETIF_F_VLAN_CHALLENGED | NETIF_F_HIGHDMA | NETIF_F_SG;
	/* A packet that is too long needs its route, to lower the path MTU. */
	netif_keep_dst(dev);
	dev->tx_queue_len = 2 * ipoib_params.send_queue_size;
	/* This is only a backstop, because the driver detects a stalled ring sooner itself. */
	dev->watchdog_timeo = 10 * HZ;
}

/**
 * ipoib_netdev_register() - register an interface, and start following its port
 * @dev: a netdev that ipoib_netdev_setup() has prepared
 * @device: the HCA
 * @port: the port's number
 *
 * Context: the RTNL. May sleep.
 * Return: 0, or a negative errno, in which case the caller frees @dev.
 */
int ipoib_netdev_register(struct net_device *dev, struct ib_device *device, u32 port)
{
	struct ipoib_iface *iface = ipoib_priv(dev);
	int err;

	ASSERT_RTNL();
	iface->ctx.dev = dev;
	iface->cm.ctx = &iface->ctx;
	iface->ctx.hca.device = device;
	iface->ctx.hca.port = port;
	INIT_LIST_HEAD(&iface->node);

	err = register_netdevice(dev);
	if (err)
		return err;
	list_add_tail_rcu(&iface->node, &ipoib_ifaces);
	ipoib_hint_cpus(iface);
	ipoib_link_start(iface);
	return 0;
}
