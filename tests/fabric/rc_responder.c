// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The receiving half of a connection. The PSN that it expects is the QP's rq_psn attribute. */

#include "cq.h"
#include "qp.h"
#include "srq.h"

static void answer(struct ibf_qp *qp, u8 syndrome, u32 psn)
{
	struct ibf_packet pkt = {
		.opcode = IB_OPCODE_RC_ACKNOWLEDGE,
		.psn = psn,
		.syndrome = syndrome,
		.msn = qp->responder.messages & IBF_24_BITS,
	};

	ibf_rc_transmit(qp, &pkt);
}

static void refuse(struct ibf_qp *qp, u8 syndrome)
{
	qp->responder.refused = true;
	answer(qp, syndrome, qp->attr.rq_psn);
}

/* Keeps a copy, because a message can take long and the slot can be posted to again. */
static bool take_buffer(struct ibf_qp *qp)
{
	struct ibf_responder *resp = &qp->responder;
	struct ib_sge *sges = resp->recv.sgl.sges;
	const struct ibf_recv *recv;

	if (ibf_fault_strikes(&qp->nic->faults.rc_starve))
		return false;
	recv = qp->ibqp.srq ? ibf_srq_take(to_srq(qp->ibqp.srq)) : ibf_rq_take(qp->rq);
	if (!recv)
		return false;
	resp->recv = *recv;
	resp->recv.sgl.sges = memcpy(sges, recv->sgl.sges, recv->sgl.count * sizeof(*sges));
	resp->receiving = true;
	resp->offset = 0;
	return true;
}

static void fail_buffer(struct ibf_qp *qp, enum ib_wc_status status)
{
	qp->responder.receiving = false;
	ibf_rq_fail(qp, &qp->responder.recv, status);
}

static void complete_buffer(struct ibf_qp *qp, const struct ibf_packet *pkt)
{
	struct ibf_responder *resp = &qp->responder;
	struct ibf_cqe cqe;

	resp->receiving = false;
	resp->messages++;
	ibf_qp_count(qp, IBF_RC_RECEIVES, 1);
	ibf_rq_success(&cqe, qp, &resp->recv, pkt, resp->offset);
	ibf_cq_push(to_cq(qp->ibqp.recv_cq), &cqe);
}

static void receive_send(struct ibf_qp *qp, const struct ibf_packet *pkt, bool first, bool last)
{
	struct ibf_fault *fault = &qp->nic->faults.rc_recv;
	struct ibf_responder *resp = &qp->responder;
	enum ib_wc_status status;

	if (first && !take_buffer(qp)) {
		ibf_qp_count(qp, IBF_RC_RNR_NAKS, 1);
		refuse(qp, IBF_AETH_RNR | qp->attr.min_rnr_timer);
		return;
	}
	status = first && ibf_fault_strikes(fault) ?
		 fault->value : ibf_rq_scatter(qp, &resp->recv, resp->offset, pkt);
	if (status) {
		fail_buffer(qp, status);
		ibf_qp_fail(qp);
		refuse(qp, status == IB_WC_LOC_LEN_ERR ? IBF_NAK_INVALID : IBF_NAK_OPERATION);
		return;
	}
	resp->offset += pkt->len;
	qp->attr.rq_psn++;
	if (last)
		complete_buffer(qp, pkt);
	if (pkt->ack_request)
		answer(qp, IBF_ACK, pkt->psn);
}

/* Takes the packet that comes next in the sequence. */
static void execute(struct ibf_qp *qp, const struct ibf_packet *pkt)
{
	bool only = pkt->opcode == IB_OPCODE_RC_SEND_ONLY;
	bool first = only || pkt->opcode == IB_OPCODE_RC_SEND_FIRST;
	bool last = only || pkt->opcode == IB_OPCODE_RC_SEND_LAST;
	bool is_send = first || last || pkt->opcode == IB_OPCODE_RC_SEND_MIDDLE;
	u32 mtu = ibf_qp_path_mtu(qp);

	qp->responder.refused = false;
	if (is_send && first != qp->responder.receiving &&
	    (last ? pkt->len <= mtu : pkt->len == mtu)) {
		receive_send(qp, pkt, first, last);
	} else {
		ibf_qp_event(qp, IB_EVENT_QP_REQ_ERR);
		refuse(qp, IBF_NAK_INVALID);
	}
}

void ibf_responder_receive(struct ibf_qp *qp, const struct ibf_packet *pkt)
{
	int distance = ibf_psn_distance(pkt->psn, qp->attr.rq_psn);
	struct ibf_responder *resp = &qp->responder;

	if (!resp->established && qp->state == IB_QPS_RTR)
		ibf_qp_event(qp, IB_EVENT_COMM_EST);
	resp->established = true;
	if (!distance) {
		execute(qp, pkt);
		return;
	}
	ibf_qp_drop(qp, IBF_DROP_PSN);
	if (distance > 0 && !resp->refused)
		refuse(qp, IBF_NAK_SEQUENCE);
	else if (distance < 0 && pkt->ack_request)
		answer(qp, IBF_ACK, qp->attr.rq_psn - 1);
}

static void report_last_wqe(struct ibf_timer *timer)
{
	ibf_qp_event(container_of(timer, struct ibf_qp, responder.last_wqe_timer),
		     IB_EVENT_QP_LAST_WQE_REACHED);
}

/* For a QP in ERR. An SRQ keeps its buffers, but for the one that was being filled. */
void ibf_responder_flush(struct ibf_qp *qp)
{
	struct ibf_fault *fault = &qp->hca->faults.last_wqe;
	struct ibf_responder *resp = &qp->responder;

	if (resp->receiving)
		fail_buffer(qp, IB_WC_WR_FLUSH_ERR);
	if (!qp->ibqp.srq || resp->last_wqe_reached || to_srq(qp->ibqp.srq)->dead)
		return;
	resp->last_wqe_reached = true;
	if (!ibf_fault_strikes(fault))
		report_last_wqe(&resp->last_wqe_timer);
	else if (fault->value)
		ibf_timer_start(&resp->last_wqe_timer, (u64)fault->value * NSEC_PER_MSEC);
	else
		qp->hca->count.lost_last_wqes++;
}

void ibf_responder_reset(struct ibf_qp *qp)
{
	struct ibf_responder *resp = &qp->responder;

	ibf_timer_stop(&resp->last_wqe_timer);
	/* The consumer never sees this buffer again. */
	if (resp->receiving)
		ibf_rq_release(qp->rq);
	resp->receiving = false;
	resp->established = false;
	resp->refused = false;
	resp->last_wqe_reached = false;
	resp->messages = 0;
}

int ibf_responder_init(struct ibf_qp *qp)
{
	struct ibf_sgl *sgl = &qp->responder.recv.sgl;

	ibf_timer_init(&qp->responder.last_wqe_timer, report_last_wqe);
	sgl->sges = kcalloc(qp->rq->max_sge, sizeof(*sgl->sges), GFP_KERNEL);
	return sgl->sges ? 0 : -ENOMEM;
}
