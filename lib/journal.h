/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The journal records an interface's recent events, whatever the debug levels, and passes the
 * important ones to the kernel log. It can be written in any context. A message that the log's
 * rate limit suppresses stays in the journal and is printed later.
 */
#ifndef IPOIB_JOURNAL_H
#define IPOIB_JOURNAL_H

#include <linux/atomic.h>
#include <linux/list.h>
#include <linux/ratelimit_types.h>
#include <linux/spinlock.h>
#include <linux/workqueue.h>

struct net_device;
struct seq_file;

/* Where an entry goes besides the journal */
enum ipoib_level {
	IPOIB_LEVEL_NOTE,	/* the log, if debug_level is set */
	IPOIB_LEVEL_MCAST,	/* the log, if mcast_debug_level is set */
	IPOIB_LEVEL_INFO,	/* the log, rate-limited: a fault has cleared */
	IPOIB_LEVEL_WARN,	/* the log, rate-limited */
};

/**
 * struct ipoib_journal - a limited number of lines of text
 * @dev: names the interface in the log
 * @lock: guards @entries, what is on it, and the three counts
 * @entries: oldest first, unused ones before all others
 * @count: the length of @entries
 * @used: how many of them have been written
 * @unprinted: how many of them have yet to be printed to the kernel log
 * @msg_enable: ethtool's message level: NETIF_MSG_DRV logs faults, and
 *	NETIF_MSG_LINK everything, whatever the debug levels
 * @ratelimit: limits messages to the kernel log
 * @printer: prints the entries that @ratelimit has delayed
 */
struct ipoib_journal {
	const struct net_device *dev;
	spinlock_t lock;	/* innermost of the driver's locks */
	struct list_head entries;
	unsigned int count;
	unsigned int used;
	unsigned int unprinted;
	u32 msg_enable;
	struct ratelimit_state ratelimit;
	struct delayed_work printer;
};

int ipoib_journal_init(struct ipoib_journal *journal, const struct net_device *dev);
void ipoib_journal_mute(struct ipoib_journal *journal);
void ipoib_journal_cleanup(struct ipoib_journal *journal);
__printf(3, 4)
void ipoib_journal_write(struct ipoib_journal *journal, enum ipoib_level level,
			 const char *fmt, ...);
void ipoib_journal_show(struct ipoib_journal *journal, struct seq_file *seq);

#define ipoib_log(ctx, level, ...) \
	ipoib_journal_write(&(ctx)->journal, level, __VA_ARGS__)
#define ipoib_note(ctx, ...)	ipoib_log(ctx, IPOIB_LEVEL_NOTE, __VA_ARGS__)
#define ipoib_mcast(ctx, ...)	ipoib_log(ctx, IPOIB_LEVEL_MCAST, __VA_ARGS__)
#define ipoib_info(ctx, ...)	ipoib_log(ctx, IPOIB_LEVEL_INFO, __VA_ARGS__)
#define ipoib_warn(ctx, ...)	ipoib_log(ctx, IPOIB_LEVEL_WARN, __VA_ARGS__)

/* A lasting fault. Only its start and end go to the kernel log; the journal gets every report. */
struct ipoib_fault {
	atomic_t logged;
};

/* Reports @fault: as a warning the first time, and at level @quiet until the fault ends */
__printf(4, 5)
void ipoib_journal_fault(struct ipoib_journal *journal, struct ipoib_fault *fault,
			 enum ipoib_level quiet, const char *fmt, ...);

static inline bool ipoib_fault_is_logged(const struct ipoib_fault *fault)
{
	return atomic_read(&fault->logged);
}

/* Returns whether there was a fault, whose end the caller should then log. */
static inline bool ipoib_fault_end(struct ipoib_fault *fault)
{
	return ipoib_fault_is_logged(fault) && atomic_xchg(&fault->logged, false);
}

#define ipoib_warn_fault(ctx, fault, ...) \
	ipoib_journal_fault(&(ctx)->journal, fault, IPOIB_LEVEL_NOTE, __VA_ARGS__)

#endif
