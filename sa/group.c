// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "sa/group.h"

#define IPOIB_JOIN_FULL		BIT(FULLMEMBER_JOIN)
#define IPOIB_JOIN_SEND_ONLY	BIT(SENDONLY_FULLMEMBER_JOIN)

/* Other Linux hosts leave a group 60 to 90 s after their last packet to it. */
#define IPOIB_SENDER_IDLE	(88 * HZ)
/* They keep a group that they rejoined after a port event until they have used it again. */
#define IPOIB_REJOINED_IDLE	(3600 * HZ)

/* How long a join may take before the group's last record is used instead */
#define IPOIB_JOIN_WAIT	(3 * HZ / 2)

/* After this many fallbacks to a full join in a row, the SA is taken to lack send-only joins. */
#define IPOIB_MAX_FALLBACKS	3
/* While full joins are refused too, only one retry in this many falls back to one. */
#define IPOIB_FALLBACK_EVERY	4

/* Joins that ib_core cannot send (-EAGAIN) count as failures after this many, or about 3 s. */
#define IPOIB_QUIET_RETRIES	12

#define IPOIB_JOIN_MASK		(IB_SA_MCMEMBER_REC_MGID | IB_SA_MCMEMBER_REC_PORT_GID | \
				 IB_SA_MCMEMBER_REC_PKEY | IB_SA_MCMEMBER_REC_JOIN_STATE)
/* With these too, the SA creates a group that does not exist. */
#define IPOIB_CREATE_MASK	(IB_SA_MCMEMBER_REC_QKEY | IB_SA_MCMEMBER_REC_SL | \
				 IB_SA_MCMEMBER_REC_MTU_SELECTOR | IB_SA_MCMEMBER_REC_MTU | \
				 IB_SA_MCMEMBER_REC_RATE_SELECTOR | IB_SA_MCMEMBER_REC_RATE | \
				 IB_SA_MCMEMBER_REC_TRAFFIC_CLASS | \
				 IB_SA_MCMEMBER_REC_FLOW_LABEL | IB_SA_MCMEMBER_REC_HOP_LIMIT)

/* If the verb for @action failed with @err, counts and logs that, and backs off. */
static void ipoib_group_check_verb(struct ipoib_group *group, const char *action, int err)
{
	if (!err)
		return;
	ipoib_count(group->groups->ctx, IPOIB_VERB_FAILURES);
	group->failed_verb = action;
	/* HCA drivers log every failure, so the retries become rare. */
	ipoib_backoff_fail(&group->backoff, err, 20, 16000);
	ipoib_group_report_fault(group);
}

static int ipoib_group_answered(int status, struct ib_sa_multicast *member)
{
	struct ipoib_group *group = member->context;
	unsigned long flags;

	spin_lock_irqsave(&group->groups->answer_lock, flags);
	group->answer = (struct ipoib_group_answer){ true, status, member->rec };
	spin_unlock_irqrestore(&group->groups->answer_lock, flags);
	ipoib_task_kick(&group->task);
	return 0;
}

static struct ipoib_group_answer ipoib_group_take_answer(struct ipoib_group *group)
{
	struct ipoib_group_answer answer;

	spin_lock_irq(&group->groups->answer_lock);
	answer = group->answer;
	group->answer.fresh = false;
	spin_unlock_irq(&group->groups->answer_lock);
	return answer;
}

/* ib_core sends a leave if the membership is still valid and was the port's last. */
static void ipoib_group_release(struct ipoib_group *group)
{
	if (group->membership == IPOIB_MEMBER_NONE)
		return;
	ib_sa_free_multicast(group->member);
	ipoib_group_take_answer(group);
	group->membership = IPOIB_MEMBER_NONE;
}

static void ipoib_group_clear_ah(struct ipoib_group *group)
{
	ipoib_ah_clear(group->groups->ud, &group->ah);
	group->ah_current = false;
}

