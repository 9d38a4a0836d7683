/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A peer's connection over time: when to ask for one, when to move traffic to
 * it, when to give it up, and how long to wait before the next.
 *
 * Falling back to datagrams lowers the path MTU for minutes, so a peer that is
 * merely out of reach must not cause it. After a failure the peer is solicited
 * with ARP or ND, and further failures count only once it has answered. The last
 * one needs a prompt answer after it too.
 */
#ifndef IPOIB_DIAL_H
#define IPOIB_DIAL_H

#include "cm/conn.h"
#include "sa/path.h"
#include "lib/policy.h"

/**
 * struct ipoib_dial - guarded by the mutex, except where it says otherwise
 * @state: transmit lock; a packet moves it from idle to connecting
 * @degraded: connections keep failing, so long packets are refused rather than
 *	held; transmit lock and mutex
 * @conn: may be used under the transmit lock while @state is connected
 * @missing: the peer has not answered since the last failure; transmit lock and mutex
 * @heard: it has now; transmit lock
 * @solicited: when it was last asked to, in jiffies; transmit lock
 * @solicitations: how often it has been since that failure; transmit lock
 * @iface: the interface
 * @addr: the peer's
 * @owner: calls ipoib_dial_tend()
 * @resume: see &struct ipoib_rc_tx
 * @mark: where the datagram ring stood when the connection came up
 * @rfc_service: ask for the service ID of RFC 4755, not that of Linux
 * @backoff: counts the failures since a connection last carried data
 * @strikes: those of them that count against the peer
 * @accused: the last failure was one, and makes too many
 * @complained: a failure has been logged, and its end has not
 * @last_error: in words, or ""
 */
struct ipoib_dial {
	enum ipoib_dial_state state;
	bool degraded;
	struct ipoib_conn *conn;
	bool missing;
	bool heard;
	unsigned long solicited;
	unsigned int solicitations;

	struct ipoib_iface *iface;
	const struct ipoib_addr *addr;
	struct ipoib_task *owner;
	void (*resume)(struct ipoib_task *owner);
	u32 mark;
	bool rfc_service;
	struct ipoib_backoff backoff;
	unsigned int strikes;
	bool accused;
	bool complained;
	char last_error[IPOIB_REASON_LEN];
};

/* Whether there is a connection, a wish for one, or a record of failures */
static inline bool ipoib_dial_is_busy(const struct ipoib_dial *dial)
{
	return READ_ONCE(dial->state) != IPOIB_DIAL_IDLE || dial->backoff.failures;
}

/* These two need the transmit lock. */
void ipoib_dial_want(struct ipoib_dial *dial, struct sk_buff *skb);
void ipoib_dial_heard(struct ipoib_dial *dial);

void ipoib_dial_tend(struct ipoib_dial *dial, struct ipoib_path *path);
void ipoib_dial_hang_up(struct ipoib_dial *dial, const char *why);

#endif
