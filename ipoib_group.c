// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "ipoib.h"

#define IPOIB_JOIN_FULL		BIT(FULLMEMBER_JOIN)
#define IPOIB_JOIN_SEND_ONLY	BIT(SENDONLY_FULLMEMBER_JOIN)

/* How long a group stays in use while the SA ignores its rejoin */
#define IPOIB_REJOIN_GRACE	(60 * HZ)

/* How often the core may be unable to send a join before that is news: about 3 s */
#define IPOIB_QUIET_RETRIES	12

#define IPOIB_JOIN_MASK		(IB_SA_MCMEMBER_REC_MGID | IB_SA_MCMEMBER_REC_PORT_GID | \
				 IB_SA_MCMEMBER_REC_PKEY | IB_SA_MCMEMBER_REC_JOIN_STATE)
/* With these too, the SA creates a group that does not exist. */
#define IPOIB_CREATE_MASK	(IB_SA_MCMEMBER_REC_QKEY | IB_SA_MCMEMBER_REC_SL | \
				 IB_SA_MCMEMBER_REC_MTU_SELECTOR | IB_SA_MCMEMBER_REC_MTU | \
				 IB_SA_MCMEMBER_REC_RATE_SELECTOR | IB_SA_MCMEMBER_REC_RATE | \
				 IB_SA_MCMEMBER_REC_TRAFFIC_CLASS | \
				 IB_SA_MCMEMBER_REC_FLOW_LABEL | IB_SA_MCMEMBER_REC_HOP_LIMIT)

static const char ipoib_join_action[] = "join";

static bool ipoib_group_is_broadcast(const struct ipoib_group *group)
{
	return group == group->iface->groups.broadcast;
}

static const char *ipoib_group_kind(const struct ipoib_group *group)
{
	if (ipoib_group_is_broadcast(group))
		return "broadcast group";
	return group->listening ? "group" : "send-only group";
}

static bool ipoib_group_join_is_failing(const struct ipoib_group *group)
{
	return group->backoff.failures && group->failed_action == ipoib_join_action;
}

bool ipoib_group_refused(const struct ipoib_group *group)
{
	return ipoib_group_join_is_failing(group) && group->backoff.error == -EINVAL;
}

/* Why the group is not in use. The text may be in @why, of IPOIB_EXPLANATION_LEN. */
const char *ipoib_group_explain(const struct ipoib_group *group, char *why)
{
	const struct ipoib_iface *iface = group->iface;

	if (!group->backoff.failures)
		return "the SA has yet to answer";
	if (!ipoib_group_join_is_failing(group))
		return "the HCA refuses, perhaps for lack of room";
	if (!ipoib_group_refused(group))
		return ipoib_explain_sa_error(group->backoff.error);
	ipoib_explain_refusal(&group->mgid, ipoib_group_is_broadcast(group),
			      &iface->groups.inherited, &iface->port, why);
	return why;
}

static void ipoib_group_complain(struct ipoib_group *group)
{
	char why[IPOIB_EXPLANATION_LEN];

	ipoib_log(group->iface, ipoib_fault_level(&group->fault, IPOIB_LEVEL_MCAST),
		  "cannot %s %s %pI6c: %s (%pe); retrying", group->failed_action,
		  ipoib_group_kind(group), &group->mgid, ipoib_group_explain(group, why),
		  ERR_PTR(group->backoff.error));
}

static void ipoib_group_hca_failed(struct ipoib_group *group, const char *action, int err)
{
	ipoib_count(group->iface, IPOIB_VERB_FAILURES);
	group->failed_action = action;
	ipoib_backoff_fail(&group->backoff, err, 20, 4000);
	ipoib_group_complain(group);
}

static int ipoib_group_answered(int status, struct ib_sa_multicast *member)
{
	struct ipoib_group *group = member->context;
	unsigned long flags;

	spin_lock_irqsave(&group->iface->groups.answer_lock, flags);
	group->answer = (struct ipoib_group_answer){ true, status, member->rec };
	spin_unlock_irqrestore(&group->iface->groups.answer_lock, flags);
	ipoib_task_kick(&group->task);
	return 0;
}

static struct ipoib_group_answer ipoib_group_take_answer(struct ipoib_group *group)
{
	struct ipoib_group_answer answer;

	spin_lock_irq(&group->iface->groups.answer_lock);
	answer = group->answer;
	group->answer.fresh = false;
	spin_unlock_irq(&group->iface->groups.answer_lock);
	return answer;
}