/*
 * ib_core keeps one membership for each group and port, and refuses to share it with a join
 * for another GID. Switches forward by port, so any GID of this port will do.
 */
static union ib_gid ipoib_group_member_gid(struct ipoib_group *group)
{
	struct ipoib_ctx *ctx = group->groups->ctx;
	struct ib_sa_mcmember_rec rec;

	if (!ib_sa_get_mcmember_rec(ctx->hca.device, ctx->hca.port, &group->mgid, &rec) &&
	    rec.join_state && ipoib_port_has_gid(&ctx->hca, &rec.port_gid))
		return rec.port_gid;
	return ctx->port.gid;
}

/* Whether a refused join should be retried at once, with another GID or as a full member */
static bool ipoib_group_can_retry_now(struct ipoib_group *group)
{
	union ib_gid gid = ipoib_group_member_gid(group);

	/* Another interface on this port has joined first, with its own GID. */
	if (memcmp(&gid, &group->member_gid, sizeof(gid)))
		return true;
	if (group->groups->sa->error)
		return false;
	ipoib_count(group->groups->ctx, IPOIB_JOIN_REFUSALS);
	if (group->join_state != IPOIB_JOIN_SEND_ONLY)
		return false;
	if (ipoib_group_refused(group) && !group->groups->fallbacks &&
	    group->backoff.failures % IPOIB_FALLBACK_EVERY)
		return false;
	/* ib_core offers no way to ask whether the SA supports send-only joins. */
	ipoib_mcast(group->groups->ctx, "send-only join of %pI6c has failed; trying a full one",
		    &group->mgid);
	group->fall_back = true;
	return true;
}

/* A failed join keeps the address handle and attachment, since switches may still forward. */
static void ipoib_group_join_failed(struct ipoib_group *group, int err)
{
	struct ipoib_groups *groups = group->groups;

	if (err == -EINVAL && ipoib_group_can_retry_now(group))
		return;
	group->failed_verb = NULL;
	ipoib_backoff_fail_sa(&group->backoff, err, !ipoib_group_ah(group));
	if (err == -EAGAIN)
		ipoib_sa_return_trial(groups->sa);
	if (err == -EAGAIN && group->backoff.failures < IPOIB_QUIET_RETRIES)
		return;

	group->fall_back = false;
	ipoib_count(groups->ctx, IPOIB_JOIN_FAILURES);
	if (err == -ETIMEDOUT)
		ipoib_count(groups->ctx, IPOIB_JOIN_TIMEOUTS);
	if (ipoib_sa_failure_is_own(groups->sa, &group->sa_user, &group->fault, err)) {
		ipoib_group_report_fault(group);
		return;
	}
	ipoib_mcast(groups->ctx, "the join of %pI6c has failed (%pe)", &group->mgid, ERR_PTR(err));
	/* While the SA is unavailable its probes pace the joins, and notice its return sooner. */
	if (groups->sa->error)
		group->backoff = (struct ipoib_backoff){ .until = get_jiffies_64() + HZ / 4 };
}

static bool ipoib_parameters_differ(const struct ib_sa_mcmember_rec *a,
				    const struct ib_sa_mcmember_rec *b)
{
	return a->qkey != b->qkey || a->mtu != b->mtu || a->rate != b->rate || a->sl != b->sl ||
	       a->traffic_class != b->traffic_class || a->flow_label != b->flow_label ||
	       a->hop_limit != b->hop_limit;
}

/*
 * Passes the broadcast group's parameters on. If they changed, the other groups join again,
 * because one that saw a new SM first may have rejoined with the old parameters.
 */
static void ipoib_group_propagate(struct ipoib_group *broadcast)
{
	struct ipoib_groups *groups = broadcast->groups;
	bool changed = ipoib_parameters_differ(&groups->inherited, &broadcast->rec);
	struct ipoib_group *group;
	struct ipoib_walk walk;

	groups->inherited = broadcast->rec;
	for (walk = ipoib_walk(&groups->table); (group = ipoib_walk_next(&walk));) {
		if (changed && group != broadcast) {
			ipoib_group_release(group);
			ipoib_backoff_clear(&group->backoff);
		}
		ipoib_task_kick(&group->task);
	}
}

