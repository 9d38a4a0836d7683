/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Connected mode (RFC 4755), as the layers above see it. A connection carries data one
 * way, from the end that opened it. Connections are accepted in either mode.
 */
#ifndef IPOIB_CM_H
#define IPOIB_CM_H

#include "cm/inbound.h"
#include "cm/listen.h"
#include "lib/pmtu.h"
#include "sa/path.h"

/* What connections share outlasts the last one, so that remaking it needs little memory. */
#define IPOIB_RC_LINGER	(2 * HZ)

/* Fewer connections than this are ended one by one, which needs no other thread. */
#define IPOIB_RC_PARALLEL_RESETS	8

/* The sizes that the default rings give. Larger ones are halved for an HCA that refuses them. */
#define IPOIB_LEAST_WINDOW	64U
#define IPOIB_LEAST_CREDITS	1023U
#define IPOIB_LEAST_SRQ		255U

/**
 * struct ipoib_cm - what an interface's connections share
 * @ctx: the interface's context
 * @channel: the transmit queue and CQs that they use
 * @ud: the datagram path, whose QP number names the interface to peers
 * @paths: tell where a peer's port is
 * @pmtu: takes packets that are too long
 * @limits: the sizes of the queues; fixed
 * @credits: the entries of the CQ that the send rings share; changed only while none uses it
 * @staged: counts the packets that have entered those rings; transmit lock
 * @retired: counts those that have left again; that CQ's lock
 * @size_fault: the HCA has refused one of the sizes
 * @senders: how many outgoing connections use that CQ. The mutex guards this and the rest.
 * @txs: the sending ends of those that have a QP
 * @cq_task: watches that CQ, and destroys it when it has been unused for a while
 * @cq_kept_until: when that is, in 64-bit jiffies
 * @listener: connection requests
 * @inbounds: accepted connections
 */
struct ipoib_cm {
	struct ipoib_ctx *ctx;
	struct ipoib_channel *channel;
	struct ipoib_ud *ud;
	struct ipoib_paths *paths;
	struct ipoib_pmtu *pmtu;
	struct ipoib_conn_limits limits;
	unsigned int credits;
	u32 staged;
	u32 retired;
	struct ipoib_fault size_fault;
	unsigned int senders;
	struct list_head txs;
	struct ipoib_task cq_task;
	u64 cq_kept_until;
	struct ipoib_listener listener;
	struct ipoib_inbounds inbounds;
};

/* For the layers above */
void ipoib_cm_init(struct ipoib_cm *cm, struct ipoib_channel *channel, struct ipoib_ud *ud,
		   struct ipoib_paths *paths, struct ipoib_pmtu *pmtu);
void ipoib_cm_stop(struct ipoib_cm *cm);
void ipoib_cm_halt_senders(struct ipoib_cm *cm);
unsigned int ipoib_cm_max_mtu(const struct ipoib_cm *cm);

/* For the rest of cm/ */
void ipoib_cm_report_size(struct ipoib_cm *cm, const char *what, unsigned int asked,
			  unsigned int got);
int ipoib_cm_cq_get(struct ipoib_cm *cm);
void ipoib_cm_cq_put(struct ipoib_cm *cm);

#endif
