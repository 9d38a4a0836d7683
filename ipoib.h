/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * An IPoIB interface. Only admin/, netdev/ and ipoib_main.c see this structure; each lower
 * layer is given a pointer to its own part of it. The lock order, and what "the mutex" means,
 * are in lib/context.h.
 */
#ifndef IPOIB_H
#define IPOIB_H

#include "cm/cm.h"
#include "lib/context.h"
#include "lib/pmtu.h"
#include "netdev/backend.h"
#include "netdev/link.h"
#include "netdev/peer.h"
#include "netdev/sync.h"
#include "queue/channel.h"
#include "sa/multicast.h"
#include "sa/path.h"
#include "ud/ud.h"

#define IPOIB_DEBUGFS_FILES	5

/**
 * struct ipoib_debugfs - an interface's debugfs files; guarded by the RTNL
 * @files: NULL while the files do not exist
 * @name: the interface name that the files are named after, or "" if an interface in another
 *	namespace took that name first
 */
struct ipoib_debugfs {
	struct dentry *files[IPOIB_DEBUGFS_FILES];
	char name[IFNAMSIZ];
};

/**
 * struct ipoib_iface - our part of the private area of an IPoIB netdev
 * @ctx: what all parts share
 * @ud: the datagram path
 * @accel: its accelerated back end, or NULL
 * @backend: chooses between that and verbs
 * @channel: the transmit queue and the CQs of datagrams on verbs
 * @sources: keeps those in order with connections
 * @peers: unicast destinations
 * @groups: multicast groups
 * @paths: path records for the peers' ports
 * @cm: connected mode
 * @sa: whether the SA answers
 * @pmtu: handles packets that are too long for their destination
 * @link: port events and the carrier
 * @sync: changes to the netdev that need the RTNL
 * @parent: NULL unless this is a child; RTNL, or RCU
 * @may_accelerate: a parent's netdev was allocated as the provider's accelerated path needs
 * @sysfs_pkey: the P_Key as it was written to create_child, or 0; fixed
 * @config: the administrator's P_Key and GUID; changed under the RTNL and the mutex
 * @debugfs: the interface's debugfs files
 * @node: in the module's list of interfaces; RTNL, or RCU
 */
struct ipoib_iface {
	struct ipoib_ctx ctx;
	struct ipoib_ud *ud;
	struct ipoib_accel *accel;
	struct ipoib_backend backend;
	struct ipoib_channel channel;
	struct ipoib_sources sources;
	struct ipoib_peers peers;
	struct ipoib_groups groups;
	struct ipoib_paths paths;
	struct ipoib_cm cm;
	struct ipoib_sa sa;
	struct ipoib_pmtu pmtu;
	struct ipoib_link link;
	struct ipoib_sync sync;

	struct ipoib_iface *parent;
	bool may_accelerate;
	u16 sysfs_pkey;
	struct ipoib_port_config config;
	struct ipoib_debugfs debugfs;
	struct list_head node;
};

/* The private area starts with the provider's part, even where there is no accelerated path. */
static inline struct ipoib_iface *ipoib_priv(const struct net_device *dev)
{
	const struct rdma_netdev *rn = netdev_priv(dev);

	return rn->clnt_priv;
}

#endif
