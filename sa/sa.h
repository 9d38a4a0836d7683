/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Tracks whether the SA answers, and throttles requests while it does not. Requests run in
 * parallel while the SA has answered recently. Otherwise one trial request is sent and the
 * others wait, while probes of one MAD each find out whether the SA is working, busy or
 * absent. The mutex guards everything here.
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
 * struct ipoib_sa_user - a group or a path, as a sender of SA requests
 * @node: in &ipoib_sa.waiting, or empty
 * @task: is kicked when the user may send, or the SA is found to be unavailable
 * @failed_at: when its last request failed, in 64-bit jiffies, or 0
 * @need: how urgent its request was when it last had to wait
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
 * @error: why the probes found the SA unavailable, or 0
 * @fault: limits the logging of @error
 * @open_until: requests may run in parallel until this time
 * @next_trial: when a single trial request may be sent, after @open_until has passed
 * @tried_at: when the last trial request was allowed
 * @settles_at: the end of the wait that follows a port event
 * @waiting: users that ipoib_sa_may_ask() has told to wait
 * @task: sends the probes, and wakes @waiting
 * @checking: probing has been requested, even if no user is waiting
 * @watched: monitoring has asked for @error; set without the mutex
 * @probe_ok_at: when a probe last showed that the SA works
 * @answers_probes: one has since the last port event
 * @probes: the latest probes, any of which may still be answered
 * @sent: the number of probes since the last good answer or port event
 * @quick: how many of the first probes are sent in quick succession
 * @probed_at: when the last probe was sent
 * @next_probe: when the next probe may be sent
 * @silent_at: when the SA counts as absent if no probe has been answered, or 0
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
	bool watched;
	u64 probe_ok_at;
	bool answers_probes;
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
void ipoib_sa_check(struct ipoib_sa *sa, bool urgent);
void ipoib_sa_refresh(struct ipoib_sa *sa);
bool ipoib_sa_is_alive(struct ipoib_sa *sa);
void ipoib_sa_return_trial(struct ipoib_sa *sa);
void ipoib_sa_answered(struct ipoib_sa *sa);
bool ipoib_sa_failure_is_own(struct ipoib_sa *sa, struct ipoib_sa_user *user,
			     const struct ipoib_fault *fault, int err);

#endif
