/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What a channel's accepted connections share: the receive CQ, and the SRQ if the HCA has such
 * queues. Both exist only while there are connections, and fail together with all of them.
 */
#ifndef IPOIB_SRQ_H
#define IPOIB_SRQ_H

#include "queue/recvq.h"

struct ipoib_conn_channel;

/**
 * struct ipoib_srq - a channel's receiving side; guarded by the mutex
 * @inbounds: its accepted connections, including closing ones
 * @count: the number of entries in @inbounds
 * @ring: the SRQ's ring; the SRQ exists if @ring.srq is set
 * @failed: the SRQ is broken or may have lost slots; atomic
 * @emptied_at: when @count last fell to 0, in 64-bit jiffies
 * @task: watches the queues, and destroys them when they are unused or broken
 */
struct ipoib_srq {
	struct list_head inbounds;
	unsigned int count;
	struct ipoib_recvq ring;
	atomic_t failed;
	u64 emptied_at;
	struct ipoib_task task;
};

void ipoib_srq_init(struct ipoib_conn_channel *channel);
void ipoib_srq_join(struct ipoib_conn_channel *channel, struct list_head *node);
void ipoib_srq_leave(struct ipoib_conn_channel *channel, struct list_head *node);
int ipoib_srq_prepare(struct ipoib_conn_channel *channel);
void ipoib_srq_request_rebuild(struct ipoib_conn_channel *channel);
void ipoib_srq_begin_resets(struct ipoib_conn_channel *channel);
void ipoib_srq_destroy(struct ipoib_conn_channel *channel);
unsigned int ipoib_srq_posted(struct ipoib_conn_channel *channel);

#endif
