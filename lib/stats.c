// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/bits.h>
#include <linux/netdevice.h>

#include "lib/stats.h"

/* The standard totals that a counter is part of */
#define TX_DROPPED	BIT(0)
#define TX_ERRORS	BIT(1)
#define RX_DROPPED	BIT(2)
#define RX_ERRORS	BIT(3)

static const struct {
	const char *name;
	unsigned int totals;
} ipoib_counters[IPOIB_COUNTERS] = {
	[IPOIB_TX_NO_CARRIER]		= { "tx_drop_no_carrier", TX_DROPPED },
	[IPOIB_TX_MALFORMED]		= { "tx_drop_malformed", TX_DROPPED },
	[IPOIB_TX_PROTOCOL]		= { "tx_drop_protocol", TX_DROPPED },
	[IPOIB_TX_TOO_LONG]		= { "tx_drop_too_long", TX_DROPPED | TX_ERRORS },
	[IPOIB_TX_TABLE_FULL]		= { "tx_drop_table_full", TX_DROPPED },
	[IPOIB_TX_NO_MEMORY]		= { "tx_drop_no_memory", TX_DROPPED },
	[IPOIB_TX_PENDING_FULL]		= { "tx_drop_hold_full", TX_DROPPED },
	[IPOIB_TX_UNRESOLVED]		= { "tx_drop_unresolved", TX_DROPPED },
	[IPOIB_TX_FAILED]		= { "tx_failed", TX_ERRORS },
	[IPOIB_RX_MALFORMED]		= { "rx_drop_malformed", RX_DROPPED | RX_ERRORS },
	[IPOIB_RX_NO_MEMORY]		= { "rx_drop_no_memory", RX_DROPPED },
	[IPOIB_RX_FAILED]		= { "rx_failed", RX_ERRORS },
	[IPOIB_RX_OWN]			= { "rx_own_filtered" },
	[IPOIB_RX_REFILL_FAILURES]	= { "rx_refill_failures" },
	[IPOIB_JOINS]			= { "joins" },
	[IPOIB_JOIN_FAILURES]		= { "join_failures" },
	[IPOIB_PATH_QUERIES]		= { "path_queries" },
	[IPOIB_PATH_FAILURES]		= { "path_failures" },
	[IPOIB_TX_STALLS]		= { "tx_stalls" },
	[IPOIB_QP_RESUMES]		= { "qp_resumes" },
	[IPOIB_QP_RESETS]		= { "qp_resets" },
	[IPOIB_QP_REBUILDS]		= { "qp_rebuilds" },
	[IPOIB_CONN_ATTEMPTS]		= { "conn_attempts" },
	[IPOIB_CONN_ESTABLISHED]	= { "conn_established" },
	[IPOIB_CONN_ACCEPTED]		= { "conn_accepted" },
	[IPOIB_CONN_REFUSED]		= { "conn_refused" },
	[IPOIB_CONN_MALFORMED]		= { "conn_malformed" },
	[IPOIB_CONN_FAILURES]		= { "conn_failures" },
	[IPOIB_SRQ_REBUILDS]		= { "srq_rebuilds" },
	[IPOIB_JOINS_GRANTED]		= { "joins_granted" },
	[IPOIB_JOIN_REFUSALS]		= { "join_refusals" },
	[IPOIB_JOIN_TIMEOUTS]		= { "join_timeouts" },
	[IPOIB_LEAVES]			= { "leaves" },
	[IPOIB_PATHS_FOUND]		= { "paths_found" },
	[IPOIB_PATH_REFUSALS]		= { "path_refusals" },
	[IPOIB_PATH_TIMEOUTS]		= { "path_timeouts" },
	[IPOIB_CONN_REJECTED]		= { "conn_rejected" },
	[IPOIB_CONN_TIMEOUTS]		= { "conn_timeouts" },
	[IPOIB_CONN_FALLBACKS]		= { "conn_fallbacks" },
	[IPOIB_CONN_CLOSED]		= { "conn_closed" },
	[IPOIB_QP_ERRORS]		= { "qp_errors" },
	[IPOIB_CQ_ERRORS]		= { "cq_errors" },
	[IPOIB_VERB_FAILURES]		= { "verb_failures" },
	[IPOIB_RX_BACKLOG]		= { "rx_drop_backlog", RX_DROPPED },
};

