// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The sending half of a connection: go-back-N, with an ACK asked for at the end of each
 * message. Within one guest the answer arrives before ibf_rc_transmit() has returned.
 */

#include "hca/qp.h"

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

static void fail(struct ibf_qp *qp, enum ib_wc_status status)
{
	ibf_sq_complete(qp, status);
	ibf_qp_fail(qp);
}

static u8 request_opcode(const struct ibf_send *send, bool first, bool last)
{
	if (send->opcode == IB_WR_RDMA_WRITE)
		return ibf_opcode(IBF_OP_WRITE, first, last);
	if (send->opcode == IB_WR_SEND_WITH_INV && last)
		return ibf_opcode(IBF_OP_SEND | IBF_OP_IETH, first, last);
	return ibf_opcode(IBF_OP_SEND, first, last);
}

/* The bytes of a message that so many packets hold, from the one with this PSN on. */
static u32 bytes_at(const struct ibf_qp *qp, const struct ibf_send *send, u32 psn, u32 packets,
		    u32 *offset)
{
	*offset = (psn - send->rc.psn) * ibf_qp_path_mtu(qp);
	return min_t(u32, packets * ibf_qp_path_mtu(qp), send->sgl.length - *offset);
}

static void begin_message(struct ibf_qp *qp, struct ibf_send *send)
{
	struct ibf_fault *fault = &qp->nic->faults.rc_send;

	if (ibf_fault_strikes_at(fault, rdma_ah_get_dlid(&qp->attr.ah_attr)))
		send->rc.status = fault->value;
	else if (send->opcode == IB_WR_RDMA_READ)
		ibf_qp_count(qp, IBF_RC_READS, 1);
	else if (send->opcode == IB_WR_RDMA_WRITE)
		ibf_qp_count(qp, IBF_RC_WRITES, 1);
	else
		ibf_qp_count(qp, IBF_RC_SENDS, 1);
}

static void build_data(struct ibf_qp *qp, struct ibf_send *send, struct ibf_packet *pkt)
{
	bool last = pkt->psn == send->rc.psn + send->rc.packets - 1;
	u32 offset;

	pkt->opcode = request_opcode(send, pkt->psn == send->rc.psn, last);
	pkt->solicited = last && (send->flags & IB_SEND_SOLICITED);
	pkt->ack_request = last;
	pkt->remote.length = send->sgl.length;
	pkt->len = bytes_at(qp, send, pkt->psn, 1, &offset);
	pkt->data = payload;
	send->rc.status = ibf_sgl_read(qp->ibqp.pd, &send->sgl, offset, payload, pkt->len);
}

/* Returns how many PSNs it takes. A retry ends where the piece that it repeats did. */
static u32 build_read(struct ibf_qp *qp, const struct ibf_send *send, struct ibf_packet *pkt)
{
	u32 index = pkt->psn - send->rc.psn;
	u32 packets = min(IBF_READ_PACKETS - index % IBF_READ_PACKETS, send->rc.packets - index);
	u32 offset;

	pkt->opcode = IB_OPCODE_RC_RDMA_READ_REQUEST;
	pkt->remote.length = bytes_at(qp, send, pkt->psn, packets, &offset);
	pkt->remote.address += offset;
	return packets;
}

/* Returns false if the send has failed instead. */
static bool send_packet(struct ibf_qp *qp, struct ibf_send *send)
{
	struct ibf_requester *req = &qp->requester;
	struct ibf_packet pkt = { .psn = req->next_psn, .remote = send->rc.remote };
	u32 psns = 1;

	if (pkt.psn == send->rc.psn && pkt.psn == req->high_psn && !send->rc.status)
		begin_message(qp, send);
	if (send->opcode == IB_WR_RDMA_READ)
		psns = build_read(qp, send, &pkt);
	else if (!send->rc.status)
		build_data(qp, send, &pkt);
	if (send->rc.status)
		return false;

	req->next_psn += psns;
	if (pkt.psn == req->high_psn)
		req->high_psn = req->next_psn;
	else
		ibf_qp_count(qp, IBF_RC_RETRANSMITS, 1);
	req->next += req->next_psn == send->rc.psn + send->rc.packets;
	ibf_rc_transmit(qp, &pkt);
	return true;
}

