// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/random.h>
#include <linux/sched/mm.h>

#include "lib/policy.h"
#include "lib/task.h"

/* Under memory pressure all interfaces share one rescuer thread, in turns. */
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

static void ipoib_agenda_arm(struct ipoib_agenda *agenda)
{
	struct timerqueue_node *first = timerqueue_getnext(&agenda->tasks);

	lockdep_assert_held(&agenda->lock);
	if (first)
		mod_delayed_work(ipoib_task_wq, &agenda->work,
				 max_t(s64, first->expires - get_jiffies_64(), 0));
}

/* Takes the first task if it is due and @allowed; otherwise arms the work. */
static struct ipoib_task *ipoib_agenda_next(struct ipoib_agenda *agenda,
					    bool allowed)
{
	struct ipoib_task *task = NULL;
	struct timerqueue_node *first;

	spin_lock_irq(&agenda->lock);
	first = timerqueue_getnext(&agenda->tasks);
	if (allowed && first && ipoib_is_due(first->expires)) {
		timerqueue_del(&agenda->tasks, first);
		task = container_of(first, struct ipoib_task, node);
	} else {
		ipoib_agenda_arm(agenda);
	}
	spin_unlock_irq(&agenda->lock);
	return task;
}

/* Reclaim may be waiting to write through this very interface, so the holder starts no I/O. */
void ipoib_agenda_lock(struct ipoib_agenda *agenda)
{
	mutex_lock(&agenda->mutex);
	agenda->noio = memalloc_noio_save();
}

void ipoib_agenda_unlock(struct ipoib_agenda *agenda)
{
	memalloc_noio_restore(agenda->noio);
	mutex_unlock(&agenda->mutex);
}

static void ipoib_agenda_work(struct work_struct *work)
{
	struct ipoib_agenda *agenda = container_of(work, typeof(*agenda), work.work);
	struct ipoib_task *task;
	unsigned int done = 0;

	do {
		ipoib_agenda_lock(agenda);
		task = ipoib_agenda_next(agenda, done++ < IPOIB_TASKS_PER_TURN);
		if (task)
			task->run(task);
		ipoib_agenda_unlock(agenda);
	} while (task);
}

void ipoib_agenda_init(struct ipoib_agenda *agenda)
{
	mutex_init(&agenda->mutex);
	spin_lock_init(&agenda->lock);
	timerqueue_init_head(&agenda->tasks);
	INIT_DELAYED_WORK(&agenda->work, ipoib_agenda_work);
}

void ipoib_agenda_close(struct ipoib_agenda *agenda)
{
	spin_lock_irq(&agenda->lock);
	agenda->closed = true;
	spin_unlock_irq(&agenda->lock);
}

/* Every task must have been cancelled by its owner. */
void ipoib_agenda_cleanup(struct ipoib_agenda *agenda)
{
	WARN_ON(timerqueue_getnext(&agenda->tasks));
	cancel_delayed_work_sync(&agenda->work);
}

void ipoib_task_init(struct ipoib_task *task, struct ipoib_agenda *agenda,
		     void (*run)(struct ipoib_task *task))
{
	timerqueue_init(&task->node);
	task->agenda = agenda;
	task->run = run;
}

/*
 * Runs @task at @due, unless it is to run sooner: a task that is woken early
 * asks again for the time that it needs. Safe in any context.
 */
void ipoib_task_at(struct ipoib_task *task, u64 due)
{
	struct ipoib_agenda *agenda = task->agenda;
	unsigned long flags;

	spin_lock_irqsave(&agenda->lock, flags);
	if (timerqueue_node_queued(&task->node) && task->node.expires > due)
		timerqueue_del(&agenda->tasks, &task->node);
	if (!timerqueue_node_queued(&task->node) && !agenda->closed) {
		task->node.expires = due;
		if (timerqueue_add(&agenda->tasks, &task->node))
			ipoib_agenda_arm(agenda);
	}
	spin_unlock_irqrestore(&agenda->lock, flags);
}

/* The mutex shows that it is not running; the caller silences its events first. */
void ipoib_task_cancel(struct ipoib_task *task)
{
	struct ipoib_agenda *agenda = task->agenda;
	unsigned long flags;

	lockdep_assert_held(&agenda->mutex);
	spin_lock_irqsave(&agenda->lock, flags);
	if (timerqueue_node_queued(&task->node))
		timerqueue_del(&agenda->tasks, &task->node);
	spin_unlock_irqrestore(&agenda->lock, flags);
}

/* A different error starts a new run, so @failures is 1 for each piece of news. */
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

/*
 * For a moment after each port event the core does not know where the SA is.
 * Nothing was sent then, so asking again soon costs the fabric nothing. A
 * request that timed out was sent many times, so it cannot be hurried.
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

/* If it is too early to retry, says so and schedules @task for when it is not. */
bool ipoib_backoff_defers(const struct ipoib_backoff *backoff,
			  struct ipoib_task *task)
{
	if (ipoib_is_due(backoff->until))
		return false;
	ipoib_task_at(task, backoff->until);
	return true;
}
