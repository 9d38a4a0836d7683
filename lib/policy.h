/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The driver's decisions, as pure functions, so that unit tests can try every state. The
 * callers collect the inputs and act on the results.
 */
#ifndef IPOIB_POLICY_H
#define IPOIB_POLICY_H

#include <linux/math.h>
#include <linux/minmax.h>
#include <linux/sizes.h>
#include <linux/types.h>

/*
 * The wait after @failures earlier failures: it doubles up to @cap_ms, and up
 * to half is taken off at random so that a cluster's hosts drift apart.
 */
static inline unsigned int ipoib_backoff_ms(unsigned int first_ms,
					    unsigned int cap_ms,
					    unsigned int failures, u32 random)
{
	unsigned int ms = min_t(u64, (u64)first_ms << min(failures, 31U), cap_ms);

	return ms - random % (ms / 2 + 1);
}

/* For requests to the SA: at most an eighth is taken off, so that jitter adds little load. */
static inline unsigned int ipoib_sa_backoff_ms(unsigned int first_ms, unsigned int cap_ms,
					       unsigned int failures, u32 random)
{
	return (3 * ipoib_backoff_ms(first_ms, cap_ms, failures, 0) +
		ipoib_backoff_ms(first_ms, cap_ms, failures, random)) / 4;
}

/*
 * The memory that one destination's pending packets may take, when those of the whole
 * interface take @total. The middle step keeps room for a fragmented 64 KiB datagram to each
 * healthy peer while a few dead ones are flooded.
 */
static inline unsigned int ipoib_pending_limit(unsigned int total)
{
	if (total < SZ_8M)
		return SZ_4M;
	return total < SZ_32M ? SZ_256K : 0;
}

/* A receive buffer divides a page evenly. Below an MTU of 4 KiB it has room for an skb too. */
static inline unsigned int ipoib_buffer_size(unsigned int port_mtu)
{
	return port_mtu > SZ_1K ? SZ_4K : SZ_2K;
}

/* The pages of a connection's receive slot, on an HCA that scatters to @sges */
static inline unsigned int ipoib_slot_pages(unsigned int frame, unsigned int page_size,
					    unsigned int sges)
{
	return min(DIV_ROUND_UP(frame, page_size), sges);
}

/* The MTU that a slot of @pages allows. By convention it is 16 bytes less than they hold. */
static inline unsigned int ipoib_slot_mtu(unsigned int pages, unsigned int page_size,
					  unsigned int cap)
{
	return min(pages * page_size - 16, cap);
}

/*
 * How many sends a connection may have outstanding, when @free of the shared CQ's @credits
 * (entries) are unused. The last half are given out only one per connection, so that
 * unresponsive peers cannot take them all. A connection is limited to one send until it is
 * @proven, that is, until a send has completed.
 */
static inline unsigned int ipoib_rc_share(unsigned int window, unsigned int credits,
					  unsigned int free, bool proven)
{
	if (!free)
		return 0;
	if (!proven || free <= credits / 2)
		return 1;
	return clamp((free - credits / 2) / 2, 1U, window);
}

#define IPOIB_RECV_CHAIN	32U

/* Receives are reposted this many at a time, with most of the ring still full. */
static inline unsigned int ipoib_recv_chain(unsigned int ring_size)
{
	return clamp(ring_size / 8, 1U, IPOIB_RECV_CHAIN);
}

/* Whether @seq is in [@tail, @head) on a ring whose counters wrap */
static inline bool ipoib_ring_holds(u32 tail, u32 head, u32 seq)
{
	return seq - tail < head - tail;
}

enum ipoib_membership {
	IPOIB_MEMBER_NONE,
	IPOIB_MEMBER_JOINING,
	IPOIB_MEMBER_GRANTED,
};

/**
 * struct ipoib_group_facts - what decides a group's next step
 * @membership: how far the join has got
 * @full: the join is for full membership
 * @listening: the stack wants the group's packets
 * @sending: the stack has sent to the group lately
 * @attached: the QP is attached
 * @deaf: the QP has been reset since, so the attachment may no longer work
 * @mlid_moved: the granted MLID is not the one that was attached
 * @ah_current: the address handle matches the record that the SA granted
 * @online: the port can reach the SA
 * @may_join: the broadcast group has supplied the parameters, and the join is needed now
 * @backing_off: the last step failed, a short while ago
 */
