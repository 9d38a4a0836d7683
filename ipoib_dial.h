/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A peer's connection over time: when to ask for one, when to move traffic to
 * it, when to give it up, and how long to wait before the next.
 */
#ifndef IPOIB_DIAL_H
#define IPOIB_DIAL_H

#include "ipoib_cm.h"
#include "ipoib_path.h"
#include "ipoib_policy.h"

/**
 * struct ipoib_dial - guarded by the mutex, except for the first three
 * @state: transmit lock; a packet moves it from idle to connecting
 * @degraded: connections keep failing, so long packets are refused rather than
 *	held; transmit lock and mutex
 * @conn: may be used under the transmit lock while @state is connected
 * @iface: the interface
 * @addr: the peer's
 * @owner: calls ipoib_dial_tend()
 * @resume: see &struct ipoib_rc_tx
 * @mark: where the datagram ring stood when the connection came up
 * @rfc_service: ask for the service ID of RFC 4755, not that of Linux
 * @backoff: counts the failures since a connection last carried data
 * @complained: a failure has been logged, and its end has not
 * @last_error: in words, or ""
 */
struct ipoib_dial {
	enum ipoib_dial_state state;
	bool degraded;
	struct ipoib_conn *conn;

	struct ipoib_iface *iface;
	const struct ipoib_addr *addr;
	struct ipoib_task *owner;
	void (*resume)(struct ipoib_task *owner);
	u32 mark;
	bool rfc_service;
	struct ipoib_backoff backoff;
	bool complained;
	char last_error[IPOIB_REASON_LEN];
};

void ipoib_dial_tend(struct ipoib_dial *dial, struct ipoib_path *path);
void ipoib_dial_hang_up(struct ipoib_dial *dial, const char *why);

#endif
