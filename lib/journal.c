// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The debug levels decide what is printed, so pr_debug() must always be live. */
#define DEBUG

#include <linux/netdevice.h>
#include <linux/ratelimit.h>
#include <linux/sched/clock.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

#include "lib/compat.h"
#include "lib/journal.h"
#include "lib/params.h"
#include "lib/trace.h"

#define IPOIB_JOURNAL_ENTRIES	128U
/* The journal grows on demand, but keeps spare entries so that it can report a lack of memory. */
#define IPOIB_JOURNAL_SPARE	8
#define IPOIB_JOURNAL_TEXT	216
/*
 * In a full journal, a format with this many entries overwrites its own oldest. It is also the
 * most of one format that wait to be printed, so a flood barely delays other messages.
 */
#define IPOIB_JOURNAL_SHARE	8

/*
 * @kind is the format string, or NULL while the entry is unused. @stamp is on printk's clock.
 * @unprinted is the level at which it has yet to be printed, or else IPOIB_LEVEL_NOTE.
 */
struct ipoib_journal_entry {
	struct list_head node;
	const char *kind;
	u64 stamp;
	unsigned int repeats;
	enum ipoib_level unprinted;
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

static void ipoib_journal_print(struct ipoib_journal *journal, enum ipoib_level level,
				const char *text)
{
	if (level == IPOIB_LEVEL_WARN)
		pr_warn("%s: %s\n", netdev_name(journal->dev), text);
	else
		pr_info("%s: %s\n", netdev_name(journal->dev), text);
}

/* Copies out the oldest unprinted entry, if the rate limit allows. Returns its level, or 0. */
static enum ipoib_level ipoib_journal_take(struct ipoib_journal *journal, char *text)
{
	enum ipoib_level level = IPOIB_LEVEL_NOTE;
	struct ipoib_journal_entry *entry;

	spin_lock_irq(&journal->lock);
	list_for_each_entry(entry, &journal->entries, node) {
		if (!entry->unprinted)
			continue;
		if (__ratelimit(&journal->ratelimit)) {
			swap(level, entry->unprinted);
			strscpy(text, entry->text, IPOIB_JOURNAL_TEXT);
			journal->unprinted--;
		} else {
			queue_delayed_work(system_dfl_wq, &journal->printer, HZ);
		}
		break;
	}
	spin_unlock_irq(&journal->lock);
	return level;
}

static void ipoib_journal_print_work(struct work_struct *work)
{
	struct ipoib_journal *journal = container_of(work, typeof(*journal), printer.work);
	char text[IPOIB_JOURNAL_TEXT];
	enum ipoib_level level;

	while ((level = ipoib_journal_take(journal, text)))
		ipoib_journal_print(journal, level, text);
}

int ipoib_journal_init(struct ipoib_journal *journal, const struct net_device *dev)
{
	int err;

	journal->dev = dev;
	journal->msg_enable = NETIF_MSG_DRV;
	spin_lock_init(&journal->lock);
	ratelimit_default_init(&journal->ratelimit);
	/* Omit "callbacks suppressed": the journal has the suppressed messages. */
	ratelimit_set_flags(&journal->ratelimit, RATELIMIT_MSG_ON_RELEASE);
	INIT_LIST_HEAD(&journal->entries);
	INIT_DELAYED_WORK(&journal->printer, ipoib_journal_print_work);
	err = ipoib_journal_grow(journal, GFP_KERNEL);
	if (err)
		ipoib_journal_cleanup(journal);
	return err;
}

/*
 * Stops printing to the kernel log and queueing work. What the rate limit has held back is printed
 * now, because nobody can read the journal any more. Writing is still allowed. May sleep.
 */
void ipoib_journal_mute(struct ipoib_journal *journal)
{
	spin_lock_irq(&journal->lock);
	WRITE_ONCE(journal->msg_enable, 0);
	journal->ratelimit.interval = 0;
	spin_unlock_irq(&journal->lock);
	/* The caller may run on a workqueue for memory reclaim, which must not flush ours. */
	cancel_delayed_work_sync(&journal->printer);
	ipoib_journal_print_work(&journal->printer.work);
}

void ipoib_journal_cleanup(struct ipoib_journal *journal)
{
	struct ipoib_journal_entry *entry, *next;

	ipoib_journal_mute(journal);
	list_for_each_entry_safe(entry, next, &journal->entries, node)
		kfree(entry);
}

/*
 * Picks the entry to overwrite: the oldest, unless that would let a flood of one format erase
 * the rest. Unprinted entries are skipped; they are never more than half of all.
 */
static struct ipoib_journal_entry *
ipoib_journal_victim(struct ipoib_journal *journal, const char *kind)
{
	struct ipoib_journal_entry *oldest, *own = NULL, *entry;
	unsigned int same = 0;

	oldest = list_first_entry(&journal->entries, typeof(*oldest), node);
	if (!oldest->kind)
		return oldest;

	list_for_each_entry_reverse(entry, &journal->entries, node) {
		same += entry->kind == kind;
		if (entry->unprinted)
			continue;
		oldest = entry;
		if (entry->kind == kind && same >= IPOIB_JOURNAL_SHARE)
			own = entry;
	}
	return own ?: oldest;
}

static struct ipoib_journal_entry *ipoib_journal_add(struct ipoib_journal *journal,
						     const char *kind, const char *text)
{
	struct ipoib_journal_entry *entry;

	entry = list_last_entry(&journal->entries, typeof(*entry), node);
	if (entry->kind == kind && !strcmp(entry->text, text)) {
		entry->repeats++;
		return entry;
	}
	entry = ipoib_journal_victim(journal, kind);
	journal->used += !entry->kind;
	entry->kind = kind;
	entry->stamp = local_clock();
	entry->repeats = 0;
	strscpy(entry->text, text, sizeof(entry->text));
	list_move_tail(&entry->node, &journal->entries);
	ipoib_journal_grow(journal, GFP_ATOMIC);
	return entry;
}

/* Queues @entry to be printed later. Returns false if too many are queued already. */
static bool ipoib_journal_defer(struct ipoib_journal *journal, struct ipoib_journal_entry *entry,
				enum ipoib_level level)
{
	const struct ipoib_journal_entry *other;
	unsigned int same = 0;

