/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The accelerated back end: mlx5's own datagram path, with a queue for each CPU. The provider
 * has the rings and the QP, and passes received packets straight to the stack.
 *
 * The verbs back end stays beside it, idle. It takes over when this path cannot serve;
 * netdev/backend.c decides that.
 */
#ifndef IPOIB_ACCEL_H
#define IPOIB_ACCEL_H

#include <linux/ethtool.h>

#include "lib/compat.h"
#include "ud/ud.h"

/* The provider's QP receives with this Q_Key, whatever the broadcast group has. */
#define IPOIB_ACCEL_QKEY	0x0b1b

/**
 * struct ipoib_accel_queue - what precedes one of the provider's send rings; its transmit lock
 * @txq: the netdev's queue
 * @sending: the provider has a ring for it
 * @staged: the latest packet. The provider has no call that only rings the doorbell, so a packet
 *	is kept until it is known whether another follows.
 * @backlog: packets that found the ring full, or whose sender did not hold this queue's lock.
 *	Anybody may add to it, under its own lock.
 * @completed: the bytes that the ring had completed at the watchdog's last check; mutex
 * @stalled_checks: how many checks in a row have found packets stuck there; mutex
 */
struct ipoib_accel_queue {
	struct netdev_queue *txq;
	bool sending;
	struct sk_buff *staged;
	struct sk_buff_head backlog;
	unsigned int completed;
	unsigned int stalled_checks;
} ____cacheline_aligned_in_smp;

/**
 * struct ipoib_provider - what the provider has put into the netdev
 * @ndo: its netdev operations
 * @ethtool: its ethtool operations; a child has few
 * @destructor: releases its part of the netdev
 * @features: its offloads, and the segmentation of UDP that we add
 * @qpn: its QP's number
 */
struct ipoib_provider {
	const struct net_device_ops *ndo;
	const struct ethtool_ops *ethtool;
	void (*destructor)(struct net_device *dev);
	netdev_features_t features;
	u32 qpn;
};

/**
 * struct ipoib_accel - the accelerated back end; guarded by the mutex unless said otherwise
 * @dev: the netdev
 * @parent: its parent, or NULL
 * @tracker: of the reference to @parent
 * @ud: what it shares with the verbs back end
 * @pmtu: takes packets that are too long
 * @stamps: the provider takes software timestamps of the packets that it sends
 * @provider: fixed
 * @verbs: the other back end's operations
 * @open: the provider's queues exist; changed under the RTNL too
 * @pkey_index: with which they were opened
 * @mtu: the longest IP packet that a parent's buffers take; its children read it without a lock
 * @stalled: a send ring is stuck, and the queues must be opened anew; set in any context
 * @stall_fault: that keeps happening
 * @waiting: counts the packets in all backlogs
 * @drain: sends the backlogs that no new packet has come to push out
 * @watch: the watchdog, which checks for lost interrupts and stalled rings
 * @arp: shows us received ARP packets, while @ud is started
 * @nd: likewise IPv6, in connected mode; its device is NULL while it is unused
 * @ndo: the netdev's operations: ours, and the provider's for timestamps
 * @ethtool: likewise: ours, and the provider's wherever we have none
 * @ts_info: the provider's timestamps; all zero if the HCA has no clock
 * @plain_ethtool: the netdev's ethtool operations without the provider
 * @num_queues: the size of @queues
 * @queues: one for each transmit queue that the provider can ever use
 */
struct ipoib_accel {
	struct net_device *dev;
	struct net_device *parent;
	netdevice_tracker tracker;
	struct ipoib_ud *ud;
	struct ipoib_pmtu *pmtu;
	bool stamps;
	struct ipoib_provider provider;
	const struct ipoib_ud_ops *verbs;

	bool open;
	int pkey_index;
	unsigned int mtu;
	bool stalled;
	struct ipoib_fault stall_fault;
	atomic_t waiting ____cacheline_aligned_in_smp;
	struct ipoib_task drain;
	struct ipoib_task watch;
	struct packet_type arp;
	struct packet_type nd;

	struct net_device_ops ndo;	/* merged at run time, so not const */
	struct ethtool_ops ethtool;	/* likewise not const */
	struct kernel_ethtool_ts_info ts_info;
	const struct ethtool_ops *plain_ethtool;
	unsigned int num_queues;
	struct ipoib_accel_queue queues[];
};

static inline bool ipoib_accel_queue_is_empty(const struct ipoib_accel_queue *queue)
{
	return !queue->staged && skb_queue_empty_lockless(&queue->backlog);
}

/* ud/provider.c */
bool ipoib_provider_offers(struct ib_device *device, u32 port,
			   struct rdma_netdev_alloc_params *params);
struct ipoib_accel *ipoib_accel_create(struct net_device *dev, struct net_device *parent,
				       const struct ipoib_hca *hca);
void ipoib_accel_release(struct ipoib_accel *accel);
void ipoib_accel_destroy(struct ipoib_accel *accel);
int ipoib_accel_open(struct ipoib_accel *accel, int pkey_index);
void ipoib_accel_close(struct ipoib_accel *accel);
int ipoib_accel_set_mtu(struct ipoib_accel *accel, unsigned int mtu);
void ipoib_accel_stats(struct ipoib_accel *accel, struct rtnl_link_stats64 *stats);

/* ud/accel.c */
void ipoib_accel_init(struct ipoib_accel *accel, struct ipoib_ud *ud, struct ipoib_channel *channel,
		      struct ipoib_pmtu *pmtu);
int ipoib_accel_switch(struct ipoib_accel *accel, bool on);
int ipoib_accel_stop(struct ipoib_ud *ud);

/* ud/accel_send.c */
void ipoib_accel_flush_queue(struct ipoib_accel *accel, unsigned int index);
void ipoib_accel_flush(struct ipoib_ud *ud);
bool ipoib_accel_congested(struct ipoib_ud *ud);
bool ipoib_accel_can_segment(struct ipoib_ud *ud, const struct sk_buff *skb);
u32 ipoib_accel_mark(struct ipoib_ud *ud);
bool ipoib_accel_passed(struct ipoib_ud *ud, u32 mark);
void ipoib_accel_drain(struct ipoib_task *task);
void ipoib_accel_resume(struct ipoib_accel *accel);
void ipoib_accel_purge(struct ipoib_accel *accel);

/* ud/accel_recv.c */
void ipoib_accel_listen(struct ipoib_accel *accel, bool arp, bool nd);

#endif
