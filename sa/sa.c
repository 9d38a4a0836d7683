// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/random.h>

#include "lib/policy.h"
#include "sa/explain.h"
#include "sa/sa.h"

/* How long an answer shows that the SA is there, and how long none shows that it is not */
#define IPOIB_SA_FRESH		(2 * HZ)
#define IPOIB_SA_SILENCE	(2 * HZ)
/*
 * A request goes ahead this often, in case it is only the probes that get no
 * answer: if packets wait, if none do, and once the probes have found the SA out.
 */
#define IPOIB_SA_URGENT_GAP	(10 * HZ)
#define IPOIB_SA_TRIAL_GAP	(30 * HZ)
#define IPOIB_SA_RARE_GAP	(120 * HZ)
/* Failures further apart than this may have different causes. */
#define IPOIB_SA_FAILURE_GAP	(25 * HZ)

/* A whole subnet is told to register at once. Hosts that carry traffic can take turns. */
#define IPOIB_SA_SPREAD		(HZ / 5)
/*
 * A port turns active before the rest of the way to the SA has, and the core
 * takes 300 ms to repeat a join that is lost. So quick probes go first.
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

/* With @urgent, an earlier run of probes that got no good answer delays it 2 s at most. */
static void ipoib_sa_check(struct ipoib_sa *sa, bool urgent)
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
	sa->error = 0;
	sa->checking = false;
	sa->probe_ok_at = get_jiffies_64();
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
	sa->error = error;
	ipoib_warn_fault(sa->ctx, &sa->fault, "SM at LID %#x: %s; %s", sa->ctx->port.sm_lid,
			   ipoib_explain_sa_error(error),
			   netif_carrier_ok(sa->ctx->dev) ? "known peers and groups stay in use" :
							    "the carrier waits for it");
	ipoib_sa_wake(sa);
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
		/* Even a refusal comes from an SA that is at work. */
		if (!status || status == -EINVAL)
			ipoib_sa_found(sa);
		else if (status == -EBUSY || status == -ECONNREFUSED)
			ipoib_sa_lost(sa, status);
	}
	if (sa->silent_at && ipoib_is_due(sa->silent_at))
		ipoib_sa_lost(sa, -ETIMEDOUT);
}

/*
 * Whether to keep probing often. An SM that starts tells every port so, but
 * nothing tells that silence has ended. Renewals can wait for that news.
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
	/* This host's own trouble says nothing against the SA, so requests go as they are. */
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

/* If the answer is no, @user is kicked when that may have changed. */
bool ipoib_sa_may_ask(struct ipoib_sa *sa, struct ipoib_sa_user *user,
		      enum ipoib_sa_need need)
{
	bool urgent = need == IPOIB_SA_URGENT;

	ipoib_assert_locked(sa->ctx);
	if (!ipoib_is_due(sa->open_until))
		return true;
	if (ipoib_is_due(sa->next_trial) ||
	    (urgent && ipoib_is_due(max(sa->settles_at, sa->tried_at + IPOIB_SA_URGENT_GAP)))) {
		sa->tried_at = get_jiffies_64();
		sa->next_trial =
			sa->tried_at + (sa->error ? IPOIB_SA_RARE_GAP : IPOIB_SA_TRIAL_GAP);
		return true;
	}
	/* The SA may be back, unnoticed by the slow probes that renewals get. */
	ipoib_sa_check(sa, urgent || (need == IPOIB_SA_NEEDED && list_empty(&user->node)));
	user->need = need;
	if (list_empty(&user->node))
		list_add_tail(&user->node, &sa->waiting);
	return false;
}

/* Whether it has answered a moment ago. If not, it is probed, so ask again in a second. */
bool ipoib_sa_is_alive(struct ipoib_sa *sa)
{
	if (!ipoib_is_due(sa->open_until))
		return true;
	ipoib_sa_check(sa, false);
	return false;
}

/* Lets another request go ahead, because the last one has cost the SA nothing much. */
void ipoib_sa_return_trial(struct ipoib_sa *sa)
{
	sa->next_trial = sa->settles_at;
}

/* A request has succeeded. The core may have answered it, so only a probe ends a fault. */
void ipoib_sa_answered(struct ipoib_sa *sa)
{
	if (sa->error)
		ipoib_sa_check(sa, true);
	if (ipoib_is_due(sa->settles_at))
		ipoib_sa_open(sa);
}

/*
 * A busy or stopped SM makes requests fail just as a refusal does. This returns
 * whether the request itself is to blame for @err: it has failed before, and the
 * SA has answered a probe since. Once @fault is logged, no more probes are spent on it.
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

/* After a port event there may be another SA, which every host is about to ask. */
void ipoib_sa_port_event(struct ipoib_sa *sa)
{
	ipoib_sa_end_probes(sa);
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

/* A group can hear that its membership is void before the link hears of the event. */
void ipoib_sa_membership_reset(struct ipoib_sa *sa)
{
	if (ipoib_is_due(sa->settles_at))
		ipoib_sa_port_event(sa);
}

/* The link is lost. Users ask again when it returns. */
void ipoib_sa_stop(struct ipoib_sa *sa)
{
	ipoib_sa_end_probes(sa);
	ipoib_sa_wake(sa);
	ipoib_task_cancel(&sa->task);
	ipoib_fault_end(&sa->fault);
	sa->error = 0;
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