static void ipoib_group_granted(struct ipoib_group *group, const struct ib_sa_mcmember_rec *rec)
{
	struct ipoib_groups *groups = group->groups;

	group->membership = IPOIB_MEMBER_GRANTED;
	ipoib_count(groups->ctx, IPOIB_JOINS_GRANTED);
	ipoib_sa_answered(groups->sa);
	group->rec = *rec;
	group->rec_valid = true;
	group->ah_current = false;
	ipoib_backoff_clear(&group->backoff);
	ipoib_mcast(groups->ctx, "joined %s %pI6c: MLID %#x, Q_Key %#x, MTU %d, SL %u",
		    ipoib_group_kind(group), &group->mgid, be16_to_cpu(rec->mlid),
		    be32_to_cpu(rec->qkey), opa_mtu_enum_to_int(rec->mtu), rec->sl);

	if (group->join_state == IPOIB_JOIN_SEND_ONLY)
		groups->fallbacks = 0;
	else if (group->fall_back && ++groups->fallbacks == IPOIB_MAX_FALLBACKS)
		ipoib_info(groups->ctx, "the SA refuses send-only joins; using full ones instead");
	group->fall_back = false;

	if (ipoib_group_is_broadcast(group))
		ipoib_group_propagate(group);
}

static bool ipoib_group_rec_is_usable(const struct ipoib_group *group,
				      const struct ib_sa_mcmember_rec *rec)
{
	const struct ipoib_hca *hca = &group->groups->ctx->hca;

	return be16_to_cpu(rec->mlid) >= be16_to_cpu(IB_MULTICAST_LID_BASE) &&
	       rec->mlid != IB_LID_PERMISSIVE &&
	       rdma_mtu_enum_to_int(hca->device, hca->port, rec->mtu) > 0 &&
	       !memcmp(&rec->mgid, &group->mgid, sizeof(rec->mgid));
}

static unsigned long ipoib_group_until_idle(const struct ipoib_group *group)
{
	unsigned long last_used = READ_ONCE(group->last_used);

	return ipoib_until_idle(last_used, last_used == group->used_before_event ?
					   IPOIB_REJOINED_IDLE : IPOIB_SENDER_IDLE);
}

static void ipoib_group_process_answer(struct ipoib_group *group)
{
	struct ipoib_group_answer answer = ipoib_group_take_answer(group);

	if (!answer.fresh)
		return;
	if (!answer.status && ipoib_group_rec_is_usable(group, &answer.rec)) {
		ipoib_group_granted(group, &answer.rec);
		return;
	}

	ipoib_group_release(group);
	if (answer.status != -ENETRESET) {
		ipoib_group_join_failed(group, answer.status ?: -EPROTO);
		return;
	}
	ipoib_mcast(group->groups->ctx, "a port event has voided the membership of %pI6c",
		    &group->mgid);
	if (ipoib_group_until_idle(group))
		group->used_before_event = READ_ONCE(group->last_used);
	ipoib_sa_membership_reset(group->groups->sa);
}

