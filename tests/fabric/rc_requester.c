// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The sending half of a connection: go-back-N, with an ACK asked for at the end of each
 * message. Within one guest the answer arrives before ibf_rc_transmit() has returned.
 */

#include "device.h"
#include "qp.h"

/* Short turns interleave the messages of different QPs, as a real link does. */
#define PACKETS_PER_TURN	8
#define RNR_RETRY_FOREVER	7
#define ACK_TIMER_UNIT_NS	4096ULL
#define RNR_TIMER_UNIT_NS	10000ULL

static u8 payload[IBF_MAX_MTU] __aligned(8);

static bool psn_before(u32 a, u32 b)
{
	return (s32)(a - b) < 0;
}

/* The codes count 1, 2, 3, 4, 6, 8, 12 and so on, and 0 stands for the longest. */
static u64 rnr_delay_ns(u8 code)
{
	if (code == 1)
		return RNR_TIMER_UNIT_NS;
	code = code ?: 32;
	return RNR_TIMER_UNIT_NS * (2 + code % 2) << (code / 2 - 1);
}

void ibf_requester_start(struct ibf_qp *qp)
{
	struct ibf_requester *req = &qp->requester;

	req->next = qp->sq.done;
	req->unacked = qp->attr.sq_psn;
	req->next_psn = qp->attr.sq_psn;
	req->high_psn = qp->attr.sq_psn;
	req->retries = 0;
	req->rnr_retries = 0;
	req->rnr_wait = false;
}