struct ipoib_group_facts {
	enum ipoib_membership membership;
	bool full;
	bool listening;
	bool sending;
	bool attached;
	bool deaf;
	bool mlid_moved;
	bool ah_current;
	bool online;
	bool may_join;
	bool backing_off;
};

enum ipoib_group_step {
	IPOIB_GROUP_WAIT,
	IPOIB_GROUP_DETACH,
	IPOIB_GROUP_LEAVE,
	IPOIB_GROUP_FREE,
	IPOIB_GROUP_JOIN,
	IPOIB_GROUP_SET_AH,
	IPOIB_GROUP_ATTACH,
};

static inline enum ipoib_group_step
ipoib_group_next(const struct ipoib_group_facts *f)
{
	bool granted = f->membership == IPOIB_MEMBER_GRANTED;
	bool member = f->membership != IPOIB_MEMBER_NONE;
	bool wanted = f->listening || f->sending;
	bool stale = (f->deaf && f->online) || (granted && f->mlid_moved);

	/* Attachments are keyed by MGID alone, so the old one has to go first. */
	if (f->attached && (!f->listening || stale))
		return f->backing_off ? IPOIB_GROUP_WAIT : IPOIB_GROUP_DETACH;
	if (!wanted && !member)
		return IPOIB_GROUP_FREE;
	/* Do not even leave: ib_core is about to invalidate the membership anyway. */
	if (!f->online)
		return IPOIB_GROUP_WAIT;
	if (member && (!wanted || (f->listening && !f->full)))
		return IPOIB_GROUP_LEAVE;
	if (f->backing_off)
		return IPOIB_GROUP_WAIT;
	if (!granted)
		return !member && f->may_join ? IPOIB_GROUP_JOIN : IPOIB_GROUP_WAIT;
	if (!f->ah_current)
		return IPOIB_GROUP_SET_AH;
	return f->listening && !f->attached ? IPOIB_GROUP_ATTACH : IPOIB_GROUP_WAIT;
}

/* The SA gives no reason for refusing a join. These are the likely ones. */
enum ipoib_refusal {
	IPOIB_REFUSAL_MTU,
	IPOIB_REFUSAL_RATE,
	IPOIB_REFUSAL_NO_GROUP,
	IPOIB_REFUSAL_NO_GROUP_OR_MTU,
	IPOIB_REFUSAL_MLIDS,
	IPOIB_REFUSAL_IPV6_MLIDS,
};

/**
 * struct ipoib_refusal_facts - what is known when a join is refused
 * @broadcast: the group is the broadcast group, which only the SM can create
 * @solicited_node: it is an IPv6 solicited-node group, of which every host has its own
 * @group_mtu: the broadcast group's MTU when it was last joined, or the usual one
 * @group_mbps: likewise, its rate
 * @port_mtu: the port's active MTU
 * @port_mbps: the port's rate, or negative if it is not known
 */
struct ipoib_refusal_facts {
	bool broadcast;
	bool solicited_node;
	int group_mtu;
	int group_mbps;
	int port_mtu;
	int port_mbps;
};

static inline enum ipoib_refusal ipoib_refusal_cause(const struct ipoib_refusal_facts *f)
{
	/* The SA has just accepted the same parameters for the broadcast group. */
	if (!f->broadcast)
		return f->solicited_node ? IPOIB_REFUSAL_IPV6_MLIDS : IPOIB_REFUSAL_MLIDS;
	if (f->port_mtu < f->group_mtu)
		return IPOIB_REFUSAL_MTU;
	if (f->port_mbps > 0 && f->port_mbps < f->group_mbps)
		return IPOIB_REFUSAL_RATE;
	return f->port_mtu < SZ_4K ? IPOIB_REFUSAL_NO_GROUP_OR_MTU : IPOIB_REFUSAL_NO_GROUP;
}

