/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Tells RDMA-CM which netdev an incoming request is for. Without that it refuses them all. */
#ifndef IPOIB_LOOKUP_H
#define IPOIB_LOOKUP_H

#include <rdma/ib_verbs.h>

struct net_device *ipoib_lookup(struct ib_device *device, u32 port, u16 pkey,
				const union ib_gid *gid, const struct sockaddr *addr,
				void *client_data);

#endif