static void ipoib_group_join(struct ipoib_group *group)
{
	struct ipoib_groups *groups = group->groups;
	bool full = group->listening || group->fall_back ||
		    groups->fallbacks >= IPOIB_MAX_FALLBACKS;
	ib_sa_comp_mask mask = IPOIB_JOIN_MASK;
	struct ib_sa_mcmember_rec rec = {};

	if (!ipoib_group_is_broadcast(group)) {
		mask |= IPOIB_CREATE_MASK;
		rec = groups->inherited;
		rec.mtu_selector = IB_SA_EQ;
		rec.rate_selector = IB_SA_EQ;
		rec.mlid = 0;
	}
	rec.mgid = group->mgid;
	rec.port_gid = ipoib_group_member_gid(group);
	rec.pkey = cpu_to_be16(groups->ctx->port.pkey);
	rec.join_state = full ? IPOIB_JOIN_FULL : IPOIB_JOIN_SEND_ONLY;
	group->join_state = rec.join_state;
	group->member_gid = rec.port_gid;

	ipoib_mcast(groups->ctx, "joining %s %pI6c", ipoib_group_kind(group), &group->mgid);
	ipoib_count(groups->ctx, IPOIB_JOINS);
	group->member = ib_sa_join_multicast(&ipoib_sa_client, groups->ctx->hca.device,
					     groups->ctx->hca.port, &rec, mask, GFP_KERNEL,
					     ipoib_group_answered, group);
	if (IS_ERR(group->member))
		ipoib_group_join_failed(group, PTR_ERR(group->member));
	else
		group->membership = IPOIB_MEMBER_JOINING;
}

static void ipoib_group_leave(struct ipoib_group *group)
{
	if (group->membership == IPOIB_MEMBER_NONE)
		return;
	ipoib_count(group->groups->ctx, IPOIB_LEAVES);
	ipoib_mcast(group->groups->ctx, "leaving group %pI6c", &group->mgid);
	ipoib_group_release(group);
}

static int ipoib_group_set_ah(struct ipoib_group *group)
{
	struct ipoib_groups *groups = group->groups;
	const struct ipoib_hca *hca = &groups->ctx->hca;
	struct ib_sa_mcmember_rec rec = group->rec;
	struct rdma_ah_attr attr;
	int err;

	/* Send from this interface's GID, even if the join used another. */
	rec.port_gid = groups->ctx->port.gid;
	rec.rate = ipoib_usable_rate(rec.rate);
	err = ib_init_ah_from_mcmember(hca->device, hca->port, &rec, NULL, IB_GID_TYPE_IB, &attr) ?:
	      ipoib_ah_set(groups->ud, &group->ah, &attr);
	group->ah_current = !err;
	group->rec_valid |= !err;
	return err;
}

static int ipoib_group_attach_to(struct ipoib_group *group, u16 mlid)
{
	struct ipoib_ud *ud = group->groups->ud;
	int err = ud->ops->attach(ud, &group->mgid, mlid);

	if (!err)
		group->attached_mlid = mlid;
	return err;
}

static int ipoib_group_attach(struct ipoib_group *group)
{
	return ipoib_group_attach_to(group, be16_to_cpu(group->rec.mlid));
}

static int ipoib_group_detach(struct ipoib_group *group)
{
	struct ipoib_ud *ud = group->groups->ud;
	int err = ipoib_ud_detach(ud, &group->mgid, group->attached_mlid);

	/* With managed steering, mlx4 forgets an attachment whose detach has failed once. */
	if (err == -EINVAL)
		ipoib_warn(ud->ctx, "the HCA will not detach from group %pI6c; abandoning its entry",
			   &group->mgid);
	else if (err)
		return err;
	/* What was only deaf is attached again at once, with the last record if need be. */
	if (group->deaf)
		group->wait_until = get_jiffies_64();
	group->attached_mlid = 0;
	group->deaf = false;
	return 0;
}

/* Takes the group out of its table, unless a packet has just come for it. */
static bool ipoib_group_unlink(struct ipoib_group *group)
{
	struct ipoib_table *table = &group->groups->table;
	bool empty;

	spin_lock_bh(&group->pending.lock);
	empty = !ipoib_pending_len(&group->pending);
	if (empty) {
		group->pending.closed = true;
		spin_lock(&table->lock);
		ipoib_table_remove(table, &group->entry);
		spin_unlock(&table->lock);
	}
	spin_unlock_bh(&group->pending.lock);
	return empty;
}