/* A connection's status. Every value after IPOIB_CONN_UP says why it has ended. */
enum ipoib_conn_status {
	IPOIB_CONN_PENDING,
	IPOIB_CONN_UP,
	IPOIB_CONN_DISCONNECTED,	/* by the peer, in good order */
	IPOIB_CONN_NO_SERVICE,	/* nobody listens on that service ID */
	IPOIB_CONN_STALE,	/* the peer still has an old connection to this QPN */
	IPOIB_CONN_TIMED_OUT,	/* no response; the path may be out of date */
	IPOIB_CONN_TOO_LONG,	/* the peer takes less than it advertised */
	IPOIB_CONN_FAILED,
};

/* The failure count is reset only by a connection that carried data and did not fail on length. */
static inline bool ipoib_conn_clears_failures(enum ipoib_conn_status end, bool proven, bool trusted)
{
	return proven && trusted && end != IPOIB_CONN_TOO_LONG;
}

/*
 * Whether to lower the peer's path MTU to the datagram MTU. The stack caches that for minutes,
 * so a brief fault must not cause it: six failures take about a second.
 */
static inline bool ipoib_conn_should_fall_back(enum ipoib_conn_status end, unsigned int failures)
{
	/* Each timeout has already delayed the pending packets by seconds. */
	if (end == IPOIB_CONN_TIMED_OUT)
		return failures >= 2;
	/* A peer mostly forgets a stale connection within seconds, so allow more attempts. */
	return failures >= (end == IPOIB_CONN_STALE ? 8 : 6);
}

enum ipoib_connector_state {
	IPOIB_CONNECTOR_IDLE,
	IPOIB_CONNECTOR_CONNECTING,	/* or backing off, or the first send is overdue */
	IPOIB_CONNECTOR_SWITCHING,	/* up, but the HCA has packets that went the other way */
	IPOIB_CONNECTOR_CONNECTED,
};

enum ipoib_tx_method {
	IPOIB_VIA_PENDING,
	IPOIB_VIA_DATAGRAM,	/* a packet that is too long is then dropped */
	IPOIB_VIA_CONNECTION,	/* once the connection has room */
};

/* How to send a peer's oldest packet, if that packet is eligible for connected mode */
static inline enum ipoib_tx_method
ipoib_peer_tx_method(enum ipoib_connector_state state, bool degraded, bool has_path,
		     bool fits_datagram)
{
	if (state == IPOIB_CONNECTOR_CONNECTED)
		return IPOIB_VIA_CONNECTION;
	if (state == IPOIB_CONNECTOR_SWITCHING || !has_path)
		return IPOIB_VIA_PENDING;
	return fits_datagram || degraded ? IPOIB_VIA_DATAGRAM : IPOIB_VIA_PENDING;
}

/* Why the carrier is off. The link checks these in order, and reports the first that applies. */
enum ipoib_blocker {
	IPOIB_BLOCKER_ADMIN_DOWN,
	IPOIB_BLOCKER_HCA,
	IPOIB_BLOCKER_PORT,
	IPOIB_BLOCKER_SM,
	IPOIB_BLOCKER_PKEY,
	IPOIB_BLOCKER_GID,
	IPOIB_BLOCKER_QP,
	IPOIB_BLOCKER_BROADCAST,
	IPOIB_BLOCKER_SYNC,
	IPOIB_BLOCKER_NONE,
};

/* @trained: the port has a physical link. @qp_lost: a CQ of the datagram QP has died. */
struct ipoib_link_facts {
	bool up;
	bool hca_dead;
	bool trained;
	bool active;
	bool has_pkey;
	bool has_gid;
	bool qp_lost;
};

/* Returns IPOIB_BLOCKER_NONE if the QP may be started and the SA queried. */
static inline enum ipoib_blocker ipoib_link_blocker(const struct ipoib_link_facts *f)
{
	if (!f->up)
		return IPOIB_BLOCKER_ADMIN_DOWN;
	if (f->hca_dead)
		return IPOIB_BLOCKER_HCA;
	if (!f->active)
		return f->trained ? IPOIB_BLOCKER_SM : IPOIB_BLOCKER_PORT;
	if (!f->has_pkey)
		return IPOIB_BLOCKER_PKEY;
	if (!f->has_gid)
		return IPOIB_BLOCKER_GID;
	return f->qp_lost ? IPOIB_BLOCKER_QP : IPOIB_BLOCKER_NONE;
}

#endif
