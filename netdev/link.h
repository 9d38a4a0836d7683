/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The link's task compares the port's state with what the interface needs, starts and stops
 * the layers below, and controls the carrier. The carrier is on when the port is active and
 * has the P_Key, and the broadcast group is attached. Once it is on, neither an SA failure
 * nor the replacement of the QP turns it off.
 */
#ifndef IPOIB_LINK_H
#define IPOIB_LINK_H

#include <rdma/ib_verbs.h>

#include "lib/policy.h"
#include "ud/ud.h"

struct ipoib_iface;

/* The link's state for monitoring. These numbers and their words are stable; new ones go last. */
enum ipoib_link_state {
	IPOIB_LINK_OK,
	IPOIB_LINK_DOWN,
	IPOIB_LINK_HCA_FAILED,
	IPOIB_LINK_PORT_DOWN,
	IPOIB_LINK_NO_SM,
	IPOIB_LINK_NO_PKEY,
	IPOIB_LINK_NO_GUID,
	IPOIB_LINK_NO_QP,
	IPOIB_LINK_NO_SA,
	IPOIB_LINK_JOIN_REFUSED,
	IPOIB_LINK_STARTING,
};

/**
 * struct ipoib_link - an interface's link state; guarded by the mutex
 * @task: reacts to events, and polls the port
 * @handler: receives the HCA's asynchronous events
 * @event_lock: guards @events, and orders changes of the carrier
 * @events: a bit for each type of event that @task has yet to see
 * @up: the interface is administratively up
 * @port_stale: the port has to be read again
 * @hca_dead: the HCA has reported a fatal error
 * @broadcast: the broadcast address that the administrator chose; its P_Key is ignored
 * @blocker: why the carrier is off
 * @state: the same for monitoring, which reads it without the mutex
 * @interim: stands in for @state if the carrier is off before @task has said why; @event_lock
 * @log_at: when @blocker has lasted long enough to be logged, in 64-bit jiffies
 * @logged: a bit for each blocker that has been logged since the carrier was last on
 * @backoff: paces retries of whatever verb failed
 * @failed_action: what that verb was for
 * @announcer: tells peers of a new LID or address
 * @announcements: how many announcements have been sent since the last change
 * @known_lid: the LID that we last had a carrier with, or 0
 * @known_qpn: the QP number that we last had a carrier with
 */
struct ipoib_link {
	struct ipoib_task task;
	struct ib_event_handler handler;
	spinlock_t event_lock;	/* taken in any context */
	unsigned long events;
	bool up;
	bool port_stale;
	bool hca_dead;
	struct ipoib_addr broadcast;
	enum ipoib_blocker blocker;
	enum ipoib_link_state state;
	enum ipoib_link_state interim;
	u64 log_at;
	unsigned long logged;
	struct ipoib_backoff backoff;
	const char *failed_action;
	struct ipoib_task announcer;
	unsigned int announcements;
	u16 known_lid;
	u32 known_qpn;
};

int ipoib_link_init(struct ipoib_iface *iface);
void ipoib_link_start(struct ipoib_iface *iface);
void ipoib_link_cleanup(struct ipoib_iface *iface);
int ipoib_link_open(struct ipoib_iface *iface);
void ipoib_link_close(struct ipoib_iface *iface);
void ipoib_link_set_guid(struct ipoib_iface *iface, __be64 guid);
void ipoib_link_follow_broadcast(struct ipoib_iface *iface);
int ipoib_link_resize(struct ipoib_iface *iface, struct ipoib_ring_sizes sizes);

/* For netdev/backend.c, under the mutex */
void ipoib_link_carrier_off(struct ipoib_iface *iface);
unsigned int ipoib_link_mtu(const struct ipoib_iface *iface);
void ipoib_link_reconcile(struct ipoib_iface *iface);

/* netdev/reason.c */
void ipoib_link_publish_state(struct ipoib_iface *iface, enum ipoib_blocker blocker);
void ipoib_link_set_blocker(struct ipoib_iface *iface, enum ipoib_blocker blocker);
const char *ipoib_link_explain(const struct ipoib_iface *iface);
enum ipoib_link_state ipoib_link_state(const struct ipoib_iface *iface);
const char *ipoib_link_state_name(enum ipoib_link_state state);
bool ipoib_link_is_mismatched(struct ipoib_iface *iface);

#endif
