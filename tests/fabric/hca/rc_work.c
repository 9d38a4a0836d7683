// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The work requests that a connection takes, and those of them that never leave the HCA. */

#include "hca/device.h"
#include "hca/qp.h"

/* Returns what is wrong with the opcode, or NULL. */
static const char *copy_operands(struct ibf_qp *qp, struct ibf_rc_send *rc,
				 const struct ib_send_wr *wr)
{
	switch (wr->opcode) {
	case IB_WR_SEND:
		return NULL;
	case IB_WR_RDMA_READ:
		if (!qp->attr.max_rd_atomic)
			return "a read on a QP that may have none outstanding";
		fallthrough;
	case IB_WR_RDMA_WRITE:
		rc->remote.address = rdma_wr(wr)->remote_addr;
		rc->remote.key = rdma_wr(wr)->rkey;
		return NULL;
	case IB_WR_SEND_WITH_INV:
	case IB_WR_LOCAL_INV:
		rc->remote.key = wr->ex.invalidate_rkey;
		break;
	case IB_WR_REG_MR:
		rc->registration = (struct ibf_registration) {
			.key = reg_wr(wr)->key,
			.access = reg_wr(wr)->access,
			.iova = reg_wr(wr)->mr->iova,
			.length = reg_wr(wr)->mr->length,
			.page_size = reg_wr(wr)->mr->page_size,
		};
		break;
	default:
		return "no such operation on a connection";
	}
	return qp->hca->profile.fast_registration ? NULL : "the HCA has no fast registration";
}

int ibf_rc_prepare(struct ibf_qp *qp, struct ibf_send *send, const struct ib_send_wr *wr)
{
	const char *objection;

	/* What marks the end of a drain is only ever flushed, whatever its opcode. */
	if (qp->state == IB_QPS_ERR)
		return 0;
	send->rc = (struct ibf_rc_send) { .psn = qp->attr.sq_psn };
	if (wr->opcode == IB_WR_LSO) {
		ibf_qp_violation(qp, IBF_RULE_LSO_ON_CONNECTION, "only datagrams are segmented");
		return -EINVAL;
	}
	objection = copy_operands(qp, &send->rc, wr);
	if (objection) {
		ibf_qp_violation(qp, IBF_RULE_BAD_OPCODE, objection);
		return -EINVAL;
	}
	if (wr->send_flags & IB_SEND_IP_CSUM) {
		ibf_qp_violation(qp, IBF_RULE_BAD_OFFLOAD, "connections have no checksum offload");
		return -EINVAL;
	}
	if (send->sgl.length > IBF_MAX_MESSAGE) {
		ibf_qp_violation(qp, IBF_RULE_SEND_TOO_LONG, "a message above the port's limit");
		return -EINVAL;
	}
	if (wr->opcode != IB_WR_REG_MR && wr->opcode != IB_WR_LOCAL_INV)
		send->rc.packets = ibf_qp_packets(qp, send->sgl.length);
	qp->attr.sq_psn += send->rc.packets;
	return 0;
}

/* Carries out a request that has no packets. */
enum ib_wc_status ibf_rc_run_locally(struct ibf_qp *qp, const struct ibf_send *send)
{
	bool registers = send->opcode == IB_WR_REG_MR;

	if (registers ? ibf_mr_register(qp->ibqp.pd, &send->rc.registration) :
			ibf_mr_invalidate(qp->ibqp.pd, send->rc.remote.key, false)) {
		ibf_qp_count(qp, registers ? IBF_MR_REGISTRATIONS : IBF_MR_LOCAL_INVALIDATIONS, 1);
		return IB_WC_SUCCESS;
	}
	ibf_qp_violation(qp, IBF_RULE_BAD_MR, registers ? "a registration" : "an invalidation");
	return IB_WC_MW_BIND_ERR;
}
