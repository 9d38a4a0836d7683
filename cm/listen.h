/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Listens for connection requests, in either mode, and decides which to accept. */
#ifndef IPOIB_LISTEN_H
#define IPOIB_LISTEN_H

#include "cm/cmid.h"
#include "lib/journal.h"
#include "sa/query.h"

struct ipoib_cm;

/**
 * struct ipoib_listener - the passive side of connection setup; guarded by the mutex
 * @ids: the listening IDs for Linux's service ID and for that of RFC 4755. They are kept while
 *	the link is down, because a released ID blocks its service ID for a while.
 * @open: the link works, so requests may be accepted
 * @refusing: valid requests are being refused
 * @listen_fault: attempts to listen keep failing
 * @inbox: requests that have yet to be answered
 * @verifications: requests that wait for the SA to confirm their sender's LID
 * @verification_rate: limits those SA queries
 * @task: listens, and answers requests
 * @backoff: paces attempts to listen
 */
struct ipoib_listener {
	struct ipoib_cmid *ids[2];
	bool open;
	struct ipoib_fault refusing;
	struct ipoib_fault listen_fault;
	struct ipoib_cm_inbox inbox;
	struct list_head verifications;
	struct ratelimit_state verification_rate;
	struct ipoib_task task;
	struct ipoib_backoff backoff;
};

void ipoib_listener_init(struct ipoib_cm *cm);
void ipoib_listener_open(struct ipoib_cm *cm);
void ipoib_listener_close(struct ipoib_cm *cm);
void ipoib_listener_end(struct ipoib_cm *cm);

#endif
