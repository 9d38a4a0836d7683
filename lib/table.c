// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/sched.h> /* rhashtable_init() needs it, and not every architecture brings it */

#include "lib/table.h"

int ipoib_table_init(struct ipoib_table *table, const struct rhashtable_params *params)
{
	spin_lock_init(&table->lock);
	INIT_LIST_HEAD(&table->list);
	return rhashtable_init(&table->hash, params);
}

void ipoib_table_cleanup(struct ipoib_table *table)
{
	WARN_ON(table->count);
	rhashtable_destroy(&table->hash);
}

/* Returns 0, or rhashtable's error. The caller holds @table->lock. */
int ipoib_table_add(struct ipoib_table *table, struct ipoib_entry *entry)
{
	int err;

	lockdep_assert_held(&table->lock);
	err = rhashtable_insert_fast(&table->hash, &entry->hash, table->hash.p);
	if (err)
		return err;
	list_add_tail_rcu(&entry->node, &table->list);
	WRITE_ONCE(table->count, table->count + 1);
	return 0;
}

/* Readers may still see @entry: free it with kfree_rcu(). */
void ipoib_table_remove(struct ipoib_table *table, struct ipoib_entry *entry)
{
	lockdep_assert_held(&table->lock);
	rhashtable_remove_fast(&table->hash, &entry->hash, table->hash.p);
	list_del_rcu(&entry->node);
	WRITE_ONCE(table->count, table->count - 1);
}

static struct ipoib_entry *ipoib_table_after(struct ipoib_table *table, struct list_head *node)
{
	return list_next_or_null_rcu(&table->list, node, struct ipoib_entry, node);
}

/* Starts a walk. The caller holds the mutex until the walk ends. */
struct ipoib_walk ipoib_walk(struct ipoib_table *table)
{
	return (struct ipoib_walk){ table, ipoib_table_after(table, &table->list) };
}

/* Returns the next entry, or NULL at the end. Entries added during the walk may be missed. */
void *ipoib_walk_next(struct ipoib_walk *walk)
{
	struct ipoib_entry *entry = walk->next;

	if (entry)
		walk->next = ipoib_table_after(walk->table, &entry->node);
	return entry;
}

/**
 * ipoib_table_trim() - evict entries, roughly the least recently used first
 * @table: the table
 * @excess: the most entries to evict
 * @least_idle: the shortest idle time to try, in jiffies
 * @evict: evicts an entry if it has been idle for the given time, and returns whether it did. Each
 *	pass over the table gives it a shorter time.
 *
 * Context: The mutex held. May sleep.
 */
void ipoib_table_trim(struct ipoib_table *table, unsigned int excess, unsigned long least_idle,
		      bool (*evict)(void *entry, unsigned long idle))
{
	unsigned long idle = 24 * 3600 * HZ;
	struct ipoib_walk walk;
	void *entry;

	while (excess && idle > least_idle) {
		idle = max(idle / 4, least_idle);
		for (walk = ipoib_walk(table); excess && (entry = ipoib_walk_next(&walk));)
			excess -= evict(entry, idle);
		cond_resched();
	}
	WRITE_ONCE(table->crowded, excess > 0);
}
