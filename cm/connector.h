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
#ifndef IPOIB_CONNECTOR_H
#define IPOIB_CONNECTOR_H

#include "cm/conn.h"

/**
 * struct ipoib_connector - guarded by the mutex, except where it says otherwise
 * @state: changed under @lock, and also under the transmit lock unless a packet
 *	moves it from idle to connecting
 * @degraded: connections keep failing, so long packets are refused rather than
 *	held; @lock and mutex
 * @conn: may be used under the transmit lock while @state is connected
 * @missing: the peer has not answered since the last failure; @lock and mutex
 * @heard: it has now; @lock
 * @solicited: when it was last asked to, in jiffies; @lock
 * @solicitations: how often it has been since that failure; @lock
 * @cm: connected mode
 * @lock: the peer's
 * @addr: the peer's
 * @owner: calls ipoib_connector_run()
 * @resume: see &struct ipoib_rc_tx
 * @mark: where the datagram ring stood when the connection came up
 * @rfc_service: ask for the service ID of RFC 4755, not that of Linux
 * @backoff: counts the failures since a connection last carried data
 * @peer_failures: those of them that count against the peer
 * @too_many_failures: the last failure was one, and makes too many
 * @failure_logged: a failure has been logged, and its end has not
 * @last_error: in words, or ""
 */
struct ipoib_connector {
	enum ipoib_connector_state state;
	bool degraded;
	struct ipoib_conn *conn;
	bool missing;
	bool heard;
	unsigned long solicited;
	unsigned int solicitations;

	struct ipoib_cm *cm;
	spinlock_t *lock;	/* nests inside the transmit lock */
	const struct ipoib_addr *addr;
	struct ipoib_task *owner;
	void (*resume)(struct ipoib_task *owner);
	u32 mark;
	bool rfc_service;
	struct ipoib_backoff backoff;
	unsigned int peer_failures;
	bool too_many_failures;
	bool failure_logged;
	char last_error[IPOIB_REASON_LEN];
};

/* Whether there is a connection, a wish for one, or a record of failures */
static inline bool ipoib_connector_is_busy(const struct ipoib_connector *connector)
{
	return READ_ONCE(connector->state) != IPOIB_CONNECTOR_IDLE || connector->backoff.failures;
}

/* The connection that packets may use now, or NULL. The transmit lock keeps it alive. */
static inline struct ipoib_rc_tx *ipoib_connector_tx(const struct ipoib_connector *connector)
{
	ipoib_assert_tx_locked(connector->cm->channel->txq);
	return READ_ONCE(connector->state) == IPOIB_CONNECTOR_CONNECTED ? &connector->conn->tx :
									  NULL;
}

/* These two need the peer's lock. */
void ipoib_connector_request(struct ipoib_connector *connector, struct sk_buff *skb);
void ipoib_connector_heard(struct ipoib_connector *connector);

void ipoib_connector_run(struct ipoib_connector *connector, struct ipoib_path *path);
void ipoib_connector_disconnect(struct ipoib_connector *connector, const char *why);

#endif
