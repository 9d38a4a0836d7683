/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A peer's datagrams and its connection complete in different CQs, which different CPUs poll.
 * Relaying keeps its packets in order all the same. A packet that is relayed to a CQ waits
 * there until everything that was in that CQ has been polled.
 *
 *  - While a peer has a connection, its datagrams are relayed to the connection's CQ. So they
 *    cannot overtake what it has sent by connection.
 *  - A connection's first packet is relayed to the datagrams' CQ and back, and later ones wait
 *    for it. So they cannot overtake what the peer has sent by datagram.
 */
#ifndef IPOIB_RELAY_H
#define IPOIB_RELAY_H

#include <linux/rhashtable.h>
#include <linux/skbuff.h>

struct ipoib_cq;

/**
 * struct ipoib_relay - a receive CQ's part in relaying; guarded by its lock unless noted
 * @count: the packets that have entered @inbox, less @flushed; atomic
 * @memory: what the packets take that this CQ is to pass to the stack; atomic
 * @inbox: packets from other CQs, under its own lock
 * @waiting: packets from @inbox that wait for @fence
 * @fence: see ipoib_cq_fence()
 * @given: counts the datagrams that have been relayed to this CQ; the datagram CQ's lock
 * @delivered: how many of those have been passed to GRO
 * @flushed: how many of those have left GRO too; read without the lock
 * @handled: how many packets have left @waiting since the last poll began
 * @departed: counts the first packets that have left for the datagram CQ
 * @returned: how many of those are back
 * @followers: packets that wait for the first of their connection
 */
struct ipoib_relay {
	atomic_t count;
	atomic_t memory;
	struct sk_buff_head inbox;
	struct sk_buff_head waiting;
	u64 fence;
	u32 given;
	u32 delivered;
	u32 flushed;
	unsigned int handled;
	u32 departed;
	u32 returned;
	struct sk_buff_head followers;
};

/**
 * struct ipoib_sources - the peers whose datagrams are relayed; guarded by the lock of @cq
 * @cq: where datagrams complete
 * @count: the number of entries in @table
 * @table: of &struct ipoib_source, by their key
 */
struct ipoib_sources {
	struct ipoib_cq *cq;
	unsigned int count;
	struct rhltable table;
};

/* What a datagram's completion says about its sender */
struct ipoib_source_key {
	u32 lid;
	u32 qpn;
};

/**
 * struct ipoib_source - the sender of an accepted connection
 * @node: in &ipoib_sources.table
 * @key: its LID and the number of its datagram QP; fixed
 * @cq: where the connection completes; fixed
 * @sources: the table, or NULL while it is not in there; the mutex
 * @last_given: &ipoib_relay.given after its latest datagram; the datagram CQ's lock
 * @in_order: the connection's packets need no longer wait; the lock of @cq
 * @departed: that packet has left for the datagram CQ; same lock
 * @ticket: &ipoib_relay.departed after that; same lock
 */
struct ipoib_source {
	struct rhlist_head node;
	struct ipoib_source_key key;
	struct ipoib_cq *cq;
	struct ipoib_sources *sources;
	u32 last_given;
	bool in_order;
	bool departed;
	u32 ticket;
};

int ipoib_sources_init(struct ipoib_sources *sources, struct ipoib_cq *cq);
void ipoib_sources_cleanup(struct ipoib_sources *sources);
int ipoib_source_add(struct ipoib_sources *sources, struct ipoib_source *source);
bool ipoib_source_remove(struct ipoib_source *source, bool force);

bool ipoib_relay_datagram(struct ipoib_sources *sources, struct ipoib_source_key key,
			  struct sk_buff *skb);
void ipoib_relay_connected(struct ipoib_sources *sources, struct ipoib_source *source,
			   struct sk_buff *skb);

/* For the rest of queue/ */
void ipoib_relay_init(struct ipoib_relay *relay);
void ipoib_relay_begin_poll(struct ipoib_cq *cq);
bool ipoib_relay_end_poll(struct ipoib_cq *cq, bool usable);
void ipoib_relay_purge(struct ipoib_cq *cq);

#endif
