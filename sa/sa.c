// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/random.h>

#include "lib/policy.h"
#include "sa/explain.h"
#include "sa/sa.h"

/* How long the SA counts as working after an answer, and how long without one makes it absent */
#define IPOIB_SA_FRESH		(2 * HZ)
#define IPOIB_SA_SILENCE	(2 * HZ)
/*
 * The gaps between trial requests, which are sent in case only the probes go unanswered:
 * while packets wait, while none do, and once the probes have found the SA unavailable.
 */
#define IPOIB_SA_URGENT_GAP	(10 * HZ)
#define IPOIB_SA_TRIAL_GAP	(30 * HZ)
#define IPOIB_SA_RARE_GAP	(120 * HZ)
/* Monitoring causes no probe until this long after the last one. */
#define IPOIB_SA_WATCH_GAP	(30 * HZ)
/* Failures further apart than this may have different causes. */
#define IPOIB_SA_FAILURE_GAP	(25 * HZ)

/* All hosts are told to reregister at once, so those with a carrier wait a random part of this. */
#define IPOIB_SA_SPREAD		(HZ / 5)
/*
 * A port becomes active before the rest of the route to the SA does, and ib_core takes 300 ms
 * to resend a lost join. So a few probes in quick succession go before the first join.
 */
#define IPOIB_SA_QUICK_PROBES	5
#define IPOIB_SA_QUICK_GAP_MS	8
#define IPOIB_SA_SETTLING	(HZ / 16)

static void ipoib_sa_wake(struct ipoib_sa *sa)
{
	struct ipoib_sa_user *user, *next;

	list_for_each_entry_safe(user, next, &sa->waiting, node) {
		list_del_init(&user->node);
		ipoib_task_kick(user->task);
	}
}

/* Lets requests run in parallel for a while, and wakes those that wait. */
static void ipoib_sa_open(struct ipoib_sa *sa)
{
	sa->open_until = get_jiffies_64() + IPOIB_SA_FRESH;
	sa->next_trial = 0;
	ipoib_sa_wake(sa);
}

static void ipoib_sa_end_probes(struct ipoib_sa *sa)
{
	int i;

	for (i = 0; i < IPOIB_SA_PROBES; i++) {
		ipoib_query_free(sa->probes[i]);
		sa->probes[i] = NULL;
	}
	sa->sent = 0;
	sa->quick = 0;
	sa->silent_at = 0;
}

/* Starts probing. With @urgent, the back-off from earlier probes is cut to 2 s at most. */
void ipoib_sa_check(struct ipoib_sa *sa, bool urgent)
{
	if (urgent && sa->sent)
		sa->next_probe = min(sa->next_probe, sa->probed_at + 2 * HZ);
	sa->checking = true;
	ipoib_task_kick(&sa->task);
}

static void ipoib_sa_found(struct ipoib_sa *sa)
{
	if (ipoib_fault_end(&sa->fault))
		ipoib_info(sa->ctx, "the SA answers again");
	ipoib_sa_end_probes(sa);
	WRITE_ONCE(sa->error, 0);
	sa->checking = false;
	sa->probe_ok_at = get_jiffies_64();
	sa->answers_probes = true;
	sa->next_probe = sa->probed_at + HZ / 10;
	ipoib_sa_open(sa);
}

static void ipoib_sa_lost(struct ipoib_sa *sa, int error)
{
	sa->silent_at = 0;
	sa->checking = false;
	sa->open_until = 0;
	if (sa->error == error)
		return;
	WRITE_ONCE(sa->error, error);
	if (sa->answers_probes)
		sa->next_trial = get_jiffies_64() + IPOIB_SA_RARE_GAP;
	ipoib_warn_fault(sa->ctx, &sa->fault, "SM at LID %#x: %s; %s", sa->ctx->port.sm_lid,
			 ipoib_explain_sa_error(error),
			 netif_carrier_ok(sa->ctx->dev) ? "known peers and groups stay in use" :
							  "the carrier waits for it");
	ipoib_sa_wake(sa);
}

/* They are for a route that is not ready, and any answer shows that it is. */
static void ipoib_sa_end_quick_probes(struct ipoib_sa *sa)
{
	if (sa->sent > sa->quick)
		return;
	sa->quick = 0;
	sa->next_probe = sa->probed_at + HZ / 2;
}