	if (entry->unprinted)
		return true;
	list_for_each_entry(other, &journal->entries, node)
		same += other->unprinted && other->kind == entry->kind;
	if (same >= IPOIB_JOURNAL_SHARE || journal->unprinted >= journal->count / 2)
		return false;
	entry->unprinted = level;
	journal->unprinted++;
	queue_delayed_work(system_dfl_wq, &journal->printer, HZ);
	return true;
}

static bool ipoib_journal_debugs(const struct ipoib_journal *journal, enum ipoib_level level)
{
	int debug = level == IPOIB_LEVEL_MCAST ? READ_ONCE(ipoib_params.mcast_debug_level) :
						 READ_ONCE(ipoib_params.debug_level);

	return debug > 0 || (READ_ONCE(journal->msg_enable) & NETIF_MSG_LINK);
}

/* Returns false if the message was meant for the kernel log but will never be printed. */
static __printf(3, 0) bool ipoib_journal_vwrite(struct ipoib_journal *journal,
						enum ipoib_level level, const char *fmt,
						va_list args)
{
	struct ipoib_journal_entry *entry;
	char text[IPOIB_JOURNAL_TEXT];
	unsigned long flags;
	bool loud, now, later;

	vsnprintf(text, sizeof(text), fmt, args);
	trace_ipoib_state(journal->dev, text);

	spin_lock_irqsave(&journal->lock, flags);
	entry = ipoib_journal_add(journal, fmt, text);
	loud = level >= IPOIB_LEVEL_INFO && (READ_ONCE(journal->msg_enable) & NETIF_MSG_DRV);
	now = loud && !journal->unprinted && __ratelimit(&journal->ratelimit);
	later = loud && !now && ipoib_journal_defer(journal, entry, level);
	spin_unlock_irqrestore(&journal->lock, flags);

	if (now)
		ipoib_journal_print(journal, level, text);
	else if (ipoib_journal_debugs(journal, level))
		pr_debug("%s: %s\n", netdev_name(journal->dev), text);
	return !loud || now || later;
}

void ipoib_journal_write(struct ipoib_journal *journal, enum ipoib_level level,
			 const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	ipoib_journal_vwrite(journal, level, fmt, args);
	va_end(args);
}

/* If the warning cannot be printed or queued, the fault's next report is a warning again. */
void ipoib_journal_fault(struct ipoib_journal *journal, struct ipoib_fault *fault,
			 enum ipoib_level quiet, const char *fmt, ...)
{
	enum ipoib_level level = atomic_xchg(&fault->logged, true) ? quiet : IPOIB_LEVEL_WARN;
	va_list args;

	va_start(args, fmt);
	if (!ipoib_journal_vwrite(journal, level, fmt, args))
		atomic_set(&fault->logged, false);
	va_end(args);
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
