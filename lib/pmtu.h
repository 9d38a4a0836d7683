/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * In connected mode the interface's MTU is more than some destinations can take. This code
 * drops a packet that is too long, and reports the path MTU to its sender. It also sends ARP
 * or ND to check that a destination is alive before its path MTU is lowered.
 */
#ifndef IPOIB_PMTU_H
#define IPOIB_PMTU_H

#include <linux/skbuff.h>

#include "lib/context.h"

/* Sending ICMP re-enters the stack, which the transmit path must not do, so @task does it. */
struct ipoib_pmtu {
	struct ipoib_ctx *ctx;
	struct sk_buff_head packets;
	struct ipoib_task task;
};

void ipoib_pmtu_init(struct ipoib_pmtu *pmtu, struct ipoib_ctx *ctx);
void ipoib_pmtu_flush(struct ipoib_pmtu *pmtu);
void ipoib_pmtu_drop(struct ipoib_pmtu *pmtu, struct sk_buff *skb, unsigned int frame_limit);
void ipoib_pmtu_solicit(struct ipoib_pmtu *pmtu, struct sk_buff *skb);

#endif