static void ipoib_sa_collect_probes(struct ipoib_sa *sa)
{
	int i, status;

	for (i = 0; i < IPOIB_SA_PROBES; i++) {
		if (!sa->probes[i] || !ipoib_query_is_done(sa->probes[i]))
			continue;
		status = sa->probes[i]->status;
		ipoib_query_free(sa->probes[i]);
		sa->probes[i] = NULL;
		/* Even a refusal shows that the SA is working. */
		if (!status || status == -EINVAL) {
			ipoib_sa_found(sa);
		} else if (status == -EBUSY || status == -ECONNREFUSED) {
			ipoib_sa_end_quick_probes(sa);
			ipoib_sa_lost(sa, status);
		}
	}
	if (sa->silent_at && ipoib_is_due(sa->silent_at))
		ipoib_sa_lost(sa, -ETIMEDOUT);
}

/*
 * Whether to probe at the higher rate. An SM that starts causes a port event, but no event
 * marks the end of timeouts. Probing for that is slow if only renewals are waiting.
 */
static bool ipoib_sa_is_needed(const struct ipoib_sa *sa)
{
	const struct ipoib_sa_user *user;

	if (sa->error != -ETIMEDOUT)
		return !sa->error;
	list_for_each_entry(user, &sa->waiting, node)
		if (user->need != IPOIB_SA_RENEWAL)
			return true;
	return false;
}

static unsigned int ipoib_sa_probe_gap_ms(const struct ipoib_sa *sa)
{
	if (sa->sent < sa->quick)
		return IPOIB_SA_QUICK_GAP_MS;
	return ipoib_sa_backoff_ms(500, ipoib_sa_is_needed(sa) ? 4000 : 16000, sa->sent - sa->quick,
				   get_random_u32());
}

static void ipoib_sa_probe(struct ipoib_sa *sa)
{
	struct ipoib_query *probe = ipoib_query_probe(sa->ctx, &sa->task);

	sa->probed_at = get_jiffies_64();
	/* A local failure says nothing about the SA, so let requests through unthrottled. */
	if (IS_ERR(probe)) {
		sa->checking = false;
		sa->next_probe = sa->probed_at + HZ / 10;
		ipoib_sa_open(sa);
		return;
	}
	sa->next_probe = sa->probed_at + msecs_to_jiffies(ipoib_sa_probe_gap_ms(sa));
	sa->silent_at = sa->silent_at ?: sa->probed_at + IPOIB_SA_SILENCE;
	swap(probe, sa->probes[sa->sent % IPOIB_SA_PROBES]);
	sa->sent++;
	ipoib_query_free(probe);
}

static void ipoib_sa_run(struct ipoib_task *task)
{
	struct ipoib_sa *sa = container_of(task, typeof(*sa), task);

	ipoib_sa_collect_probes(sa);
	if (READ_ONCE(sa->watched) && netif_running(sa->ctx->dev) &&
	    ipoib_is_due(sa->probed_at + IPOIB_SA_WATCH_GAP))
		sa->checking = true;
	WRITE_ONCE(sa->watched, false);
	if (sa->checking || !list_empty(&sa->waiting)) {
		if (ipoib_is_due(sa->next_probe))
			ipoib_sa_probe(sa);
		ipoib_task_at(task, sa->next_probe);
	}
	if (sa->silent_at)
		ipoib_task_at(task, sa->silent_at);

	if (ipoib_is_due(sa->next_trial))
		ipoib_sa_wake(sa);
	else if (!list_empty(&sa->waiting))
		ipoib_task_at(task, sa->next_trial);
}

/* If this SA has answered probes since the last port event, their verdict can be believed. */
static unsigned long ipoib_sa_urgent_gap(const struct ipoib_sa *sa)
{
	return sa->error && sa->answers_probes ? IPOIB_SA_RARE_GAP : IPOIB_SA_URGENT_GAP;
}

/* Whether @user may send a request now. If not, its task is kicked when that may have changed. */
bool ipoib_sa_may_ask(struct ipoib_sa *sa, struct ipoib_sa_user *user,
		      enum ipoib_sa_need need)
{
	bool urgent = need == IPOIB_SA_URGENT;

	ipoib_assert_locked(sa->ctx);
	if (!ipoib_is_due(sa->open_until))
		return true;
	if (ipoib_is_due(sa->next_trial) ||
	    (urgent && ipoib_is_due(max(sa->settles_at, sa->tried_at + ipoib_sa_urgent_gap(sa))))) {
		sa->tried_at = get_jiffies_64();
		sa->next_trial =
			sa->tried_at + (sa->error ? IPOIB_SA_RARE_GAP : IPOIB_SA_TRIAL_GAP);
		return true;
	}
	/* Probe soon for a new or urgent request: slow probes may have missed the SA's return. */
	ipoib_sa_check(sa, urgent || (need == IPOIB_SA_NEEDED && list_empty(&user->node)));
	user->need = need;
	if (list_empty(&user->node))
		list_add_tail(&user->node, &sa->waiting);
	return false;
}

