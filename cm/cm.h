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

/* The shared CQ and SRQ outlive the last connection, so that reconnecting needs little memory. */
#define IPOIB_RC_LINGER	(2 * HZ)

/* With fewer connections than this, QPs are reset one by one, which needs no workqueue. */
#define IPOIB_RC_PARALLEL_RESETS	8

/* A size that the HCA refuses is halved, down to these, which the default ring sizes give. */
#define IPOIB_MIN_WINDOW	64U
#define IPOIB_MIN_CREDITS	1023U
#define IPOIB_MIN_SRQ		255U

/**
 * struct ipoib_cm - what an interface's connections share
 * @ctx: the interface's context
 * @channel: the transmit queue and CQs that the connections use
 * @ud: the datagram path, whose QP number names the interface to peers
 * @paths: give the LID at which a peer's port is known
 * @pmtu: handles packets that are too long for their connection
 * @limits: the sizes of the queues; fixed
 * @credits: the size of the send CQ that outgoing connections share; changed only while that CQ
 *	is unused
 * @staged: counts the packets that have entered the connections' send rings; transmit lock
 * @retired: counts the packets that have left those rings; the shared CQ's lock
 * @size_fault: the HCA has refused one of the sizes
 * @senders: how many outgoing connections use the shared CQ. The mutex guards the members from
 *	here on.
 * @txs: the &struct ipoib_rc_tx of each outgoing connection that has a QP
 * @cq_task: watches the shared CQ, and destroys it when it has been unused for a while
 * @cq_kept_until: when to destroy the unused CQ, in 64-bit jiffies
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
void ipoib_cm_reset_senders(struct ipoib_cm *cm);
unsigned int ipoib_cm_max_mtu(const struct ipoib_cm *cm);

/* For the rest of cm/ */
void ipoib_cm_report_size(struct ipoib_cm *cm, const char *what, unsigned int asked,
			  unsigned int got);
int ipoib_cm_cq_get(struct ipoib_cm *cm);
void ipoib_cm_cq_put(struct ipoib_cm *cm);

#endif
