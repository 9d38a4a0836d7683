/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The way in for every packet: checks it, and picks a group or a peer. */
#ifndef IPOIB_TX_H
#define IPOIB_TX_H

#include <linux/netdevice.h>

netdev_tx_t ipoib_start_xmit(struct sk_buff *skb, struct net_device *dev);
netdev_features_t ipoib_features_check(struct sk_buff *skb, struct net_device *dev,
				       netdev_features_t features);

#endif