/* Frees a group that has been left. Returns false, and keeps it, if a packet has just come. */
bool ipoib_group_free(struct ipoib_group *group)
{
	ipoib_assert_locked(group->groups->ctx);
	if (!ipoib_group_unlink(group))
		return false;
	ipoib_sa_user_cleanup(&group->sa_user);
	ipoib_task_cancel(&group->task);
	ipoib_group_clear_ah(group);
	kfree_rcu(group, entry.rcu);
	return true;
}

/*
 * Other groups wait for the broadcast group, whose parameters they inherit. A send-only group
 * that has no address handle also waits until it has a packet to send.
 */
static bool ipoib_group_may_join(const struct ipoib_group *group)
{
	const struct ipoib_group *broadcast = group->groups->broadcast;

	if (group == broadcast)
		return true;
	return broadcast && broadcast->membership == IPOIB_MEMBER_GRANTED &&
	       (group->listening || ipoib_group_ah(group) || ipoib_pending_len(&group->pending));
}

static bool ipoib_group_is_online(const struct ipoib_group *group)
{
	const struct ipoib_groups *groups = group->groups;

	return groups->online && groups->ud->started &&
	       ipoib_port_is_usable(&groups->ctx->hca, &groups->ctx->port);
}

static enum ipoib_group_step ipoib_group_decide(struct ipoib_group *group)
{
	struct ipoib_group_facts facts = {
		.membership = group->membership,
		.full = group->join_state == IPOIB_JOIN_FULL,
		.listening = group->listening,
		.attached = group->attached_mlid,
		.deaf = group->deaf,
		.mlid_moved = group->attached_mlid != be16_to_cpu(group->rec.mlid),
		.ah_current = group->ah_current,
		.online = ipoib_group_is_online(group),
		.may_join = ipoib_group_may_join(group),
		.backing_off = ipoib_backoff_defers(&group->backoff, &group->task),
	};

	if (ipoib_pending_len(&group->pending))
		group->send_idle = false;
	facts.sending = !group->send_idle;
	return ipoib_group_next(&facts);
}

static enum ipoib_sa_need ipoib_group_need(const struct ipoib_group *group)
{
	if (ipoib_pending_len(&group->pending))
		return IPOIB_SA_URGENT;
	return ipoib_group_ah(group) && !group->listening ? IPOIB_SA_RENEWAL : IPOIB_SA_NEEDED;
}

/* Takes steps until there is none to take. Returns false if the group is gone. */
static bool ipoib_group_advance(struct ipoib_group *group)
{
	for (;;) {
		switch (ipoib_group_decide(group)) {
		case IPOIB_GROUP_WAIT:
			return true;
		case IPOIB_GROUP_DETACH:
			ipoib_group_check_verb(group, "detach from", ipoib_group_detach(group));
			break;
		case IPOIB_GROUP_LEAVE:
			ipoib_group_leave(group);
			break;
		case IPOIB_GROUP_FREE:
			if (group->rec_valid) {
				ipoib_group_clear_ah(group);
				return true;
			}
			if (ipoib_group_free(group))
				return false;
			break;
		case IPOIB_GROUP_JOIN:
			if (!ipoib_sa_may_ask(group->groups->sa, &group->sa_user,
					      ipoib_group_need(group)))
				return true;
			ipoib_group_join(group);
			break;
		case IPOIB_GROUP_SET_AH:
			ipoib_group_check_verb(group, "address", ipoib_group_set_ah(group));
			break;
		case IPOIB_GROUP_ATTACH:
			ipoib_group_check_verb(group, "attach to", ipoib_group_attach(group));
			break;
		}
	}
}

/*
 * Falls back on the last member record if a join fails or takes too long. A join is tried
 * first, because the SM may have given the group another MLID meanwhile.
 */
