/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Starting the datagram QP, and repairing it by the smallest step that works.
 * Its number is part of the link address, so it lives as long as the interface
 * unless one of its CQs dies, it no longer fits the rings, or it will not give
 * its receives back.
 */
#ifndef IPOIB_UDQP_H
#define IPOIB_UDQP_H

#include "ud/verbs.h"
#include "lib/task.h"
#include "ud/hw.h"

/* What the link wants of the QP. @mtu is the longest frame. */
struct ipoib_udqp_config {
	unsigned int buffer_size;
	unsigned int mtu;
	u32 qkey;
	u16 pkey_index;
};

/**
 * struct ipoib_udqp - guarded by the mutex
 * @hw: the QP and the CQs
 * @owner: calls ipoib_udqp_reconcile(), and is kicked when there is cause
 * @sizes: of the rings, which exist while the interface is up
 * @largest: that the HCA takes, or zeroes until somebody has asked
 * @config: as applied, if @started
 * @started: the QP was brought to RTS, and its rings are on the CQs
 * @dirty: the QP may be out of RESET, so the HCA may be using the rings
 * @reflushes: how often in a row it has failed to give its receives back
 * @reset_needed: only a reset will do; atomic
 * @drain_by: when to stop waiting for the flush after a failed send, or 0
 * @repair_backoff: paces repairs that do not last
 * @watch: looks for lost interrupts and a ring that stands still
 * @watched_tail: the send ring's tail at the last look
 * @still: how many looks have found packets stuck there
 * @watched_failures: the count of failed receives at the last look
 * @repaired_tail: the send ring's tail after the last repair
 * @qp_fault: fatal events keep coming
 * @send_fault: sends fail or stand still
 */
struct ipoib_udqp {
	struct ipoib_udhw hw;
	struct ipoib_task *owner;
	struct ipoib_ring_sizes sizes;
	struct ipoib_ring_sizes largest;
	struct ipoib_udqp_config config;
	bool started;
	bool dirty;
	unsigned int reflushes;
	atomic_t reset_needed;
	u64 drain_by;
	struct ipoib_backoff repair_backoff;
	struct ipoib_task watch;
	u32 watched_tail;
	unsigned int still;
	u64 watched_failures;
	u32 repaired_tail;
	struct ipoib_fault qp_fault;
	struct ipoib_fault send_fault;
};

int ipoib_udqp_init(struct ipoib_iface *iface, struct ipoib_task *owner);
void ipoib_udqp_cleanup(struct ipoib_iface *iface);
int ipoib_udqp_open(struct ipoib_iface *iface);
void ipoib_udqp_close(struct ipoib_iface *iface);
int ipoib_udqp_reconcile(struct ipoib_iface *iface, const struct ipoib_udqp_config *config);
int ipoib_udqp_stop(struct ipoib_iface *iface);
void ipoib_udqp_stalled(struct ipoib_iface *iface);
bool ipoib_udqp_is_lost(struct ipoib_iface *iface);
bool ipoib_udqp_fits(struct ipoib_iface *iface, struct ipoib_ring_sizes sizes);
struct ipoib_ring_sizes ipoib_udqp_largest(struct ipoib_iface *iface);
int ipoib_udqp_prepare(struct ipoib_iface *iface, struct ipoib_udhw *hw,
		       struct ipoib_ring_sizes capacity);
int ipoib_udqp_replace(struct ipoib_iface *iface, struct ipoib_udhw *hw);
int ipoib_udqp_resize(struct ipoib_iface *iface, struct ipoib_ring_sizes sizes,
		      struct ipoib_ud_rings *rings);

#endif
