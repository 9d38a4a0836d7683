/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Chooses between the provider's accelerated path and plain verbs, and keeps the provider's
 * queues open as the link needs them. The link's task sees what is to be done. That needs the
 * RTNL, which tasks must not take, so a separate work item does it.
 */
#ifndef IPOIB_BACKEND_H
#define IPOIB_BACKEND_H

#include "ud/accel.h"

struct ipoib_iface;

/**
 * struct ipoib_backend - the choice of an interface's datagram path; guarded by the mutex
 * @work: changes the back end, and opens, resizes and closes the provider's queues
 * @backoff: paces @work after a failure
 * @fault: limits the logging of those failures
 * @open_failures: how often in a row the provider has failed to make its queues
 * @reason: why verbs are used although the HCA has an accelerated path, or NULL
 * @serves: the provider's queues are or will be open; a parent's children read it without a lock
 * @mtu: the longest IP packet that those must receive for us, or 0; the parent reads it likewise
 * @released: the accelerated back end between ndo_uninit() and the netdev's destructor
 */
struct ipoib_backend {
	struct work_struct work;
	struct ipoib_backoff backoff;
	struct ipoib_fault fault;
	unsigned int open_failures;
	const char *reason;
	bool serves;
	unsigned int mtu;
	struct ipoib_accel *released;
};

void ipoib_backend_init(struct ipoib_iface *iface);
void ipoib_backend_release(struct ipoib_iface *iface);
void ipoib_backend_cleanup(struct ipoib_iface *iface);
void ipoib_backend_restart(struct ipoib_iface *iface);
bool ipoib_backend_check(struct ipoib_iface *iface);

#endif
