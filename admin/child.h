/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Child interfaces. A child is a whole interface of its own, with its own QP,
 * that keeps to one P_Key. It only follows its parent up and down.
 */
#ifndef IPOIB_CHILD_H
#define IPOIB_CHILD_H

#include <linux/netdevice.h>

struct ipoib_iface;

int ipoib_children_register(void);
void ipoib_children_unregister(void);
int ipoib_child_register(struct net_device *dev, struct ipoib_iface *parent, u16 pkey,
			 __be64 guid);

#endif