static void ipoib_group_use_last_record(struct ipoib_group *group)
{
	bool needs_attach = group->listening && !group->attached_mlid;
	bool needs_ah = !ipoib_group_ah(group) && ipoib_pending_len(&group->pending);

	if (!(needs_attach || needs_ah) || !group->rec_valid ||
	    group->membership == IPOIB_MEMBER_GRANTED || !ipoib_group_is_online(group)) {
		group->wait_until = 0;
		return;
	}
	group->wait_until = group->wait_until ?: get_jiffies_64() + IPOIB_JOIN_WAIT;
	if (!group->groups->sa->error && !ipoib_group_join_is_failing(group) &&
	    !ipoib_is_due(group->wait_until)) {
		ipoib_task_at(&group->task, group->wait_until);
		return;
	}
	ipoib_mcast(group->groups->ctx,
		    "using the last record of %pI6c until the SA gives a new one", &group->mgid);
	if (ipoib_group_set_ah(group) || (needs_attach && ipoib_group_attach(group)))
		ipoib_task_after(&group->task, HZ);
	else
		group->wait_until = 0;
}

/* An idle send-only group is left, to free its MLID, but only while the SA could grant a rejoin. */
static void ipoib_group_age(struct ipoib_group *group)
{
	unsigned long left = ipoib_group_until_idle(group);
	struct ipoib_groups *groups = group->groups;

	if (group->listening || group->send_idle)
		return;
	if (!left && group->membership == IPOIB_MEMBER_GRANTED && ipoib_group_is_online(group) &&
	    !ipoib_sa_is_alive(groups->sa))
		left = groups->sa->error ? IPOIB_SENDER_IDLE : HZ;
	group->send_idle = !left;
	ipoib_task_after(&group->task, min_t(unsigned long, left, IPOIB_SENDER_IDLE));
}

/* Sends up to @budget pending packets; ipoib_ud_flush() must follow. */
static void ipoib_group_send_pending(struct ipoib_group *group, const struct ipoib_ah *ah,
				     unsigned int budget)
{
	struct ipoib_ud *ud = group->groups->ud;

	while (ah && ipoib_pending_len(&group->pending) && budget--)
		ipoib_ud_send(ud, ipoib_pending_take(ud->ctx, &group->pending), ah,
			      IB_MULTICAST_QPN);
}

static void ipoib_group_send_or_queue(struct ipoib_group *group, struct sk_buff *skb)
{
	const struct ipoib_ah *ah = ipoib_group_ah(group);
	struct ipoib_ud *ud = group->groups->ud;

	lockdep_assert_held(&group->pending.lock);
	ipoib_group_send_pending(group, ah, IPOIB_PENDING_CATCH_UP);
	if (ah && !ipoib_pending_len(&group->pending))
		ipoib_ud_send(ud, skb, ah, IB_MULTICAST_QPN);
	else
		ipoib_pending_add(ud->ctx, &group->pending, skb, &group->task, false);
	ipoib_pending_settle(&group->pending);
}

/* Consumes @skb, unless the group has just been freed: then it returns false. */
bool ipoib_group_send(struct ipoib_group *group, struct sk_buff *skb)
{
	const struct ipoib_ah *ah = ipoib_group_ah(group);
	bool open;

	ipoib_touch(&group->last_used);
	if (likely(ah && ipoib_pending_is_idle(&group->pending))) {
		ipoib_ud_send(group->groups->ud, skb, ah, IB_MULTICAST_QPN);
		return true;
	}
	spin_lock(&group->pending.lock);
	open = !group->pending.closed;
	if (open)
		ipoib_group_send_or_queue(group, skb);
	spin_unlock(&group->pending.lock);
	return open;
}

