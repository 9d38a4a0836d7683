/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * In connected mode the interface's MTU is more than some destinations can
 * take. This drops what is too long for one, and tells the sender its limit.
 * It also asks a destination whether it is there, before it is given a limit.
 */
#ifndef IPOIB_PMTU_H
#define IPOIB_PMTU_H

#include <linux/skbuff.h>

#include "lib/context.h"

/* ICMP re-enters the stack, so packets wait for @task. */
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
