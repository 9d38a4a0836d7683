/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Peers are unicast destinations, keyed by link address. A peer chooses between datagrams and
 * a connection for each packet. The first packet creates the peer. Once it has a path, it is
 * kept until the table needs the room, because the SA may be unavailable next time.
 */
#ifndef IPOIB_PEER_H
#define IPOIB_PEER_H

#include "cm/connector.h"
#include "lib/pending.h"

/* The peer that a CPU last sent to, valid while &ipoib_peers.removals is still @removals */
struct ipoib_last_peer {
	struct ipoib_peer *peer;
	unsigned long removals;
};

/**
 * struct ipoib_peers - an interface's peers
 * @table: by link address
 * @last: spares a run of packets to one peer the hashing of its address
 * @removals: counts the peers that have left @table, from 1; changed under its lock
 * @ctx: the interface's context
 * @ud: sends their datagrams
 * @cm: makes their connections
 * @paths: the paths to their ports
 * @trim: evicts idle peers when there are many
 * @full: the table has reached max_peers
 */
struct ipoib_peers {
	struct ipoib_table table;
	struct ipoib_last_peer __percpu *last;
	unsigned long removals;
	struct ipoib_ctx *ctx;
	struct ipoib_ud *ud;
	struct ipoib_cm *cm;
	struct ipoib_paths *paths;
	struct ipoib_task trim;
	struct ipoib_fault full;
};

/**
 * struct ipoib_peer - a peer; @pending.lock is the peer's lock
 * @entry: in &ipoib_peers.table
 * @addr: the key
 * @path: set once, under the peer's lock, before the first packet is sent or queued
 * @peers: the table that it is in
 * @last_used: in jiffies; written by senders under no lock
 * @queue: the transmit queue that its packets are given; likewise
 * @pending: packets that wait for the path, for a connection, or for room in it
 * @resolution_pending: @pending may contain ARP or ND packets; peer's lock
 * @last_probed: when the stack last probed a neighbour at this address, in jiffies; peer's lock
 * @probe: a hash of that probe; peer's lock
 * @connector: makes and ends its connections
 * @task: runs @connector, sends or expires what is in @pending, and ages the peer
 * @path_user: keeps @path alive
 */
struct ipoib_peer {
	struct ipoib_entry entry;
	struct ipoib_addr addr;
	struct ipoib_path *path;
	struct ipoib_peers *peers;
	unsigned long last_used;
	u16 queue;
	struct ipoib_pending pending;
	bool resolution_pending;
	unsigned long last_probed;
	u32 probe;
	struct ipoib_connector connector;
	struct ipoib_task task;
	struct ipoib_path_user path_user;
};

/* netdev/peer.c */
int ipoib_peers_init(struct ipoib_peers *peers, struct ipoib_ud *ud, struct ipoib_cm *cm,
		     struct ipoib_paths *paths);
void ipoib_peers_cleanup(struct ipoib_peers *peers);
void ipoib_peers_free_all(struct ipoib_peers *peers);
void ipoib_peers_kick(struct ipoib_peers *peers);
void ipoib_peers_disconnect(struct ipoib_peers *peers, const char *why);
void ipoib_peers_send(struct ipoib_peers *peers, const struct ipoib_addr *addr,
		      struct sk_buff *skb, struct netdev_queue *txq);
u16 ipoib_peers_queue(struct ipoib_peers *peers, const struct sk_buff *skb);
void ipoib_peers_heard(struct ipoib_peers *peers, const struct ipoib_addr *sender, u16 lid,
		       bool answer);

/* netdev/unicast.c */
u16 ipoib_peer_queue(struct ipoib_peer *peer);
bool ipoib_peer_send(struct ipoib_peer *peer, struct sk_buff *skb, struct netdev_queue *txq);
void ipoib_peer_resume(struct ipoib_task *task);
void ipoib_peer_run_pending(struct ipoib_peer *peer);

#endif
