// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Jobs run in a tasklet, which takes turns with NAPI. A thread would either starve
 * the receivers or be starved by the senders, and lose datagrams that hardware delivers.
 */

#include <linux/hrtimer.h>
#include <linux/interrupt.h>
#include <linux/irq_work.h>
#include <linux/sched.h>

#include "compat.h"
#include "engine.h"

/* Packets in one turn. With one more LSO send on top, they still fit one NAPI poll. */
#define IBF_BUDGET 30

DEFINE_SPINLOCK(ibf_lock);

static LIST_HEAD(jobs);
static LIST_HEAD(parked_jobs);
static bool park_running;
static struct tasklet_struct tasklet;
static bool tasklet_busy;

static struct timerqueue_head timers;
static struct hrtimer alarm;
static ktime_t alarm_time = KTIME_MAX;

static LIST_HEAD(irqs);
static struct irq_work interrupt;
static bool interrupt_busy;
static struct ibf_irq *irq_in_service;

void ibf_job_init(struct ibf_job *job, unsigned int (*run)(struct ibf_job *job))
{
	INIT_LIST_HEAD(&job->node);
	job->run = run;
}

static void schedule_jobs(void)
{
	if (tasklet_busy || list_empty(&jobs))
		return;
	tasklet_busy = true;
	tasklet_schedule(&tasklet);
}

void ibf_job_kick(struct ibf_job *job)
{
	if (list_empty(&job->node))
		list_add_tail(&job->node, &jobs);
	schedule_jobs();
}

void ibf_job_cancel(struct ibf_job *job)
{
	list_del_init(&job->node);
}

/* Back-pressure: the job that is running, if one is, gets no further turn until it is unparked. */
void ibf_job_park_running(void)
{
	park_running = true;
}

void ibf_jobs_unpark(void)
{
	list_splice_tail_init(&parked_jobs, &jobs);
	schedule_jobs();
}

static void run_jobs(struct tasklet_struct *unused)
{
	unsigned int spent = 0;
	unsigned long flags;

	spin_lock_irqsave(&ibf_lock, flags);
	while (spent < IBF_BUDGET && !list_empty(&jobs)) {
		struct ibf_job *job = list_first_entry(&jobs, struct ibf_job, node);

		list_del_init(&job->node);
		park_running = false;
		spent += job->run(job) ?: 1;
		if (park_running)
			list_move_tail(&job->node, &parked_jobs);
	}
	tasklet_busy = false;
	schedule_jobs();
	spin_unlock_irqrestore(&ibf_lock, flags);
}

void ibf_timer_init(struct ibf_timer *timer, void (*expired)(struct ibf_timer *timer))
{
	timerqueue_init(&timer->node);
	timer->expired = expired;
}

/* The alarm is never put off: to let it ring for nothing is cheaper. */
static void set_alarm(void)
{
	struct timerqueue_node *first = timerqueue_getnext(&timers);

	if (!first || first->expires >= alarm_time)
		return;
	alarm_time = first->expires;
	hrtimer_start(&alarm, alarm_time, HRTIMER_MODE_ABS);
}

void ibf_timer_start(struct ibf_timer *timer, u64 delay_ns)
{
	ibf_timer_stop(timer);
	timer->node.expires = ktime_add_ns(ktime_get(), delay_ns);
	timerqueue_add(&timers, &timer->node);
	set_alarm();
}

void ibf_timer_stop(struct ibf_timer *timer)
{
	if (ibf_timer_running(timer))
		timerqueue_del(&timers, &timer->node);
}

static enum hrtimer_restart run_timers(struct hrtimer *unused)
{
	struct timerqueue_node *first;
	ktime_t now = ktime_get();
	unsigned long flags;

	spin_lock_irqsave(&ibf_lock, flags);
	while ((first = timerqueue_getnext(&timers)) && first->expires <= now) {
		struct ibf_timer *timer = container_of(first, struct ibf_timer, node);

		ibf_timer_stop(timer);
		timer->expired(timer);
	}
	alarm_time = KTIME_MAX;
	set_alarm();
	spin_unlock_irqrestore(&ibf_lock, flags);
	return HRTIMER_NORESTART;
}

void ibf_irq_init(struct ibf_irq *irq, void (*handle)(struct ibf_irq *irq, unsigned int cause))
{
	INIT_LIST_HEAD(&irq->node);
	irq->handle = handle;
}

void ibf_irq_raise(struct ibf_irq *irq, unsigned int cause)
{
	irq->causes |= BIT(cause);
	if (list_empty(&irq->node))
		list_add_tail(&irq->node, &irqs);
	/* One CPU at a time serves the list, so a handler never runs beside itself. */
	if (!interrupt_busy) {
		interrupt_busy = true;
		irq_work_queue(&interrupt);
	}
}

static void run_irqs(struct irq_work *unused)
{
	spin_lock(&ibf_lock);
	while (!list_empty(&irqs)) {
		struct ibf_irq *irq = list_first_entry(&irqs, struct ibf_irq, node);
		unsigned long causes = irq->causes;
		unsigned int cause;

		irq->causes = 0;
		list_del_init(&irq->node);
		irq_in_service = irq;
		spin_unlock(&ibf_lock);
		for_each_set_bit(cause, &causes, BITS_PER_LONG)
			irq->handle(irq, cause);
		spin_lock(&ibf_lock);
	}
	irq_in_service = NULL;
	interrupt_busy = false;
	spin_unlock(&ibf_lock);
}

static bool irq_idle(struct ibf_irq *irq)
{
	unsigned long flags;
	bool idle;

	spin_lock_irqsave(&ibf_lock, flags);
	idle = !irq->causes && irq_in_service != irq;
	spin_unlock_irqrestore(&ibf_lock, flags);
	return idle;
}

/* Waits until everything raised so far has been handled. */
void ibf_irq_sync(struct ibf_irq *irq)
{
	while (!irq_idle(irq))
		cond_resched();
}

void ibf_engine_init(void)
{
	tasklet_setup(&tasklet, run_jobs);
	timerqueue_init_head(&timers);
	hrtimer_setup(&alarm, run_timers, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	init_irq_work(&interrupt, run_irqs);
}

void ibf_engine_exit(void)
{
	hrtimer_cancel(&alarm);
	tasklet_kill(&tasklet);
	irq_work_sync(&interrupt);
	/* An interrupt that was queued again while it ran can outlast irq_work_sync(). */
	synchronize_rcu();
}
