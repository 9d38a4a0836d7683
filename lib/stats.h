/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An interface's counters. They last from its creation to its removal. */
#ifndef IPOIB_STATS_H
#define IPOIB_STATS_H

#include <linux/atomic.h>
#include <linux/if_link.h>
#include <linux/skbuff.h>
#include <linux/u64_stats_sync.h>

/* In the order of ethtool -S, so new ones go last. lib/stats.c has their names. */
enum ipoib_counter {
	IPOIB_TX_NO_CARRIER,
	IPOIB_TX_MALFORMED,
	IPOIB_TX_PROTOCOL,
	IPOIB_TX_TOO_LONG,
	IPOIB_TX_TABLE_FULL,
	IPOIB_TX_NO_MEMORY,
	IPOIB_TX_PENDING_FULL,
	IPOIB_TX_UNRESOLVED,
	IPOIB_TX_FAILED,
	IPOIB_RX_MALFORMED,
	IPOIB_RX_NO_MEMORY,
	IPOIB_RX_FAILED,
	IPOIB_RX_OWN,
	IPOIB_RX_REFILL_FAILURES,
	IPOIB_JOINS,
	IPOIB_JOIN_FAILURES,
	IPOIB_PATH_QUERIES,
	IPOIB_PATH_FAILURES,
	IPOIB_TX_STALLS,
	IPOIB_QP_RESUMES,
	IPOIB_QP_RESETS,
	IPOIB_QP_REBUILDS,
	IPOIB_CONN_ATTEMPTS,
	IPOIB_CONN_ESTABLISHED,
	IPOIB_CONN_ACCEPTED,
	IPOIB_CONN_REFUSED,
	IPOIB_CONN_MALFORMED,
	IPOIB_CONN_FAILURES,
	IPOIB_SRQ_REBUILDS,
	IPOIB_JOINS_GRANTED,
	IPOIB_JOIN_REFUSALS,
	IPOIB_JOIN_TIMEOUTS,
	IPOIB_LEAVES,
	IPOIB_PATHS_FOUND,
	IPOIB_PATH_REFUSALS,
	IPOIB_PATH_TIMEOUTS,
	IPOIB_CONN_REJECTED,
	IPOIB_CONN_TIMEOUTS,
	IPOIB_CONN_FALLBACKS,
	IPOIB_CONN_CLOSED,
	IPOIB_QP_ERRORS,
	IPOIB_CQ_ERRORS,
	IPOIB_VERB_FAILURES,
	IPOIB_RX_BACKLOG,
	IPOIB_COUNTERS
};

/* The traffic of one CQ, written under its lock */
struct ipoib_traffic {
	u64_stats_t packets;
	u64_stats_t bytes;
	u64_stats_t multicast;
	struct u64_stats_sync sync;
} ____cacheline_aligned_in_smp;

struct ipoib_stats {
	atomic64_t counters[IPOIB_COUNTERS];
};

static inline void ipoib_traffic_add(struct ipoib_traffic *traffic,
				     unsigned int packets, unsigned int bytes,
				     bool multicast)
{
	u64_stats_update_begin(&traffic->sync);
	u64_stats_add(&traffic->packets, packets);
	u64_stats_add(&traffic->bytes, bytes);
	if (multicast)
		u64_stats_inc(&traffic->multicast);
	u64_stats_update_end(&traffic->sync);
}

void ipoib_traffic_read(const struct ipoib_traffic *traffic, u64 *packets, u64 *bytes,
			u64 *multicast);
void ipoib_stats_read(const struct ipoib_stats *stats, struct rtnl_link_stats64 *out);
const char *ipoib_counter_name(enum ipoib_counter counter);
void ipoib_free_dropped(struct sk_buff *skb, enum ipoib_counter cause);

#endif
