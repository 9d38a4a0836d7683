/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The interface as the network stack sees it. */
#ifndef IPOIB_NETDEV_H
#define IPOIB_NETDEV_H

#include "ipoib.h"

/* Every registered interface, in any namespace; RTNL, or RCU */
extern struct list_head ipoib_ifaces;

int ipoib_netdevs_register(void);
void ipoib_netdevs_unregister(void);

void ipoib_netdev_setup(struct net_device *dev, size_t provider_size);
int ipoib_netdev_register(struct net_device *dev, struct ib_device *device, u32 port);
struct ipoib_iface *ipoib_iface_of(const struct net_device *dev);
const struct net_device *ipoib_parent_dev(const struct net_device *dev);
bool ipoib_mtu_valid(const struct ipoib_iface *iface, bool connected, unsigned int mtu);
void ipoib_get_stats64(struct net_device *dev, struct rtnl_link_stats64 *stats);
void ipoib_set_mode(struct ipoib_iface *iface, bool connected);

/* netdev/channels.c */
void ipoib_offer_queue_stats(struct net_device *dev);
unsigned int ipoib_hca_channels(const struct ib_device *device);
unsigned int ipoib_max_channels(const struct ipoib_iface *iface);
int ipoib_create_channels(struct ipoib_iface *iface);
int ipoib_set_channels(struct ipoib_iface *iface, unsigned int count,
		       int (*set_queues)(struct ipoib_iface *iface, unsigned int count));
int ipoib_set_own_queues(struct ipoib_iface *iface, unsigned int count);
void ipoib_review_connections(struct ipoib_iface *iface);
void ipoib_hint_cpus(struct ipoib_iface *iface);
void ipoib_publish_napis(struct ipoib_iface *iface);
void ipoib_enable_channels(struct ipoib_iface *iface);
void ipoib_disable_channels(struct ipoib_iface *iface);
void ipoib_queues_traffic(struct ipoib_iface *iface, unsigned int first, unsigned int end,
			  struct rtnl_link_stats64 *stats);

/* netdev/tx.c */
u16 ipoib_select_queue(struct net_device *dev, struct sk_buff *skb, struct net_device *sb_dev);
netdev_tx_t ipoib_start_xmit(struct sk_buff *skb, struct net_device *dev);
netdev_features_t ipoib_features_check(struct sk_buff *skb, struct net_device *dev,
				       netdev_features_t features);

/* netdev/lookup.c */
struct net_device *ipoib_lookup(struct ib_device *device, u32 port, u16 pkey,
				const union ib_gid *gid, const struct sockaddr *addr,
				void *client_data);

/* netdev/neigh.c */
int ipoib_neigh_register(void);
void ipoib_neigh_unregister(void);

/* netdev/vf.c */
int ipoib_set_vf_link_state(struct net_device *dev, int vf, int state);
int ipoib_get_vf_config(struct net_device *dev, int vf, struct ifla_vf_info *info);
int ipoib_get_vf_stats(struct net_device *dev, int vf, struct ifla_vf_stats *stats);
int ipoib_get_vf_guid(struct net_device *dev, int vf, struct ifla_vf_guid *node,
		      struct ifla_vf_guid *port);
int ipoib_set_vf_guid(struct net_device *dev, int vf, u64 guid, int type);

#endif
