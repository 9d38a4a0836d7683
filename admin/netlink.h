/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The rtnetlink kind "ipoib", which parents and both kinds of child have. */
#ifndef IPOIB_NETLINK_H
#define IPOIB_NETLINK_H

#include <net/rtnetlink.h>

extern struct rtnl_link_ops ipoib_link_ops;

struct net_device *ipoib_alloc_netdev(const char *name);

#endif
