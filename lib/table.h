/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A hash table that can also be walked, for groups, peers and paths.
 *
 * Lookups run under RCU. A packet can add an entry, under the table's lock. Removal
 * takes the interface's mutex as well, so the holder of the mutex may use any entry,
 * and may sleep while it walks the table.
 */
#ifndef IPOIB_TABLE_H
#define IPOIB_TABLE_H

#include <linux/rculist.h>
#include <linux/rhashtable.h>

#include "lib/task.h"

/* After this long without a packet, a peer releases everything but its path. */
#define IPOIB_IDLE_TIME	(60 * HZ)
#define IPOIB_TRIM_GAP	(HZ / 10)

/* The first member of whatever is in a table */
struct ipoib_entry {
	struct rhash_head hash;
	struct list_head node;
	struct rcu_head rcu;
};

struct ipoib_table {
	struct rhashtable hash;
	spinlock_t lock;	/* guards changes to @hash, @list and @count */
	struct list_head list;
	unsigned int count;
	bool crowded;		/* the last trim found too few entries to evict */
};

/* A walk through a table, during which the current entry may be removed */
struct ipoib_walk {
	struct ipoib_table *table;
	struct ipoib_entry *next;
};

int ipoib_table_init(struct ipoib_table *table, const struct rhashtable_params *params);
void ipoib_table_cleanup(struct ipoib_table *table);
int ipoib_table_add(struct ipoib_table *table, struct ipoib_entry *entry);
void ipoib_table_remove(struct ipoib_table *table, struct ipoib_entry *entry);
struct ipoib_walk ipoib_walk(struct ipoib_table *table);
void *ipoib_walk_next(struct ipoib_walk *walk);
void ipoib_table_trim(struct ipoib_table *table, unsigned int excess, unsigned long least_idle,
		      bool (*evict)(void *entry, unsigned long idle));

/*
 * How many entries to evict. The transmit path cannot wait for an eviction, so an eighth of
 * @limit is kept free.
 */
static inline unsigned int ipoib_table_excess(unsigned int count, unsigned int limit)
{
	return count - min(count, limit - limit / 8);
}

/*
 * Schedules @trim after an insertion. It walks the whole table, so it is delayed unless room is
 * running out and the last trim could make some. Otherwise each packet could cause a trim.
 */
static inline void ipoib_table_grown(const struct ipoib_table *table, struct ipoib_task *trim,
				     unsigned int count, unsigned int limit)
{
	unsigned int excess = ipoib_table_excess(count, limit);
	bool at_once = excess > limit / 16 && !READ_ONCE(table->crowded);

	if (excess)
		ipoib_task_after(trim, at_once ? 0 : IPOIB_TRIM_GAP);
}

/* Writing only once a tick keeps the cache line shared between CPUs that send. */
static inline void ipoib_touch(unsigned long *last_used)
{
	unsigned long now = jiffies;

	if (READ_ONCE(*last_used) != now)
		WRITE_ONCE(*last_used, now);
}

/* Returns the jiffies left until an entry has been unused for @idle, or 0 if it has been. */
static inline unsigned long ipoib_until_idle(unsigned long last_used, unsigned long idle)
{
	return idle - min(jiffies - last_used, idle);
}

#endif
