// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "sa/explain.h"
#include "lib/policy.h"
#include "lib/wire.h"
#include "sa/group.h"

/* What OpenSM gives a broadcast group unless it is told otherwise */
#define IPOIB_USUAL_MTU		((u8)IB_MTU_2048)
#define IPOIB_USUAL_RATE	IB_RATE_10_GBPS

/* Describes any error of an SA request but a refusal, whose cause depends on what was asked. */
const char *ipoib_explain_sa_error(int err)
{
	switch (err) {
	case -ETIMEDOUT:
		return "the SA does not answer; check the subnet manager";
	case -ECONNREFUSED:
		return "the SA does not answer because no subnet manager runs there; start one";
	case -EBUSY:
		return "the SA is busy; check the subnet manager's load";
	case -EPROTO:
		return "the SA's answer is unusable; check the subnet manager's log";
	case -EAGAIN:
		return "the port does not know where the SA is; check the subnet manager";
	default:
		return "this host could not ask or use the answer; check free memory";
	}
}

/* Names the likely cause of a refused join in @why, a buffer of IPOIB_EXPLANATION_LEN bytes. */
static void ipoib_explain_refusal(const struct ipoib_group *group, char *why)
{
	const struct ib_sa_mcmember_rec *known = &group->groups->inherited;
	const struct ipoib_port *port = &group->groups->ctx->port;
	struct ipoib_refusal_facts f = {
		.broadcast = ipoib_group_is_broadcast(group),
		.solicited_node = ipoib_mgid_is_solicited_node(group->mgid.raw),
		.group_mtu = opa_mtu_enum_to_int(known->mtu ?: IPOIB_USUAL_MTU),
		.group_mbps = ib_rate_to_mbps(known->rate ?: IPOIB_USUAL_RATE),
		.port_mtu = port->mtu,
		.port_mbps = port->mbps,
	};
	size_t room = IPOIB_EXPLANATION_LEN;

	switch (ipoib_refusal_cause(&f)) {
	case IPOIB_REFUSAL_MTU:
		scnprintf(why, room,
			  "the SA refuses, probably because the port's MTU of %d is below the group's %d",
			  f.port_mtu, f.group_mtu);
		break;
	case IPOIB_REFUSAL_RATE:
		scnprintf(why, room,
			  "the SA refuses, probably because the port runs at %d Mb/s and the group at %d; check the cable",
			  f.port_mbps, f.group_mbps);
		break;
	case IPOIB_REFUSAL_NO_GROUP:
		scnprintf(why, room,
			  "the SA refuses; partition %#06x probably lacks the ipoib flag, or has a rate above %d Mb/s",
			  port->pkey, f.port_mbps);
		break;
	case IPOIB_REFUSAL_NO_GROUP_OR_MTU:
		scnprintf(why, room,
			  "the SA refuses; partition %#06x probably lacks the ipoib flag, or has an MTU above %d or a rate above %d Mb/s",
			  port->pkey, f.port_mtu, f.port_mbps);
		break;
	case IPOIB_REFUSAL_MLIDS:
		scnprintf(why, room,
			  "the SA refuses; it is probably out of MLIDs, or has the group with other parameters");
		break;
	case IPOIB_REFUSAL_IPV6_MLIDS:
		scnprintf(why, room,
			  "the SA refuses; it is probably out of MLIDs, which OpenSM's consolidate_ipv6_snm_req saves");
		break;
	}
}

/**
 * ipoib_group_refused() - check whether the SA is refusing a group's join
 * @group: the group
 *
 * Context: the mutex.
 * Return: true if the last join was refused, and the SA is not known to be busy or absent.
 */
bool ipoib_group_refused(const struct ipoib_group *group)
{
	ipoib_assert_locked(group->groups->ctx);
	return ipoib_group_join_is_failing(group) && group->backoff.error == -EINVAL &&
	       !group->groups->sa->error;
}

/* Whether the group's last join found the SA silent or busy. The caller holds the mutex. */
bool ipoib_group_unanswered(const struct ipoib_group *group)
{
	return ipoib_group_join_is_failing(group) &&
	       (group->backoff.error == -ETIMEDOUT || group->backoff.error == -EBUSY);
}

/**
 * ipoib_group_explain() - describe why a group is not working
 * @group: the group
 * @why: a buffer of IPOIB_EXPLANATION_LEN bytes
 *
 * Context: the mutex.
 * Return: the text, which is either a constant or in @why.
 */
const char *ipoib_group_explain(const struct ipoib_group *group, char *why)
{
	const struct ipoib_groups *groups = group->groups;

	ipoib_assert_locked(groups->ctx);
	if (groups->sa->error && group->membership != IPOIB_MEMBER_GRANTED)
		return ipoib_explain_sa_error(groups->sa->error);
	if (!group->backoff.failures)
		return "the SA has yet to answer";
	if (!ipoib_group_join_is_failing(group))
		return "the HCA refuses, perhaps for lack of room";
	if (!ipoib_group_refused(group))
		return ipoib_explain_sa_error(group->backoff.error);
	if (ipoib_group_ah(group) && group->rec_valid)
		return "the SA is busy or no longer admits this port; the old record stays in use";
	ipoib_explain_refusal(group, why);
	return why;
}

/* Logs that the group's last step has failed, and why. The caller holds the mutex. */
void ipoib_group_report_fault(struct ipoib_group *group)
{
	char why[IPOIB_EXPLANATION_LEN];

	ipoib_journal_fault(&group->groups->ctx->journal, &group->fault, IPOIB_LEVEL_MCAST,
			    "cannot %s %s %pI6c: %s (%pe); retrying",
			    ipoib_group_failed_action(group), ipoib_group_kind(group), &group->mgid,
			    ipoib_group_explain(group, why), ERR_PTR(group->backoff.error));
}
