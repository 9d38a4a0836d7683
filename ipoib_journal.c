// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The debug levels decide what is printed, so pr_debug() must always be live. */
#define DEBUG

#include <linux/netdevice.h>
#include <linux/ratelimit.h>
#include <linux/sched/clock.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

#include "ipoib_journal.h"
#include "ipoib_params.h"
#include "ipoib_trace.h"

#define IPOIB_JOURNAL_ENTRIES	128U
/* Until it has them all it keeps this many unused, to tell of a lack of memory. */
#define IPOIB_JOURNAL_SPARE	8
#define IPOIB_JOURNAL_TEXT	216
/* In a full journal, a kind of entry that has this many replaces its own. */
#define IPOIB_JOURNAL_SHARE	8

/* @kind is the format, or NULL while unused. @stamp is on the log's clock. */
struct ipoib_journal_entry {
	struct list_head node;
	const char *kind;
	u64 stamp;
	unsigned int repeats;
	char text[IPOIB_JOURNAL_TEXT];
};

static int ipoib_journal_grow(struct ipoib_journal *journal, gfp_t gfp)
{
	while (journal->count < min(journal->used + IPOIB_JOURNAL_SPARE, IPOIB_JOURNAL_ENTRIES)) {
		struct ipoib_journal_entry *entry = kzalloc(sizeof(*entry), gfp | __GFP_NOWARN);

		if (!entry)
			return -ENOMEM;
		list_add(&entry->node, &journal->entries);
		journal->count++;
	}
	return 0;
}

int ipoib_journal_init(struct ipoib_journal *journal, const struct net_device *dev)
{
	int err;

	journal->dev = dev;
	journal->msg_enable = NETIF_MSG_DRV;
	spin_lock_init(&journal->lock);
	ratelimit_default_init(&journal->ratelimit);
	/* What the log misses is in the journal, so there is nothing to confess. */
	ratelimit_set_flags(&journal->ratelimit, RATELIMIT_MSG_ON_RELEASE);
	INIT_LIST_HEAD(&journal->entries);
	err = ipoib_journal_grow(journal, GFP_KERNEL);
	if (err)
		ipoib_journal_cleanup(journal);
	return err;
}

void ipoib_journal_cleanup(struct ipoib_journal *journal)
{
	struct ipoib_journal_entry *entry, *next;

	list_for_each_entry_safe(entry, next, &journal->entries, node)
		kfree(entry);
}

/* The oldest entry, unless that would let a flood of one kind erase the rest */
static struct ipoib_journal_entry *
ipoib_journal_victim(struct ipoib_journal *journal, const char *kind)
{
	struct ipoib_journal_entry *oldest, *entry;
	unsigned int same = 0;

	oldest = list_first_entry(&journal->entries, typeof(*oldest), node);
	if (!oldest->kind)
		return oldest;

	list_for_each_entry_reverse(entry, &journal->entries, node)
		if (entry->kind == kind && ++same >= IPOIB_JOURNAL_SHARE)
			oldest = entry;
	return oldest;
}

static void ipoib_journal_add(struct ipoib_journal *journal, const char *kind,
			      const char *text)
{
	struct ipoib_journal_entry *entry;
	unsigned long flags;

	spin_lock_irqsave(&journal->lock, flags);
	entry = list_last_entry(&journal->entries, typeof(*entry), node);
	if (entry->kind == kind && !strcmp(entry->text, text)) {
		entry->repeats++;
	} else {
		entry = ipoib_journal_victim(journal, kind);
		journal->used += !entry->kind;
		entry->kind = kind;
		entry->stamp = local_clock();
		entry->repeats = 0;
		strscpy(entry->text, text, sizeof(entry->text));
		list_move_tail(&entry->node, &journal->entries);
		ipoib_journal_grow(journal, GFP_ATOMIC);
	}
	spin_unlock_irqrestore(&journal->lock, flags);
}

static void ipoib_journal_print(struct ipoib_journal *journal,
				enum ipoib_level level, const char *text)
{
	const char *name = netdev_name(journal->dev);
	u32 enabled = READ_ONCE(journal->msg_enable);
	int debug = level == IPOIB_LEVEL_MCAST ?
		    READ_ONCE(ipoib_params.mcast_debug_level) :
		    READ_ONCE(ipoib_params.debug_level);
	bool loud = level >= IPOIB_LEVEL_INFO && (enabled & NETIF_MSG_DRV) &&
		    __ratelimit(&journal->ratelimit);

	if (loud && level == IPOIB_LEVEL_WARN)
		pr_warn("%s: %s\n", name, text);
	else if (loud)
		pr_info("%s: %s\n", name, text);
	else if (debug > 0 || (enabled & NETIF_MSG_LINK))
		pr_debug("%s: %s\n", name, text);
}

void ipoib_journal_write(struct ipoib_journal *journal, enum ipoib_level level,
			 const char *fmt, ...)
{
	char text[IPOIB_JOURNAL_TEXT];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);

	trace_ipoib_state(journal->dev, text);
	ipoib_journal_add(journal, fmt, text);
	ipoib_journal_print(journal, level, text);
}

void ipoib_journal_show(struct ipoib_journal *journal, struct seq_file *seq)
{
	struct ipoib_journal_entry *entry;

	spin_lock_irq(&journal->lock);
	list_for_each_entry(entry, &journal->entries, node) {
		struct timespec64 when = ns_to_timespec64(entry->stamp);

		if (!entry->kind)
			continue;
		seq_printf(seq, "[%5lld.%06ld] %s", when.tv_sec,
			   when.tv_nsec / NSEC_PER_USEC, entry->text);
		if (entry->repeats)
			seq_printf(seq, " (%u times)", entry->repeats + 1);
		seq_putc(seq, '\n');
	}
	spin_unlock_irq(&journal->lock);
}