int ibf_requester_prepare(struct ibf_qp *qp, struct ibf_send *send, const struct ib_send_wr *wr)
{
	/* What marks the end of a drain is only ever flushed, whatever its opcode. */
	if (qp->state == IB_QPS_ERR)
		return 0;
	if (wr->opcode != IB_WR_SEND) {
		ibf_qp_violation(qp, IBF_RULE_BAD_OPCODE, "connections carry only sends");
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
	send->rc = (struct ibf_rc_send) {
		.psn = qp->attr.sq_psn,
		.packets = DIV_ROUND_UP((u32)send->sgl.length, ibf_qp_path_mtu(qp)) ?: 1,
	};
	qp->attr.sq_psn += send->rc.packets;
	return 0;
}

static void fail(struct ibf_qp *qp, enum ib_wc_status status)
{
	ibf_sq_complete(qp, status);
	ibf_qp_fail(qp);
}

static u8 send_opcode(bool first, bool last)
{
	if (first)
		return last ? IB_OPCODE_RC_SEND_ONLY : IB_OPCODE_RC_SEND_FIRST;
	return last ? IB_OPCODE_RC_SEND_LAST : IB_OPCODE_RC_SEND_MIDDLE;
}

static void begin_message(struct ibf_qp *qp, struct ibf_send *send)
{
	struct ibf_fault *fault = &qp->nic->faults.rc_send;

	if (ibf_fault_strikes_at(fault, rdma_ah_get_dlid(&qp->attr.ah_attr)))
		send->rc.status = fault->value;
	else
		ibf_qp_count(qp, IBF_RC_SENDS, 1);
}

/* Returns false if the send has failed instead. */
static bool send_packet(struct ibf_qp *qp, struct ibf_send *send)
{
	struct ibf_requester *req = &qp->requester;
	u32 index = req->next_psn - send->rc.psn;
	u32 offset = index * ibf_qp_path_mtu(qp);
	bool last = index == send->rc.packets - 1;
	struct ibf_packet pkt = {
		.opcode = send_opcode(!index, last),
		.solicited = last && (send->flags & IB_SEND_SOLICITED),
		.ack_request = last,
		.psn = req->next_psn,
		.len = min_t(u32, ibf_qp_path_mtu(qp), send->sgl.length - offset),
		.data = payload,
	};

	if (!index && req->next_psn == req->high_psn && !send->rc.status)
		begin_message(qp, send);
	if (!send->rc.status)
		send->rc.status = ibf_sgl_read(qp->ibqp.pd, &send->sgl, offset, payload, pkt.len);
	if (send->rc.status)
		return false;

	if (req->next_psn++ == req->high_psn)
		req->high_psn++;
	else
		ibf_qp_count(qp, IBF_RC_RETRANSMITS, 1);
	req->next += last;
	ibf_rc_transmit(qp, &pkt);
	return true;
}

static bool can_send(const struct ibf_qp *qp)
{
	return qp->state == IB_QPS_RTS && !qp->requester.rnr_wait &&
	       qp->requester.next != qp->sq.head;
}

static void await_ack(struct ibf_qp *qp)
{
	struct ibf_requester *req = &qp->requester;

	/* A timeout of 0 means to wait for ever. */
	if (req->unacked != req->next_psn && qp->attr.timeout && !ibf_timer_running(&req->timer))
		ibf_timer_start(&req->timer, ACK_TIMER_UNIT_NS << qp->attr.timeout);
}

unsigned int ibf_requester_send(struct ibf_qp *qp)
{
	struct ibf_requester *req = &qp->requester;
	unsigned int sent = 0;
	bool healthy = true;

	for (; healthy && sent < PACKETS_PER_TURN && can_send(qp); sent++)
		healthy = send_packet(qp, ibf_sq_slot(&qp->sq, req->next));

	/* Completions come in order, so a failed send waits until those before it are through. */
	if (!healthy && req->next == qp->sq.done)
		fail(qp, ibf_sq_slot(&qp->sq, req->next)->rc.status);
	else if (healthy && can_send(qp))
		ibf_job_kick(&qp->job);
	await_ack(qp);
	return sent;
}

static void go_back(struct ibf_qp *qp)
{
	qp->requester.next = qp->sq.done;
	qp->requester.next_psn = qp->requester.unacked;
	ibf_job_kick(&qp->job);
}

static void retry(struct ibf_qp *qp)
{
	ibf_timer_stop(&qp->requester.timer);
	if (qp->requester.retries++ == qp->attr.retry_cnt)
		fail(qp, IB_WC_RETRY_EXC_ERR);
	else
		go_back(qp);
}

static void wait_for_receiver(struct ibf_qp *qp, u8 timer_code)
{
	struct ibf_requester *req = &qp->requester;

	if (qp->attr.rnr_retry != RNR_RETRY_FOREVER && req->rnr_retries++ == qp->attr.rnr_retry) {
		fail(qp, IB_WC_RNR_RETRY_EXC_ERR);
		return;
	}
	go_back(qp);
	req->rnr_wait = true;
	ibf_timer_start(&req->timer, rnr_delay_ns(timer_code));
}

static void timer_expired(struct ibf_timer *timer)
{
	struct ibf_qp *qp = container_of(timer, struct ibf_qp, requester.timer);

	if (qp->requester.rnr_wait) {
		qp->requester.rnr_wait = false;
		ibf_job_kick(&qp->job);
	} else if (qp->state == IB_QPS_RTS && qp->hca->health == IBF_ALIVE) {
		ibf_qp_count(qp, IBF_RC_TIMEOUTS, 1);
		retry(qp);
	}
}

void ibf_requester_init(struct ibf_qp *qp)
{
	ibf_timer_init(&qp->requester.timer, timer_expired);
}

/* The responder has taken so many more packets. */
static void advance(struct ibf_qp *qp, u32 packets)
{
	struct ibf_requester *req = &qp->requester;

	if (!packets)
		return;
	req->unacked += packets;
	req->retries = 0;
	req->rnr_retries = 0;
	req->rnr_wait = false;
	ibf_timer_stop(&req->timer);
	while (qp->sq.done != qp->sq.head) {
		const struct ibf_rc_send *oldest = &ibf_sq_slot(&qp->sq, qp->sq.done)->rc;

		if (psn_before(req->unacked, oldest->psn + oldest->packets))
			break;
		ibf_sq_complete(qp, IB_WC_SUCCESS);
	}
	if (psn_before(req->next_psn, req->unacked))
		go_back(qp);
	else if (qp->sq.done != qp->sq.head)
		ibf_job_kick(&qp->job);
}

static enum ib_wc_status nak_status(u8 syndrome)
{
	switch (syndrome) {
	case IBF_NAK_INVALID:
		return IB_WC_REM_INV_REQ_ERR;
	case IBF_NAK_ACCESS:
		return IB_WC_REM_ACCESS_ERR;
	case IBF_NAK_OPERATION:
		return IB_WC_REM_OP_ERR;
	default:
		return IB_WC_BAD_RESP_ERR;
	}
}

void ibf_requester_receive(struct ibf_qp *qp, const struct ibf_packet *pkt)
{
	struct ibf_requester *req = &qp->requester;
	int distance = ibf_psn_distance(pkt->psn, req->unacked);
	u8 kind = pkt->syndrome & IBF_AETH_KIND;

	if (qp->state != IB_QPS_RTS || distance < 0 || distance >= req->high_psn - req->unacked)
		return;
	/* An ACK names the last packet that was taken, a NAK the first that was not. */
	advance(qp, distance + (kind == IBF_AETH_ACK));
	if (kind == IBF_AETH_ACK || qp->state != IB_QPS_RTS || req->rnr_wait)
		return;
	if (kind == IBF_AETH_RNR)
		wait_for_receiver(qp, pkt->syndrome & IBF_AETH_VALUE);
	else if (pkt->syndrome == IBF_NAK_SEQUENCE)
		retry(qp);
	else
		fail(qp, nak_status(pkt->syndrome));
}
