/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The task scheduler. Each object with control state (the link, a group, a path) has a task.
 * An event handler only records the event and schedules that task; an interface's tasks then
 * run one at a time, under its mutex, in order of due time. Tasks are level-triggered, so an
 * extra run is harmless. A task never waits for the fabric or takes the RTNL.
 */
#ifndef IPOIB_TASK_H
#define IPOIB_TASK_H

#include <linux/jiffies.h>
#include <linux/mutex.h>
#include <linux/timerqueue.h>
#include <linux/workqueue.h>

/**
 * struct ipoib_scheduler - an interface's scheduled tasks
 * @mutex: the interface's mutex, held while a task runs
 * @noio: the mutex holder's saved flags, for memalloc_noio_restore()
 * @lock: guards @tasks and @closed
 * @tasks: keyed by due time, in 64-bit jiffies
 * @closed: the interface has gone, so nothing is scheduled any more
 * @work: runs the tasks that are due
 */
struct ipoib_scheduler {
	struct mutex mutex;	/* nests inside the RTNL */
	unsigned int noio;
	spinlock_t lock;	/* taken in any context */
	struct timerqueue_head tasks;
	bool closed;
	struct delayed_work work;
};

/* @node is guarded by the scheduler's lock, and the rest is fixed. */
struct ipoib_task {
	struct timerqueue_node node;
	struct ipoib_scheduler *scheduler;
	void (*run)(struct ipoib_task *task);
};

/**
 * struct ipoib_backoff - consecutive failures of an operation; all zeroes if there are none
 * @until: no retry before this time, in 64-bit jiffies
 * @failures: how many in a row have had @error
 * @error: the errno of the latest failure
 */
struct ipoib_backoff {
	u64 until;
	unsigned int failures;
	int error;
};

int ipoib_tasks_register(void);
void ipoib_tasks_unregister(void);

void ipoib_scheduler_init(struct ipoib_scheduler *scheduler);
void ipoib_scheduler_lock(struct ipoib_scheduler *scheduler);
void ipoib_scheduler_unlock(struct ipoib_scheduler *scheduler);
void ipoib_scheduler_close(struct ipoib_scheduler *scheduler);
void ipoib_scheduler_cleanup(struct ipoib_scheduler *scheduler);

void ipoib_task_init(struct ipoib_task *task, struct ipoib_scheduler *scheduler,
		     void (*run)(struct ipoib_task *task));
void ipoib_task_at(struct ipoib_task *task, u64 due);
void ipoib_task_cancel(struct ipoib_task *task);

static inline bool ipoib_is_due(u64 when)
{
	return time_after_eq64(get_jiffies_64(), when);
}

static inline void ipoib_task_after(struct ipoib_task *task, unsigned long delay)
{
	ipoib_task_at(task, get_jiffies_64() + delay);
}

static inline void ipoib_task_kick(struct ipoib_task *task)
{
	ipoib_task_after(task, 0);
}

/* Like ipoib_task_kick(), but ahead of the tasks that are already due */
static inline void ipoib_task_kick_first(struct ipoib_task *task)
{
	ipoib_task_at(task, 0);
}

void ipoib_backoff_fail(struct ipoib_backoff *backoff, int error,
			unsigned int first_ms, unsigned int cap_ms);
void ipoib_backoff_fail_sa(struct ipoib_backoff *backoff, int error, bool hurry);
bool ipoib_backoff_defers(const struct ipoib_backoff *backoff,
			  struct ipoib_task *task);

/* Returns the jiffies until a retry is allowed. */
static inline unsigned long ipoib_backoff_left(const struct ipoib_backoff *backoff)
{
	return max_t(s64, backoff->until - get_jiffies_64(), 0);
}

static inline void ipoib_backoff_clear(struct ipoib_backoff *backoff)
{
	*backoff = (struct ipoib_backoff){};
}

#endif
