// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/random.h>
#include <linux/sched/mm.h>

#include "lib/policy.h"
#include "lib/task.h"

/* The work requeues itself after this many: under memory pressure all share one rescuer thread. */
#define IPOIB_TASKS_PER_TURN	64

static struct workqueue_struct *ipoib_task_wq;

int ipoib_tasks_register(void)
{
	ipoib_task_wq = alloc_workqueue("ipoib", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	return ipoib_task_wq ? 0 : -ENOMEM;
}

void ipoib_tasks_unregister(void)
{
	destroy_workqueue(ipoib_task_wq);
}

static void ipoib_scheduler_arm(struct ipoib_scheduler *scheduler)
{
	struct timerqueue_node *first = timerqueue_getnext(&scheduler->tasks);

	lockdep_assert_held(&scheduler->lock);
	if (first)
		mod_delayed_work(ipoib_task_wq, &scheduler->work,
				 max_t(s64, first->expires - get_jiffies_64(), 0));
}

/* Takes the first task if it is due and @allowed; otherwise arms the work. */
static struct ipoib_task *ipoib_scheduler_next(struct ipoib_scheduler *scheduler, bool allowed)
{
	struct ipoib_task *task = NULL;
	struct timerqueue_node *first;

	spin_lock_irq(&scheduler->lock);
	first = timerqueue_getnext(&scheduler->tasks);
	if (allowed && first && ipoib_is_due(first->expires)) {
		timerqueue_del(&scheduler->tasks, first);
		task = container_of(first, struct ipoib_task, node);
	} else {
		ipoib_scheduler_arm(scheduler);
	}
	spin_unlock_irq(&scheduler->lock);
	return task;
}

/* Reclaim may be waiting to write through this interface, so the holder allocates as GFP_NOIO. */
void ipoib_scheduler_lock(struct ipoib_scheduler *scheduler)
{
	mutex_lock(&scheduler->mutex);
	scheduler->noio = memalloc_noio_save();
}

void ipoib_scheduler_unlock(struct ipoib_scheduler *scheduler)
{
	memalloc_noio_restore(scheduler->noio);
	mutex_unlock(&scheduler->mutex);
}

static void ipoib_scheduler_work(struct work_struct *work)
{
	struct ipoib_scheduler *scheduler = container_of(work, typeof(*scheduler), work.work);
	struct ipoib_task *task;
	unsigned int done = 0;

	do {
		ipoib_scheduler_lock(scheduler);
		task = ipoib_scheduler_next(scheduler, done++ < IPOIB_TASKS_PER_TURN);
		if (task)
			task->run(task);
		ipoib_scheduler_unlock(scheduler);
	} while (task);
}

void ipoib_scheduler_init(struct ipoib_scheduler *scheduler)
{
	mutex_init(&scheduler->mutex);
	spin_lock_init(&scheduler->lock);
	timerqueue_init_head(&scheduler->tasks);
	INIT_DELAYED_WORK(&scheduler->work, ipoib_scheduler_work);
}

/* From now on, requests to schedule a task are ignored. */
void ipoib_scheduler_close(struct ipoib_scheduler *scheduler)
{
	spin_lock_irq(&scheduler->lock);
	scheduler->closed = true;
	spin_unlock_irq(&scheduler->lock);
}

/* Every task must have been cancelled. Waits for the work, so the mutex must not be held. */
void ipoib_scheduler_cleanup(struct ipoib_scheduler *scheduler)
{
	WARN_ON(timerqueue_getnext(&scheduler->tasks));
	cancel_delayed_work_sync(&scheduler->work);
}

void ipoib_task_init(struct ipoib_task *task, struct ipoib_scheduler *scheduler,
		     void (*run)(struct ipoib_task *task))
{
	timerqueue_init(&task->node);
	task->scheduler = scheduler;
	task->run = run;
}

/**
 * ipoib_task_at() - schedule a task
 * @task: the task
 * @due: when to run it, in 64-bit jiffies
 *
 * A task has one due time, and the earlier one wins. So a task that runs early must schedule
 * itself again for the time that it needs.
 *
 * Context: Any context.
 */
void ipoib_task_at(struct ipoib_task *task, u64 due)
{
	struct ipoib_scheduler *scheduler = task->scheduler;
	unsigned long flags;

	spin_lock_irqsave(&scheduler->lock, flags);
	if (timerqueue_node_queued(&task->node) && task->node.expires > due)
		timerqueue_del(&scheduler->tasks, &task->node);
	if (!timerqueue_node_queued(&task->node) && !scheduler->closed) {
		task->node.expires = due;
		if (timerqueue_add(&scheduler->tasks, &task->node))
			ipoib_scheduler_arm(scheduler);
	}
	spin_unlock_irqrestore(&scheduler->lock, flags);
}

/**
 * ipoib_task_cancel() - unschedule a task
 * @task: the task; the caller has stopped the events that would schedule it again
 *
 * Context: The mutex held, which ensures that the task is not running on another CPU.
 */
void ipoib_task_cancel(struct ipoib_task *task)
{
	struct ipoib_scheduler *scheduler = task->scheduler;
	unsigned long flags;

	lockdep_assert_held(&scheduler->mutex);
	spin_lock_irqsave(&scheduler->lock, flags);
	if (timerqueue_node_queued(&task->node))
		timerqueue_del(&scheduler->tasks, &task->node);
	spin_unlock_irqrestore(&scheduler->lock, flags);
}

/**
 * ipoib_backoff_fail() - record a failure, and set the time of the next attempt
 * @backoff: the operation's state
 * @error: the errno. A different one than last time restarts @backoff->failures at 1.
 * @first_ms: the delay after the first failure, which doubles with each further one
 * @cap_ms: the longest delay
 *
 * Context: Any context. The caller serialises access to @backoff.
 */
void ipoib_backoff_fail(struct ipoib_backoff *backoff, int error,
			unsigned int first_ms, unsigned int cap_ms)
{
	unsigned int ms;

	if (backoff->error != error)
		backoff->failures = 0;
	backoff->error = error;
	ms = ipoib_backoff_ms(first_ms, cap_ms, backoff->failures++, get_random_u32());
	backoff->until = get_jiffies_64() + msecs_to_jiffies(ms);
}

/**
 * ipoib_backoff_fail_sa() - like ipoib_backoff_fail(), for a request to the SA
 * @backoff: the request's state
 * @error: the errno
 * @hurry: start with a shorter delay, unless the request timed out and so has been sent many times
 *	already
 *
 * For a moment after each port event ib_core has no address for the SA, and fails requests
 * with -EAGAIN. Nothing was sent then, so a quick retry costs the fabric nothing.
 *
 * Context: Any context. The caller serialises access to @backoff.
 */
void ipoib_backoff_fail_sa(struct ipoib_backoff *backoff, int error, bool hurry)
{
	unsigned int ms;

	ipoib_backoff_fail(backoff, error, 1, 1000);
	if (error == -EAGAIN)
		return;
	ms = ipoib_sa_backoff_ms(hurry && error != -ETIMEDOUT ? 250 : 2000, 16000,
				 backoff->failures - 1, get_random_u32());
	backoff->until = get_jiffies_64() + msecs_to_jiffies(ms);
}

/* Returns true if it is too early to retry, and then schedules @task for the retry. */
bool ipoib_backoff_defers(const struct ipoib_backoff *backoff,
			  struct ipoib_task *task)
{
	if (ipoib_is_due(backoff->until))
		return false;
	ipoib_task_at(task, backoff->until);
	return true;
}
