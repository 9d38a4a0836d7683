/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A hash table that can also be walked, for groups, peers and paths.
 *
 * Entries are added under the transmit lock, and removed under that and the
 * mutex. So the holder of either may use any entry, and the holder of the
 * mutex may walk the table and sleep on the way.
 */
#ifndef IPOIB_TABLE_H
#define IPOIB_TABLE_H

#include <linux/rculist.h>
#include <linux/rhashtable.h>

/* How often idle entries are looked for */
#define IPOIB_SWEEP_INTERVAL	(15 * HZ)

/* The first member of whatever is in a table */
struct ipoib_entry {
	struct rhash_head hash;
	struct list_head node;
	struct rcu_head rcu;
};

struct ipoib_table {
	struct rhashtable hash;
	struct list_head list;
	unsigned int count;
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

static inline bool ipoib_table_crowded(unsigned int count, unsigned int limit)
{
	return count >= limit - limit / 4;
}

/* A crowded table forgets sooner, so that a scan cannot lock real peers out. */
static inline bool ipoib_entry_idle(unsigned long last_used, bool crowded)
{
	return time_after(jiffies, last_used + (crowded ? 2 * HZ : 60 * HZ));
}

static inline unsigned long ipoib_sweep_delay(bool crowded)
{
	return crowded ? HZ : IPOIB_SWEEP_INTERVAL;
}

#endif
