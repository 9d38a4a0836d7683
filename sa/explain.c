// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "sa/explain.h"
#include "lib/policy.h"
#include "lib/wire.h"

/* What OpenSM gives a broadcast group unless it is told otherwise */
#define IPOIB_USUAL_MTU		((u8)IB_MTU_2048)
#define IPOIB_USUAL_RATE	IB_RATE_10_GBPS

/* Describes any error of an SA request but a refusal, for which see ipoib_explain_refusal(). */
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

/**
 * ipoib_explain_refusal() - name the likely cause of a refused join
 * @mgid: the group
 * @broadcast: whether it is the broadcast group
 * @known: the broadcast group's last record, or zeroes
 * @port: the port that asked
 * @why: a buffer of IPOIB_EXPLANATION_LEN bytes for the text
 */
void ipoib_explain_refusal(const union ib_gid *mgid, bool broadcast,
			   const struct ib_sa_mcmember_rec *known, const struct ipoib_port *port,
			   char *why)
{
	struct ipoib_refusal_facts f = {
		.broadcast = broadcast,
		.solicited_node = ipoib_mgid_is_solicited_node(mgid->raw),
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
