/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Whether the SA answers. Requests run in parallel while it has answered a
 * moment ago. Otherwise one goes ahead and the others wait, while probes of one
 * MAD each find out whether it is there, busy or gone. The mutex guards it all.
 */
#ifndef IPOIB_SA_H
#define IPOIB_SA_H

#include "sa/query.h"

#define IPOIB_SA_PROBES	8

enum ipoib_sa_need {
	IPOIB_SA_RENEWAL,	/* an earlier record is in use, and is probably right */
	IPOIB_SA_NEEDED,
	IPOIB_SA_URGENT,	/* packets wait, or the record in use is known to be wrong */
};

/**
 * struct ipoib_sa_user - a group or a path, as one that asks the SA
 * @node: in &ipoib_sa.waiting, or empty
 * @task: is kicked when it may ask, or the SA is found to be out
 * @failed_at: when its last request failed, in 64-bit jiffies, or 0
 * @need: how much it wanted an answer when it was last made to wait
 */
struct ipoib_sa_user {
	struct list_head node;
	struct ipoib_task *task;
	u64 failed_at;
	enum ipoib_sa_need need;
};

/**
 * struct ipoib_sa - what an interface knows of the SA; times are in 64-bit jiffies
 * @ctx: the interface's context
 * @error: why it is out, as the probes found, or 0
 * @fault: that has been logged
 * @open_until: requests may run in parallel until then
 * @next_trial: when one may go ahead although they may not
 * @tried_at: when the last one did
 * @settles_at: the end of the wait that follows a port event
 * @waiting: users that were not let ask
 * @task: probes, and wakes them
 * @checking: somebody wants the probes' verdict
 * @probe_ok_at: when a probe was last answered well
 * @probes: the latest ones, of which any may yet be answered
 * @sent: how many there have been since then
 * @quick: how many of the first follow each other closely
 * @probed_at: when the last one left
 * @next_probe: when another may
 * @silent_at: when those that have had no answer at all mean silence, or 0
 */
struct ipoib_sa {
	struct ipoib_ctx *ctx;
	int error;
	struct ipoib_fault fault;
	u64 open_until;
	u64 next_trial;
	u64 tried_at;
	u64 settles_at;
	struct list_head waiting;
	struct ipoib_task task;
	bool checking;
	u64 probe_ok_at;
	struct ipoib_query *probes[IPOIB_SA_PROBES];
	unsigned int sent;
	unsigned int quick;
	u64 probed_at;
	u64 next_probe;
	u64 silent_at;
};

static inline void ipoib_sa_user_init(struct ipoib_sa_user *user, struct ipoib_task *task)
{
	INIT_LIST_HEAD(&user->node);
	user->task = task;
}

static inline void ipoib_sa_user_cleanup(struct ipoib_sa_user *user)
{
	list_del_init(&user->node);
}

void ipoib_sa_init(struct ipoib_sa *sa, struct ipoib_ctx *ctx);
void ipoib_sa_stop(struct ipoib_sa *sa);
void ipoib_sa_port_event(struct ipoib_sa *sa);
void ipoib_sa_membership_reset(struct ipoib_sa *sa);
bool ipoib_sa_may_ask(struct ipoib_sa *sa, struct ipoib_sa_user *user,
		      enum ipoib_sa_need need);
bool ipoib_sa_is_alive(struct ipoib_sa *sa);
void ipoib_sa_return_trial(struct ipoib_sa *sa);
void ipoib_sa_answered(struct ipoib_sa *sa);
bool ipoib_sa_failure_is_own(struct ipoib_sa *sa, struct ipoib_sa_user *user,
			     const struct ipoib_fault *fault, int err);

#endif