/* The core sends a leave if the membership is still good and was the port's last. */
static void ipoib_group_release(struct ipoib_group *group)
{
	if (group->membership == IPOIB_MEMBER_NONE)
		return;
	if (group->membership == IPOIB_MEMBER_GRANTED)
		group->grace_ends = get_jiffies_64() + IPOIB_REJOIN_GRACE;
	ib_sa_free_multicast(group->member);
	ipoib_group_take_answer(group);
	group->membership = IPOIB_MEMBER_NONE;
}

static void ipoib_group_unaddress(struct ipoib_group *group)
{
	ipoib_ah_clear(group->iface, &group->ah);
	group->addressed = false;
}

static void ipoib_group_join_failed(struct ipoib_group *group, int err)
{
	if (err == -EINVAL)
		ipoib_count(group->iface, IPOIB_JOIN_REFUSALS);
	else if (err == -ETIMEDOUT)
		ipoib_count(group->iface, IPOIB_JOIN_TIMEOUTS);

	/* The core offers no way to ask whether the SA knows send-only joins. */
	if (err == -EINVAL && group->join_state == IPOIB_JOIN_SEND_ONLY) {
		ipoib_mcast(group->iface, "send-only join of %pI6c refused; trying a full one",
			    &group->mgid);
		group->fall_back = true;
		return;
	}

	group->failed_action = ipoib_join_action;
	ipoib_backoff_fail_sa(&group->backoff, err);
	if (err == -EAGAIN && group->backoff.failures < IPOIB_QUIET_RETRIES)
		return;
	group->fall_back = false;
	ipoib_count(group->iface, IPOIB_JOIN_FAILURES);
	ipoib_group_complain(group);
	if (err == -EINVAL || ipoib_is_due(group->grace_ends))
		ipoib_group_unaddress(group);
}

static bool ipoib_parameters_differ(const struct ib_sa_mcmember_rec *a,
				    const struct ib_sa_mcmember_rec *b)
{
	return a->qkey != b->qkey || a->mtu != b->mtu || a->rate != b->rate || a->sl != b->sl ||
	       a->traffic_class != b->traffic_class || a->flow_label != b->flow_label ||
	       a->hop_limit != b->hop_limit;
}

/* A group that heard of a new SM first may have rejoined on the old one's terms. */
static void ipoib_group_bequeath(struct ipoib_group *broadcast)
{
	struct ipoib_groups *groups = &broadcast->iface->groups;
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
	struct ipoib_groups *groups = &group->iface->groups;

	group->membership = IPOIB_MEMBER_GRANTED;
	ipoib_count(group->iface, IPOIB_JOINS_GRANTED);
	group->rec = *rec;
	group->addressed = false;
	ipoib_backoff_clear(&group->backoff);
	ipoib_mcast(group->iface, "joined %s %pI6c: MLID %#x, Q_Key %#x, MTU %d, SL %u",
		    ipoib_group_kind(group), &group->mgid, be16_to_cpu(rec->mlid),
		    be32_to_cpu(rec->qkey), ib_mtu_enum_to_int(rec->mtu), rec->sl);

	if (group->fall_back && !groups->no_send_only) {
		groups->no_send_only = true;
		ipoib_info(group->iface, "the SA refuses send-only joins; using full ones instead");
	}
	group->fall_back = false;

	if (ipoib_group_is_broadcast(group))
		ipoib_group_bequeath(group);
}

static bool ipoib_group_rec_is_usable(const struct ipoib_group *group,
				      const struct ib_sa_mcmember_rec *rec)
{
	return be16_to_cpu(rec->mlid) >= be16_to_cpu(IB_MULTICAST_LID_BASE) &&
	       rec->mlid != IB_LID_PERMISSIVE && ib_mtu_enum_to_int(rec->mtu) > 0 &&
	       !memcmp(&rec->mgid, &group->mgid, sizeof(rec->mgid));
}

static void ipoib_group_hear(struct ipoib_group *group)
{
	struct ipoib_group_answer answer = ipoib_group_take_answer(group);

	if (!answer.fresh)
		return;
	if (!answer.status && ipoib_group_rec_is_usable(group, &answer.rec)) {
		ipoib_group_granted(group, &answer.rec);
		return;
	}

	ipoib_group_release(group);
	if (answer.status == -ENETRESET)
		ipoib_mcast(group->iface, "a port event has voided the membership of %pI6c",
			    &group->mgid);
	else
		ipoib_group_join_failed(group, answer.status ?: -EPROTO);
}