/* Returns false if the request has failed. */
static bool take_step(struct ibf_qp *qp, struct ibf_send *send)
{
	if (send->rc.packets)
		return send_packet(qp, send);
	send->rc.status = ibf_rc_run_locally(qp, send);
	if (send->rc.status)
		return false;
	qp->requester.next++;
	ibf_sq_complete(qp, IB_WC_SUCCESS);
	return true;
}

static bool can_send(const struct ibf_qp *qp)
{
	const struct ibf_requester *req = &qp->requester;
	const struct ibf_send *send;

	if (qp->state != IB_QPS_RTS || req->rnr_wait || req->next == qp->sq.head)
		return false;
	send = ibf_sq_slot(&qp->sq, req->next);
	/* Local work waits as if fenced, so that a retry never goes back past it. */
	if ((!send->rc.packets || (send->flags & IB_SEND_FENCE)) && req->next != qp->sq.done)
		return false;
	return send->opcode != IB_WR_RDMA_READ ||
	       req->next_psn - req->unacked < qp->attr.max_rd_atomic * IBF_READ_PACKETS;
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
		healthy = take_step(qp, ibf_sq_slot(&qp->sq, req->next));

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

		if (!oldest->packets || psn_before(req->unacked, oldest->psn + oldest->packets))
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

/* How many of the next packets come before any that only a read's data can acknowledge. */
static u32 before_read(const struct ibf_qp *qp, u32 packets)
{
	u32 unacked = qp->requester.unacked;

	for (u32 i = qp->sq.done; i != qp->sq.head; i++) {
		const struct ibf_send *send = ibf_sq_slot(&qp->sq, i);

		if (!psn_before(send->rc.psn, unacked + packets))
			break;
		if (send->opcode == IB_WR_RDMA_READ)
			return psn_before(unacked, send->rc.psn) ? send->rc.psn - unacked : 0;
	}
	return packets;
}

/* For a response with the oldest PSN that is not acknowledged. */
static void take_response(struct ibf_qp *qp, const struct ibf_packet *pkt)
{
	const struct ibf_send *send = ibf_sq_slot(&qp->sq, qp->sq.done);
	enum ib_wc_status status = IB_WC_BAD_RESP_ERR;
	u32 offset;

	if (send->opcode == IB_WR_RDMA_READ &&
	    pkt->len == bytes_at(qp, send, qp->requester.unacked, 1, &offset))
		status = ibf_sgl_write(qp->ibqp.pd, &send->sgl, offset, pkt->data, pkt->len);
	if (status) {
		fail(qp, status);
		return;
	}
	ibf_qp_count_arrival(qp, pkt);
	advance(qp, 1);
}

static void take_nak(struct ibf_qp *qp, u8 syndrome)
{
	if (qp->requester.rnr_wait)
		return;
	if ((syndrome & IBF_AETH_KIND) == IBF_AETH_RNR)
		wait_for_receiver(qp, syndrome & IBF_AETH_VALUE);
	else if (syndrome == IBF_NAK_SEQUENCE)
		retry(qp);
	else
		fail(qp, nak_status(syndrome));
}

void ibf_requester_receive(struct ibf_qp *qp, const struct ibf_packet *pkt)
{
	struct ibf_requester *req = &qp->requester;
	int distance = ibf_psn_distance(pkt->psn, req->unacked);
	bool is_response = ibf_packet_has(pkt, IBF_OP_RESPONSE);
	bool is_ack = !is_response && (pkt->syndrome & IBF_AETH_KIND) == IBF_AETH_ACK;
	u32 taken;

	if (qp->state != IB_QPS_RTS || distance < 0 || distance >= req->high_psn - req->unacked)
		return;
	/* An ACK names the last packet that was taken, a NAK the first that was not. */
	taken = before_read(qp, distance + is_ack);
	advance(qp, taken);
	/* If this has overtaken the data of a read, that was lost, and the timer will ask again. */
	if (is_ack || taken < distance || qp->state != IB_QPS_RTS)
		return;
	if (is_response)
		take_response(qp, pkt);
	else
		take_nak(qp, pkt->syndrome);
}
