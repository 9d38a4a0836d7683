/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Unicast destinations, by link address. The first packet makes one. It stays
 * until the table needs its room, because there may be no SA to ask next time.
 */
#ifndef IPOIB_PEER_H
#define IPOIB_PEER_H

#include "cm/connector.h"
#include "lib/pending.h"
#include "sa/path.h"
#include "lib/wire.h"

/**
 * struct ipoib_peer - guarded by the transmit lock
 * @entry: in &ipoib_peers.table
 * @addr: the key
 * @path: fixed once it is set, which is before any packet is taken
 * @last_used: in jiffies
 * @last_probed: when the stack last checked on a neighbour at this address, in jiffies
 * @probe: a hash of that packet
 * @pending: packets that wait for the path, a connection, or room in it
 * @resolution_pending: ARP or ND may be among them
 * @connector: its connection; see there
 * @iface: the interface
 * @task: tends @connector, sends or expires what is in @pending, and sees to idleness
 * @path_user: the claim on @path
 */
struct ipoib_peer {
	struct ipoib_entry entry;
	struct ipoib_addr addr;
	struct ipoib_path *path;
	unsigned long last_used;
	unsigned long last_probed;
	u32 probe;
	struct ipoib_pending pending;
	bool resolution_pending;
	struct ipoib_connector connector;
	struct ipoib_iface *iface;
	struct ipoib_task task;
	struct ipoib_path_user path_user;
};

struct ipoib_peers {
	struct ipoib_table table;
	struct ipoib_peer *latest;	/* the last one looked up, or NULL; transmit lock */
	struct ipoib_task trim;		/* evicts idle ones when there are many */
	struct ipoib_fault full;	/* atomic */
};

int ipoib_peers_init(struct ipoib_iface *iface);
void ipoib_peers_cleanup(struct ipoib_iface *iface);
void ipoib_peers_flush(struct ipoib_iface *iface);
void ipoib_peers_kick(struct ipoib_iface *iface);
void ipoib_peers_disconnect(struct ipoib_iface *iface, const char *why);
void ipoib_peer_send(struct ipoib_iface *iface, const struct ipoib_addr *addr,
		     struct sk_buff *skb);

#endif