static void ipoib_group_join(struct ipoib_group *group)
{
	struct ipoib_iface *iface = group->iface;
	bool full = group->listening || group->fall_back || iface->groups.no_send_only;
	ib_sa_comp_mask mask = IPOIB_JOIN_MASK;
	struct ib_sa_mcmember_rec rec = {};

	if (!ipoib_group_is_broadcast(group)) {
		mask |= IPOIB_CREATE_MASK;
		rec = iface->groups.inherited;
		rec.mtu_selector = IB_SA_EQ;
		rec.rate_selector = IB_SA_EQ;
		rec.mlid = 0;
	}
	rec.mgid = group->mgid;
	rec.port_gid = iface->port.gid;
	rec.pkey = cpu_to_be16(iface->port.pkey);
	rec.join_state = full ? IPOIB_JOIN_FULL : IPOIB_JOIN_SEND_ONLY;
	group->join_state = rec.join_state;

	ipoib_mcast(iface, "joining %s %pI6c", ipoib_group_kind(group), &group->mgid);
	ipoib_count(iface, IPOIB_JOINS);
	group->member = ib_sa_join_multicast(&ipoib_sa_client, iface->hca.device, iface->hca.port,
					     &rec, mask, GFP_KERNEL, ipoib_group_answered, group);
	if (IS_ERR(group->member))
		ipoib_group_join_failed(group, PTR_ERR(group->member));
	else
		group->membership = IPOIB_MEMBER_ASKED;
}

static void ipoib_group_leave(struct ipoib_group *group)
{
	if (group->membership == IPOIB_MEMBER_NONE)
		return;
	ipoib_count(group->iface, IPOIB_LEAVES);
	ipoib_mcast(group->iface, "leaving group %pI6c", &group->mgid);
	ipoib_group_release(group);
}

static void ipoib_group_address(struct ipoib_group *group)
{
	struct ipoib_iface *iface = group->iface;
	struct rdma_ah_attr attr;
	int err;

	/* The source GID is ours, whatever the record says. */
	group->rec.port_gid = iface->port.gid;
	err = ib_init_ah_from_mcmember(iface->hca.device, iface->hca.port, &group->rec, NULL,
				       IB_GID_TYPE_IB, &attr) ?:
	      ipoib_ah_set(iface, &group->ah, &attr);
	if (err)
		ipoib_group_hca_failed(group, "address", err);
	group->addressed = !err;
}

static void ipoib_group_attach(struct ipoib_group *group)
{
	u16 mlid = be16_to_cpu(group->rec.mlid);
	int err;

	err = ib_attach_mcast(group->iface->udqp.hw.qp, &group->mgid, mlid);
	if (err)
		ipoib_group_hca_failed(group, "attach to", err);
	else
		group->attached_mlid = mlid;
}

static void ipoib_group_detach(struct ipoib_group *group)
{
	int err = ib_detach_mcast(group->iface->udqp.hw.qp, &group->mgid, group->attached_mlid);

	if (err)
		ipoib_group_hca_failed(group, "detach from", err);
	else
		group->attached_mlid = 0;
}

/* Fails if a packet has just come for it. */
static bool ipoib_group_free(struct ipoib_group *group)
{
	struct ipoib_iface *iface = group->iface;
	bool empty;

	ipoib_tx_lock(iface);
	empty = !ipoib_hold_len(&group->hold);
	if (empty)
		ipoib_table_remove(&iface->groups.table, &group->entry);
	ipoib_tx_unlock(iface);
	if (!empty)
		return false;

	ipoib_task_cancel(&group->task);
	ipoib_group_unaddress(group);
	kfree_rcu(group, entry.rcu);
	return true;
}

/* Others inherit from the broadcast group, and a sender with nothing to send can wait. */
static bool ipoib_group_may_join(const struct ipoib_group *group)
{
	const struct ipoib_group *broadcast = group->iface->groups.broadcast;

	if (group == broadcast)
		return true;
	return broadcast && broadcast->membership == IPOIB_MEMBER_GRANTED &&
	       (group->listening || group->ah || ipoib_hold_len(&group->hold));
}

static enum ipoib_group_step ipoib_group_decide(struct ipoib_group *group)
{
	struct ipoib_iface *iface = group->iface;
	struct ipoib_group_facts facts = {
		.membership = group->membership,
		.full = group->join_state == IPOIB_JOIN_FULL,
		.listening = group->listening,
		.attached = group->attached_mlid,
		.mlid_moved = group->attached_mlid != be16_to_cpu(group->rec.mlid),
		.addressed = group->addressed,
		.online = iface->groups.online && ipoib_port_is_usable(&iface->hca, &iface->port),
		.may_join = ipoib_group_may_join(group),
		.backing_off = ipoib_backoff_defers(&group->backoff, &group->task),
	};

