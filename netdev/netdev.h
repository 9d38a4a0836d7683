/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The interface as the network stack sees it. */
#ifndef IPOIB_NETDEV_H
#define IPOIB_NETDEV_H

#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>

/* Every registered interface, in any namespace; RTNL, or RCU */
extern struct list_head ipoib_ifaces;

int ipoib_netdevs_register(void);
void ipoib_netdevs_unregister(void);

void ipoib_netdev_setup(struct net_device *dev);
int ipoib_netdev_register(struct net_device *dev, struct ib_device *device, u32 port);
struct ipoib_iface *ipoib_iface_of(const struct net_device *dev);
const struct net_device *ipoib_parent_dev(const struct net_device *dev);
bool ipoib_mtu_valid(const struct ipoib_iface *iface, bool connected, unsigned int mtu);
void ipoib_set_mode(struct ipoib_iface *iface, bool connected);

#endif