static void ipoib_group_run_pending(struct ipoib_group *group)
{
	const struct ipoib_ah *ah = ipoib_group_ah(group);
	struct ipoib_ud *ud = group->groups->ud;

	ipoib_ud_lock(ud);
	spin_lock(&group->pending.lock);
	ipoib_pending_expire(ud->ctx, &group->pending, &group->task);
	ipoib_group_send_pending(group, ah, ipoib_ud_budget(ud));
	if (ah && ipoib_pending_len(&group->pending))
		ipoib_task_after(&group->task, 1);
	ipoib_pending_settle(&group->pending);
	spin_unlock(&group->pending.lock);
	ipoib_ud_flush(ud);
	ipoib_ud_unlock(ud);
}

/* Does the work of the group's task at once. May free a group that is no longer wanted. */
void ipoib_group_reconcile(struct ipoib_group *group)
{
	ipoib_assert_locked(group->groups->ctx);
	ipoib_group_process_answer(group);
	if (!ipoib_group_advance(group))
		return;
	ipoib_group_use_last_record(group);
	ipoib_group_run_pending(group);
	ipoib_group_age(group);

	if (group->membership != IPOIB_MEMBER_GRANTED || !group->ah_current ||
	    group->listening != !!group->attached_mlid || group->deaf)
		return;
	if (ipoib_fault_end(&group->fault))
		ipoib_info(group->groups->ctx, "%s %pI6c works now", ipoib_group_kind(group),
			   &group->mgid);
}

static void ipoib_group_run(struct ipoib_task *task)
{
	struct ipoib_group *group = container_of(task, struct ipoib_group, task);

	if (ipoib_group_is_broadcast(group))
		ipoib_task_kick_first(group->groups->owner);
	ipoib_group_reconcile(group);
}

/* Creates a group and adds it to the table. Returns NULL for lack of memory. */
struct ipoib_group *ipoib_group_create(struct ipoib_groups *groups, const union ib_gid *mgid)
{
	struct ipoib_group *group = kzalloc(sizeof(*group), GFP_ATOMIC | __GFP_NOWARN);

	lockdep_assert_held(&groups->table.lock);
	if (!group)
		return NULL;
	group->mgid = *mgid;
	group->groups = groups;
	group->created = jiffies;
	group->last_used = jiffies;
	ipoib_pending_init(&group->pending);
	ipoib_task_init(&group->task, &groups->ctx->scheduler, ipoib_group_run);
	ipoib_sa_user_init(&group->sa_user, &group->task);
	if (ipoib_table_add(&groups->table, &group->entry)) {
		kfree(group);
		return NULL;
	}
	return group;
}

/* Detaches from a QP that is about to be reset or replaced, and remembers the MLID. */
int ipoib_group_park(struct ipoib_group *group)
{
	if (!group->attached_mlid)
		return 0;
	group->parked_mlid = group->attached_mlid;
	group->deaf = true;
	return ipoib_group_detach(group);
}

/* Attaches again, whatever the SA does. If that fails, the group's task reports it and retries. */
void ipoib_group_unpark(struct ipoib_group *group)
{
	u16 mlid = group->parked_mlid;

	group->parked_mlid = 0;
	if (mlid && (!group->listening || group->attached_mlid ||
		     ipoib_group_attach_to(group, mlid)))
		ipoib_task_kick(&group->task);
}

/* Drops pending packets and forgets the MLID, which the SM may reassign while the link is down. */
void ipoib_group_suspend(struct ipoib_group *group, enum ipoib_counter cause)
{
	spin_lock_bh(&group->pending.lock);
	ipoib_pending_purge(group->groups->ctx, &group->pending, cause);
	spin_unlock_bh(&group->pending.lock);
	ipoib_group_clear_ah(group);
	group->rec_valid = false;
}

/* Leaves and frees a group. Returns true if it remains, for a failed detach or a new packet. */
bool ipoib_group_remove(struct ipoib_group *group, enum ipoib_counter cause)
{
	group->listening = false;
	group->parked_mlid = 0;
	group->send_idle = true;
	ipoib_backoff_clear(&group->backoff);
	ipoib_group_suspend(group, cause);
	ipoib_group_leave(group);
	return ipoib_group_advance(group);
}