	if (ipoib_hold_len(&group->hold))
		group->retired = false;
	facts.sending = !group->retired;
	return ipoib_group_next(&facts);
}

/* Takes steps until there is none to take. Returns false if the group is gone. */
static bool ipoib_group_advance(struct ipoib_group *group)
{
	for (;;) {
		switch (ipoib_group_decide(group)) {
		case IPOIB_GROUP_REST:
			return true;
		case IPOIB_GROUP_DETACH:
			ipoib_group_detach(group);
			break;
		case IPOIB_GROUP_LEAVE:
			ipoib_group_leave(group);
			break;
		case IPOIB_GROUP_FREE:
			if (ipoib_group_free(group))
				return false;
			break;
		case IPOIB_GROUP_JOIN:
			ipoib_group_join(group);
			break;
		case IPOIB_GROUP_ADDRESS:
			ipoib_group_address(group);
			break;
		case IPOIB_GROUP_ATTACH:
			ipoib_group_attach(group);
			break;
		}
	}
}

static void ipoib_group_send_held(struct ipoib_group *group)
{
	struct ipoib_iface *iface = group->iface;

	ipoib_tx_lock(iface);
	ipoib_hold_expire(iface, &group->hold, &group->task);
	while (group->ah && ipoib_hold_len(&group->hold))
		ipoib_ud_send(iface, ipoib_hold_take(iface, &group->hold), group->ah->ah,
			      IB_MULTICAST_QPN);
	ipoib_send_flush(iface);
	ipoib_tx_unlock(iface);
}

static void ipoib_group_run(struct ipoib_task *task)
{
	struct ipoib_group *group = container_of(task, struct ipoib_group, task);

	if (ipoib_group_is_broadcast(group))
		ipoib_task_rush(group->iface->groups.owner);
	ipoib_group_hear(group);
	if (!ipoib_group_advance(group))
		return;
	ipoib_group_send_held(group);

	if (group->membership != IPOIB_MEMBER_GRANTED || !group->addressed ||
	    group->listening != !!group->attached_mlid)
		return;
	if (ipoib_fault_end(&group->fault))
		ipoib_info(group->iface, "%s %pI6c works now", ipoib_group_kind(group),
			   &group->mgid);
}

/* Under the transmit lock */
struct ipoib_group *ipoib_group_create(struct ipoib_iface *iface, const union ib_gid *mgid)
{
	struct ipoib_group *group = kzalloc(sizeof(*group), GFP_ATOMIC | __GFP_NOWARN);

	if (!group)
		return NULL;
	group->mgid = *mgid;
	group->iface = iface;
	group->created = jiffies;
	group->last_used = jiffies;
	ipoib_hold_init(&group->hold);
	ipoib_task_init(&group->task, &iface->agenda, ipoib_group_run);
	if (ipoib_table_add(&iface->groups.table, &group->entry)) {
		kfree(group);
		return NULL;
	}
	return group;
}

/* The link is lost, and the MLID may mean another group when it returns. */
void ipoib_group_suspend(struct ipoib_group *group)
{
	ipoib_tx_lock(group->iface);
	ipoib_hold_purge(group->iface, &group->hold);
	ipoib_tx_unlock(group->iface);
	ipoib_group_unaddress(group);
}

/* Ends a group at once. Returns true if it stays, to retry a refused detach. */
bool ipoib_group_dismiss(struct ipoib_group *group)
{
	group->listening = false;
	group->retired = true;
	ipoib_backoff_clear(&group->backoff);
	ipoib_group_suspend(group);
	ipoib_group_leave(group);
	return ipoib_group_advance(group);
}

/*
 * Frees a dismissed group whose detach the HCA keeps refusing. The core would
 * never let the QP go after that, and its callbacks would outlive the driver.
 * Dropping the attachment's reference leaves only an entry in the HCA's table.
 */
void ipoib_group_abandon(struct ipoib_group *group)
{
	ipoib_warn(group->iface, "the HCA will not detach from group %pI6c; abandoning its entry",
		   &group->mgid);
	atomic_dec(&group->iface->udqp.hw.qp->usecnt);
	ipoib_group_free(group);
}
