// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The receiving half of a connection. The PSN that it expects is the QP's rq_psn attribute. */

#include "hca/cq.h"
#include "hca/qp.h"
#include "hca/srq.h"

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

static void refuse_request(struct ibf_qp *qp)
{
	ibf_qp_event(qp, IB_EVENT_QP_REQ_ERR);
	refuse(qp, IBF_NAK_INVALID);
}

/* The PSN need not be the expected one: a read may be a repeat. */
static void deny_access(struct ibf_qp *qp, u32 psn)
{
	ibf_qp_count(qp, IBF_RC_ACCESS_ERRORS, 1);
	ibf_qp_event(qp, IB_EVENT_QP_ACCESS_ERR);
	answer(qp, IBF_NAK_ACCESS, psn);
}

static void accept_packet(struct ibf_qp *qp, const struct ibf_packet *pkt)
{
	qp->attr.rq_psn++;
	qp->responder.messages += ibf_packet_has(pkt, IBF_OP_LAST);
	if (pkt->ack_request)
		answer(qp, IBF_ACK, pkt->psn);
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
	ibf_qp_count(qp, IBF_RC_RECEIVES, 1);
	ibf_rq_success(&cqe, qp, &resp->recv, pkt, resp->offset);
	if (ibf_packet_has(pkt, IBF_OP_IETH)) {
		ibf_qp_count(qp, IBF_MR_REMOTE_INVALIDATIONS, 1);
		cqe.wc.wc_flags |= IB_WC_WITH_INVALIDATE;
		cqe.wc.ex.invalidate_rkey = pkt->remote.key;
	}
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
	if (ibf_packet_has(pkt, IBF_OP_IETH) &&
	    !ibf_mr_invalidate(qp->ibqp.pd, pkt->remote.key, true)) {
		deny_access(qp, pkt->psn);
		return;
	}
	resp->offset += pkt->len;
	if (last)
		complete_buffer(qp, pkt);
	accept_packet(qp, pkt);
}

/* Checks all that a read or a write asks for before a byte moves, and refuses it if need be. */
static bool admit(struct ibf_qp *qp, const struct ibf_packet *pkt, int access)
{
	if (!(qp->attr.qp_access_flags & access))
		refuse_request(qp);
	else if (!ibf_mr_allows(qp->ibqp.pd, &pkt->remote, access) ||
		 ibf_fault_strikes(&qp->nic->faults.rc_access))
		deny_access(qp, pkt->psn);
	else
		return true;
	return false;
}

static void receive_write(struct ibf_qp *qp, const struct ibf_packet *pkt, bool first, bool last)
{
	struct ibf_range *left = &qp->responder.write;
	struct ibf_range part = first ? pkt->remote : *left;

	if (last ? pkt->len != part.length : pkt->len >= part.length) {
		refuse_request(qp);
		return;
	}
	if (first && !admit(qp, pkt, IB_ACCESS_REMOTE_WRITE))
		return;
	*left = (struct ibf_range) { part.address + pkt->len, part.key, part.length - pkt->len };
	part.length = pkt->len;
	/* The region can be invalidated between two packets. */
	if (!ibf_mr_copy(qp->ibqp.pd, &part, IB_ACCESS_REMOTE_WRITE, pkt->data)) {
		deny_access(qp, pkt->psn);
		return;
	}
	ibf_qp_count_arrival(qp, pkt);
	accept_packet(qp, pkt);
}

static void respond(struct ibf_qp *qp, const struct ibf_packet *request, u32 index, u32 packets)
{
	static u8 payload[IBF_MAX_MTU] __aligned(8);
	u32 offset = index * ibf_qp_path_mtu(qp);
	struct ibf_packet pkt = {
		.opcode = ibf_opcode(IBF_OP_RESPONSE, !index, index == packets - 1),
		.psn = request->psn + index,
		.syndrome = IBF_ACK,
		.msn = qp->responder.messages & IBF_24_BITS,
		.len = min(ibf_qp_path_mtu(qp), request->remote.length - offset),
		.data = payload,
	};
	struct ibf_range part = { request->remote.address + offset, request->remote.key, pkt.len };

	if (ibf_mr_copy(qp->ibqp.pd, &part, IB_ACCESS_REMOTE_READ, payload))
		ibf_rc_transmit(qp, &pkt);
	else
		deny_access(qp, pkt.psn);
}

static void receive_read(struct ibf_qp *qp, const struct ibf_packet *pkt, bool repeat)
{
	u32 packets = ibf_qp_packets(qp, pkt->remote.length);

	if (!qp->attr.max_dest_rd_atomic ||
	    pkt->remote.length > IBF_READ_PACKETS * ibf_qp_path_mtu(qp)) {
		refuse_request(qp);
		return;
	}
	if (!admit(qp, pkt, IB_ACCESS_REMOTE_READ))
		return;
	if (!repeat) {
		qp->attr.rq_psn += packets;
		qp->responder.messages++;
	}
	for (u32 i = 0; i < packets && qp->state != IB_QPS_ERR; i++)
		respond(qp, pkt, i, packets);
}

/* Whether a packet begins a message when none is under way, or continues the one that is. */
static bool fits_in(const struct ibf_responder *resp, const struct ibf_packet *pkt)
{
	if (ibf_packet_has(pkt, IBF_OP_FIRST))
		return !resp->receiving && !resp->write.length;
	if (resp->receiving)
		return ibf_packet_has(pkt, IBF_OP_SEND);
	return resp->write.length && ibf_packet_has(pkt, IBF_OP_WRITE);
}

/* Takes the packet that comes next in the sequence. */
static void execute(struct ibf_qp *qp, const struct ibf_packet *pkt)
{
	bool first = ibf_packet_has(pkt, IBF_OP_FIRST), last = ibf_packet_has(pkt, IBF_OP_LAST);
	u32 mtu = ibf_qp_path_mtu(qp);

	qp->responder.refused = false;
	if (!fits_in(&qp->responder, pkt) || (last ? pkt->len > mtu : pkt->len != mtu))
		refuse_request(qp);
	else if (ibf_packet_has(pkt, IBF_OP_SEND))
		receive_send(qp, pkt, first, last);
	else if (ibf_packet_has(pkt, IBF_OP_WRITE))
		receive_write(qp, pkt, first, last);
	else
		receive_read(qp, pkt, false);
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
	else if (distance < 0 && ibf_packet_has(pkt, IBF_OP_READ))
		receive_read(qp, pkt, true);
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
	resp->write.length = 0;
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
