/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What stands in for silicon: deferred jobs, timers and interrupts. */
#ifndef IBF_ENGINE_H
#define IBF_ENGINE_H

#include <linux/list.h>
#include <linux/spinlock.h>
#include <linux/timerqueue.h>

/*
 * One IRQ-safe lock covers the whole fabric, so a packet goes from send queue
 * to receive queue in one call and needs no allocation. Verbs, the init and exit
 * functions, and functions marked "sleeps" take it. All others need it held.
 */
extern spinlock_t ibf_lock;

/* Work that runs after the verb that asked for it. run() returns how many packets it sent. */
struct ibf_job {
	struct list_head node;
	unsigned int (*run)(struct ibf_job *job);
};

/* expired() runs under the lock, so a timer that has been stopped never fires. */
struct ibf_timer {
	struct timerqueue_node node;
	void (*expired)(struct ibf_timer *timer);
};

/* handle() runs in hard-IRQ context without the lock, once for each cause raised. */
struct ibf_irq {
	struct list_head node;
	unsigned long causes;
	void (*handle)(struct ibf_irq *irq, unsigned int cause);
};

void ibf_job_init(struct ibf_job *job, unsigned int (*run)(struct ibf_job *job));
void ibf_job_kick(struct ibf_job *job);
void ibf_job_cancel(struct ibf_job *job);
void ibf_job_park_running(void);
void ibf_jobs_unpark(void);

void ibf_timer_init(struct ibf_timer *timer, void (*expired)(struct ibf_timer *timer));
void ibf_timer_start(struct ibf_timer *timer, u64 delay_ns);
void ibf_timer_stop(struct ibf_timer *timer);

static inline bool ibf_timer_running(const struct ibf_timer *timer)
{
	return !RB_EMPTY_NODE(&timer->node.node);
}

void ibf_irq_init(struct ibf_irq *irq, void (*handle)(struct ibf_irq *irq, unsigned int cause));
void ibf_irq_raise(struct ibf_irq *irq, unsigned int cause);
void ibf_irq_sync(struct ibf_irq *irq); /* sleeps */

void ibf_engine_init(void);
void ibf_engine_exit(void);

#endif