/**
 * ipoib_sa_is_alive() - check whether the SA has answered recently
 * @sa: the interface's SA state
 *
 * Context: the mutex.
 * Return: true if it has. Otherwise a probe is started, so call again in about a second.
 */
bool ipoib_sa_is_alive(struct ipoib_sa *sa)
{
	ipoib_assert_locked(sa->ctx);
	if (!ipoib_is_due(sa->open_until))
		return true;
	ipoib_sa_check(sa, false);
	return false;
}

/**
 * ipoib_sa_refresh() - bring &ipoib_sa.error up to date soon, for monitoring
 * @sa: the interface's SA state
 *
 * Context: Any context.
 */
void ipoib_sa_refresh(struct ipoib_sa *sa)
{
	WRITE_ONCE(sa->watched, true);
	ipoib_task_kick(&sa->task);
}

/* Allows another trial request, because the last one put little or no load on the SA. */
void ipoib_sa_return_trial(struct ipoib_sa *sa)
{
	sa->next_trial = sa->settles_at;
}

/* A request has succeeded. ib_core may have answered it itself, so only a probe ends a fault. */
void ipoib_sa_answered(struct ipoib_sa *sa)
{
	if (sa->error)
		ipoib_sa_check(sa, true);
	if (ipoib_is_due(sa->settles_at))
		ipoib_sa_open(sa);
}

/*
 * A busy or stopped SM makes requests fail just as a refusal does. Returns whether @err is
 * due to the request itself, which is assumed if it has failed before and the SA has answered
 * a probe since. Once @fault has been logged, its failures cause no more probes.
 */
bool ipoib_sa_failure_is_own(struct ipoib_sa *sa, struct ipoib_sa_user *user,
			     const struct ipoib_fault *fault, int err)
{
	u64 before = user->failed_at;

	if (err != -EINVAL && err != -ETIMEDOUT && err != -EBUSY && err != -ECONNREFUSED)
		return true;
	user->failed_at = get_jiffies_64();
	if (sa->error)
		return false;
	if (ipoib_fault_is_logged(fault) ||
	    (sa->probe_ok_at >= before && !ipoib_is_due(before + IPOIB_SA_FAILURE_GAP))) {
		/* A refusal costs one MAD, and the request has a back-off of its own. */
		if (err == -EINVAL)
			ipoib_sa_return_trial(sa);
		return true;
	}
	ipoib_sa_check(sa, true);
	return false;
}

/**
 * ipoib_sa_port_event() - throttle requests until the SA has been probed again
 * @sa: the interface's SA state
 *
 * After a port event there may be a new SA, which every host is about to query.
 *
 * Context: the mutex.
 */
void ipoib_sa_port_event(struct ipoib_sa *sa)
{
	ipoib_assert_locked(sa->ctx);
	ipoib_sa_end_probes(sa);
	sa->answers_probes = false;
	sa->next_probe = get_jiffies_64();
	if (netif_carrier_ok(sa->ctx->dev))
		sa->next_probe += 1 + get_random_u32() % IPOIB_SA_SPREAD;
	else
		sa->quick = IPOIB_SA_QUICK_PROBES;
	sa->open_until = 0;
	sa->settles_at = sa->next_probe + IPOIB_SA_SETTLING;
	sa->next_trial = sa->settles_at;
	ipoib_task_kick(&sa->task);
}

/* A group can get -ENETRESET before the link's task has seen the port event that caused it. */
void ipoib_sa_membership_reset(struct ipoib_sa *sa)
{
	if (ipoib_is_due(sa->settles_at))
		ipoib_sa_port_event(sa);
}

/**
 * ipoib_sa_stop() - stop probing and forget the SA's state, when the link is lost
 * @sa: the interface's SA state, whose users ask again when the link returns
 *
 * Context: the mutex.
 */
void ipoib_sa_stop(struct ipoib_sa *sa)
{
	ipoib_assert_locked(sa->ctx);
	ipoib_sa_end_probes(sa);
	ipoib_sa_wake(sa);
	ipoib_task_cancel(&sa->task);
	ipoib_fault_end(&sa->fault);
	WRITE_ONCE(sa->error, 0);
	sa->checking = false;
	sa->open_until = 0;
	sa->next_trial = 0;
	sa->next_probe = 0;
}

void ipoib_sa_init(struct ipoib_sa *sa, struct ipoib_ctx *ctx)
{
	sa->ctx = ctx;
	INIT_LIST_HEAD(&sa->waiting);
	ipoib_task_init(&sa->task, &sa->ctx->scheduler, ipoib_sa_run);
}
