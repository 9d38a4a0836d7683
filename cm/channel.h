/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Connections are spread over channels, so that several CPUs can serve them. A peer is bound to
 * one channel for as long as it has a connection in either direction. A channel has HCA
 * resources only while connections use it, and its structure lasts as long as the interface.
 */
#ifndef IPOIB_CM_CHANNEL_H
#define IPOIB_CM_CHANNEL_H

#include <linux/rbtree.h>

#include "cm/srq.h"
#include "lib/wire.h"
#include "queue/channel.h"

struct ipoib_cm;

/**
 * struct ipoib_senders - a channel's outgoing connections, which share its send CQ
 * @credits: the size of that CQ; changed only while it is unused
 * @staged: counts the requests that have entered the connections' send rings; transmit lock
 * @retired: counts the requests that have left those rings; the CQ's lock
 * @count: how many connections use the CQ. The mutex guards the members from here on.
 * @txs: the &struct ipoib_rc_tx of each connection that has a QP
 * @task: watches the CQ, and destroys it when it has been unused for a while
 * @kept_until: when to destroy the unused CQ, in 64-bit jiffies
 */
struct ipoib_senders {
	unsigned int credits;
	u32 staged;
	u32 retired;
	unsigned int count;
	struct list_head txs;
	struct ipoib_task task;
	u64 kept_until;
};

/**
 * struct ipoib_conn_channel - a channel for connections
 * @base: its transmit queue and CQs
 * @cm: connected mode
 * @index: its number, which is also that of its transmit and receive queues
 * @peers: how many peers are bound to it; mutex
 * @surplus: how many peers ipoib_channels_use() has yet to move elsewhere
 * @senders: its outgoing connections
 * @srq: its accepted connections, and their buffers
 */
struct ipoib_conn_channel {
	struct ipoib_channel base;
	struct ipoib_cm *cm;
	unsigned int index;
	unsigned int peers;
	unsigned int surplus;
	struct ipoib_senders senders;
	struct ipoib_srq srq;
};

/**
 * struct ipoib_binding - the channel of one peer; guarded by the mutex
 * @node: in &ipoib_channels.bindings
 * @addr: the peer's link address, without flags
 * @channel: where its connections belong. One that is elsewhere is made anew.
 * @users: how many connections it has
 */
struct ipoib_binding {
	struct rb_node node;
	struct ipoib_addr addr;
	struct ipoib_conn_channel *channel;
	unsigned int users;
};

/**
 * struct ipoib_terms - what a connection was made with; fixed
 * @binding: its peer's
 * @channel: the one that it uses
 * @offered: we have offered to trust the ICRC
 */
struct ipoib_terms {
	struct ipoib_binding *binding;
	struct ipoib_conn_channel *channel;
	bool offered;
};

/**
 * struct ipoib_channels - an interface's channels for connections
 * @all: one for each transmit queue, or NULL. Set under the RTNL and the mutex, and never cleared.
 * @made: how many of @all are set, from the first; changed likewise
 * @count: how many of those take new connections; changed likewise
 * @bindings: by the peer's address; mutex
 * @peers: the number of entries in @bindings; mutex
 */
struct ipoib_channels {
	struct ipoib_conn_channel **all;
	unsigned int made;
	unsigned int count;
	struct rb_root bindings;
	unsigned int peers;
};

/* Returns NULL if there is no such channel. Needs no lock. */
static inline struct ipoib_conn_channel *ipoib_channel_at(const struct ipoib_channels *channels,
							  unsigned int index)
{
	/* Pairs with ipoib_channels_add(). */
	return index < smp_load_acquire(&channels->made) ? channels->all[index] : NULL;
}

#define ipoib_for_each_channel(channel, cm) \
	for (unsigned int __i = 0; ((channel) = ipoib_channel_at(&(cm)->channels, __i)); __i++)

/* cm/channel.c */
int ipoib_channels_init(struct ipoib_cm *cm);
void ipoib_channels_cleanup(struct ipoib_cm *cm);
void ipoib_channels_free(struct ipoib_cm *cm);
int ipoib_channels_add(struct ipoib_cm *cm, const struct ipoib_channel *datagrams);
void ipoib_channels_use(struct ipoib_cm *cm, unsigned int count);
struct ipoib_binding *ipoib_binding_get(struct ipoib_cm *cm, const struct ipoib_addr *addr);
void ipoib_binding_put(struct ipoib_binding *binding);

/* cm/senders.c */
void ipoib_senders_init(struct ipoib_conn_channel *channel);
int ipoib_senders_get(struct ipoib_conn_channel *channel);
void ipoib_senders_put(struct ipoib_conn_channel *channel);
void ipoib_senders_begin_resets(struct ipoib_conn_channel *channel);
void ipoib_senders_stop(struct ipoib_conn_channel *channel);

#endif