const char *ipoib_counter_name(enum ipoib_counter counter)
{
	return ipoib_counters[counter].name;
}

/* Frees a dropped packet, with the kernel's reason that is closest to @cause. Any context. */
void ipoib_free_dropped(struct sk_buff *skb, enum ipoib_counter cause)
{
	static const enum skb_drop_reason reasons[IPOIB_COUNTERS] = {
		[IPOIB_TX_NO_CARRIER]	= SKB_DROP_REASON_DEV_READY,
		[IPOIB_TX_MALFORMED]	= SKB_DROP_REASON_DEV_HDR,
		[IPOIB_TX_PROTOCOL]	= SKB_DROP_REASON_UNHANDLED_PROTO,
		[IPOIB_TX_TOO_LONG]	= SKB_DROP_REASON_PKT_TOO_BIG,
		[IPOIB_TX_TABLE_FULL]	= SKB_DROP_REASON_NEIGH_CREATEFAIL,
		[IPOIB_TX_NO_MEMORY]	= SKB_DROP_REASON_NOMEM,
		[IPOIB_TX_PENDING_FULL]	= SKB_DROP_REASON_NEIGH_QUEUEFULL,
		[IPOIB_TX_UNRESOLVED]	= SKB_DROP_REASON_NEIGH_FAILED,
		[IPOIB_TX_FAILED]	= SKB_DROP_REASON_DEV_READY,
		[IPOIB_RX_MALFORMED]	= SKB_DROP_REASON_DEV_HDR,
		[IPOIB_RX_BACKLOG]	= SKB_DROP_REASON_CPU_BACKLOG,
	};

	/* Only netpoll sends with interrupts off, and older kernels take no reason there. */
	if (irqs_disabled())
		dev_kfree_skb_irq(skb);
	else
		kfree_skb_reason(skb, reasons[cause] ?: SKB_DROP_REASON_NOT_SPECIFIED);
}

static u64 ipoib_stats_total(const struct ipoib_stats *stats, unsigned int total)
{
	u64 sum = 0;
	int i;

	for (i = 0; i < IPOIB_COUNTERS; i++)
		if (ipoib_counters[i].totals & total)
			sum += atomic64_read(&stats->counters[i]);
	return sum;
}

/* Adds @traffic to the three totals. Needs no lock. */
void ipoib_traffic_read(const struct ipoib_traffic *traffic, u64 *packets, u64 *bytes,
			u64 *multicast)
{
	u64 more_packets, more_bytes, more_multicast;
	unsigned int start;

	do {
		start = u64_stats_fetch_begin(&traffic->sync);
		more_packets = u64_stats_read(&traffic->packets);
		more_bytes = u64_stats_read(&traffic->bytes);
		more_multicast = u64_stats_read(&traffic->multicast);
	} while (u64_stats_fetch_retry(&traffic->sync, start));
	*packets += more_packets;
	*bytes += more_bytes;
	*multicast += more_multicast;
}

/* Sets the totals of drops and errors, and leaves the rest of @out alone. */
void ipoib_stats_read(const struct ipoib_stats *stats, struct rtnl_link_stats64 *out)
{
	out->tx_dropped = ipoib_stats_total(stats, TX_DROPPED);
	out->tx_errors = ipoib_stats_total(stats, TX_ERRORS);
	out->rx_dropped = ipoib_stats_total(stats, RX_DROPPED);
	out->rx_errors = ipoib_stats_total(stats, RX_ERRORS);
	out->rx_length_errors = atomic64_read(&stats->counters[IPOIB_RX_MALFORMED]);
}
