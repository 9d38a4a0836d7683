/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * An IPoIB interface: the parts, and the locks that they share.
 *
 * Locks are taken in this order:
 *
 *   RTNL
 *     the mutex (scheduler.mutex): all control state; held while a task runs
 *       a CQ's lock: the consumer side of its rings
 *         the transmit lock (of the netdev's queue): all that a packet meets
 *           latches, for facts from callbacks; the scheduler; the journal
 *
 * The stack holds the transmit lock around ndo_start_xmit() in any case, so
 * sending takes no lock and no reference of the driver's own.
 */
#ifndef IPOIB_H
#define IPOIB_H

#include <linux/module.h>
#include <linux/netdevice.h>

#include "ud/ah.h"
#include "queue/cq.h"
#include "admin/debugfs.h"
#include "ud/verbs.h"
#include "cm/inbound.h"
#include "lib/journal.h"
#include "netdev/link.h"
#include "cm/listen.h"
#include "sa/multicast.h"
#include "lib/params.h"
#include "sa/path.h"
#include "netdev/peer.h"
#include "lib/pmtu.h"
#include "lib/policy.h"
#include "netdev/sync.h"
#include "sa/sa.h"
#include "lib/stats.h"
#include "lib/trace.h"
#include "ud/qp.h"
#include "queue/verbs.h"
#include "lib/wire.h"

/**
 * struct ipoib_iface - the private area of an IPoIB netdev
 * @dev: the netdev
 * @txq: its only transmit queue
 * @hca: the HCA and port that it runs on
 * @connected: the mode; changed under the RTNL, the mutex and the transmit lock
 * @staging: the send ring that has an unposted chain; transmit lock
 * @held_memory: what all holds take; transmit lock
 * @ud: the datagram path
 * @rc: what connections share
 * @peers: unicast destinations
 * @groups: multicast groups
 * @paths: routes to peers' ports
 * @send_cq: for the datagram send ring
 * @conn_cq: for the send rings of connections; it has a CQ only while they are in use
 * @recv_cq: for every receive ring
 * @stats: counters
 * @parent: NULL unless this is a child; RTNL, or RCU
 * @sysfs_pkey: the P_Key as it was written to create_child, or 0; fixed
 * @config: changed under the RTNL and the mutex
 * @port: what the link last read from the port; mutex, but receiving peeks at its LID
 * @traffic_class: the broadcast group's, which paths inherit; mutex
 * @abandoned: the HCA has kept an object that can still call back; mutex
 * @scheduler: the reconciler, and the mutex
 * @link: port events and carrier
 * @sa: whether the SA answers
 * @udqp: the datagram QP
 * @ah_reaper: address handles that the HCA may still read
 * @listener: connection requests
 * @inbounds: accepted connections
 * @pmtu: packets that are too long
 * @sync: changes that need the RTNL
 * @journal: recent history
 * @debugfs: its files
 * @node: in the module's list of interfaces; RTNL, or RCU
 */
struct ipoib_iface {
	struct net_device *dev;
	struct netdev_queue *txq;
	struct ipoib_hca hca;
	bool connected;
	struct ipoib_sendq *staging;
	unsigned int held_memory;
	struct ipoib_ud ud;
	struct ipoib_rc rc;
	struct ipoib_peers peers;
	struct ipoib_groups groups;
	struct ipoib_table paths;
	struct ipoib_cq send_cq;
	struct ipoib_cq conn_cq;
	struct ipoib_cq recv_cq;
	struct ipoib_stats stats;

	struct ipoib_iface *parent;
	u16 sysfs_pkey;
	struct ipoib_port_config config;
	struct ipoib_port port;
	u8 traffic_class;
	bool abandoned;
	struct ipoib_scheduler scheduler;
	struct ipoib_link link;
	struct ipoib_sa sa;
	struct ipoib_udqp udqp;
	struct ipoib_ah_reaper ah_reaper;
	struct ipoib_listener listener;
	struct ipoib_inbounds inbounds;
	struct ipoib_pmtu pmtu;
	struct ipoib_sync sync;
	struct ipoib_journal journal;
	struct ipoib_debugfs debugfs;
	struct list_head node;
};

static inline void ipoib_lock(struct ipoib_iface *iface)
{
	ipoib_scheduler_lock(&iface->scheduler);
}

static inline void ipoib_unlock(struct ipoib_iface *iface)
{
	ipoib_scheduler_unlock(&iface->scheduler);
}

static inline void ipoib_assert_locked(struct ipoib_iface *iface)
{
	lockdep_assert_held(&iface->scheduler.mutex);
}

static inline void ipoib_tx_lock(struct ipoib_iface *iface)
	__acquires(&iface->txq->_xmit_lock)
{
	__netif_tx_lock_bh(iface->txq);
}

static inline void ipoib_tx_unlock(struct ipoib_iface *iface)
	__releases(&iface->txq->_xmit_lock)
{
	__netif_tx_unlock_bh(iface->txq);
}

static inline void ipoib_count(struct ipoib_iface *iface, enum ipoib_counter counter)
{
	trace_ipoib_count(iface->dev, counter);
	atomic64_inc(&iface->stats.counters[counter]);
}

static inline void ipoib_drop(struct ipoib_iface *iface, struct sk_buff *skb,
			      enum ipoib_counter cause)
{
	ipoib_count(iface, cause);
	dev_kfree_skb_any(skb);
}

/*
 * What the HCA keeps can still call back, so the interface and the module must
 * stay. Nothing can hold a module that is being unloaded already.
 */
static inline void ipoib_pin(struct ipoib_iface *iface)
{
	if (!iface->abandoned)
		try_module_get(THIS_MODULE);
	iface->abandoned = true;
}

static inline void ipoib_abandon(struct ipoib_iface *iface, const char *what, int err)
{
	ipoib_warn(iface, "the HCA will not destroy %s (%pe); abandoning it", what, ERR_PTR(err));
	ipoib_pin(iface);
}

#endif
