// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "hca/ah.h"
#include "hca/cq.h"
#include "hca/mad.h"
#include "hca/offload.h"
#include "hca/ud.h"

/* The packet being sent. */
static u8 payload[IBF_MAX_MTU] __aligned(8);

static int prepare_offloads(struct ibf_qp *qp, struct ibf_ud_send *ud, const struct ib_ud_wr *wr)
{
	if ((wr->wr.send_flags & IB_SEND_IP_CSUM) && !qp->hca->profile.checksum) {
		ibf_qp_violation(qp, IBF_RULE_BAD_OFFLOAD, "this HCA computes no checksums");
		return -EINVAL;
	}
	ud->header_len = 0;
	if (wr->wr.opcode != IB_WR_LSO && (qp->role != IBF_SENDER || !wr->hlen))
		return 0;
	if (!(qp->create_flags & IB_QP_CREATE_IPOIB_UD_LSO)) {
		ibf_qp_violation(qp, IBF_RULE_BAD_OFFLOAD, "not created for LSO");
		return -EINVAL;
	}
	if (wr->hlen <= 0 || wr->hlen > IBF_LSO_HEADER_MAX || wr->mss > U16_MAX ||
	    (wr->mss <= 0 && wr->wr.opcode == IB_WR_LSO)) {
		ibf_qp_violation(qp, IBF_RULE_BAD_OFFLOAD, "LSO header or MSS out of range");
		return -EINVAL;
	}
	ud->mss = wr->mss;
	ud->header_len = wr->hlen;
	memcpy(ud->header, wr->header, wr->hlen);
	return 0;
}

static bool address_is_valid(const struct ibf_ud_send *ud)
{
	bool has_grh = rdma_ah_get_ah_flags(&ud->address) & IB_AH_GRH;
	u16 dlid = rdma_ah_get_dlid(&ud->address);

	if (ibf_lid_is_multicast(dlid))
		return has_grh && ud->address.grh.dgid.raw[0] == 0xff &&
		       ud->qpn == IB_MULTICAST_QPN;
	return dlid && dlid != IBF_PERMISSIVE_LID && ud->qpn <= IBF_24_BITS;
}

static int ud_prepare(struct ibf_qp *qp, struct ibf_send *send, const struct ib_send_wr *base)
{
	const struct ib_ud_wr *wr = ud_wr(base);
	struct ibf_port *port = qp->nic->port;
	struct ibf_ud_send *ud = &send->ud;

	if (base->opcode != IB_WR_SEND && base->opcode != IB_WR_LSO) {
		ibf_qp_violation(qp, IBF_RULE_BAD_OPCODE, "datagrams can only be sent");
		return -EINVAL;
	}
	if (!wr->ah || wr->ah->pd != qp->ibqp.pd || to_ah(wr->ah)->attr.port_num != port->number) {
		ibf_qp_violation(qp, IBF_RULE_BAD_AH, "no address handle of this PD and port");
		return -EINVAL;
	}
	ud->ah = wr->ah;
	ud->address = to_ah(wr->ah)->attr;
	ud->qpn = wr->remote_qpn;
	ud->qkey = wr->remote_qkey;
	ud->pkey_index = qp->ibqp.qp_type == IB_QPT_GSI ? wr->pkey_index % IBF_PKEYS :
							  qp->attr.pkey_index;
	ud->port_was_active = port->state == IB_PORT_ACTIVE;
	/* ib_core sends MADs to LID 0 until it knows the subnet manager's. */
	if (!ibf_qp_is_mad(qp) && !address_is_valid(ud)) {
		ibf_qp_violation(qp, IBF_RULE_BAD_ADDRESS, "LID, GRH and QPN name no destination");
		return -EINVAL;
	}
	if (qp->hca->profile.software_queues && !ibf_qp_is_mad(qp) &&
	    send->sgl.length > to_ah(wr->ah)->mtu) {
		ibf_qp_violation(qp, IBF_RULE_SEND_TOO_LONG, "a datagram above its handle's MTU");
		return -EINVAL;
	}
	return prepare_offloads(qp, ud, wr);
}

static void revoke_ah(struct ibf_qp *qp, const struct ib_ah *ah)
{
	bool in_use = false;

	for (u32 i = qp->sq.tail; i != qp->sq.head; i++) {
		struct ibf_ud_send *ud = &ibf_sq_slot(&qp->sq, i)->ud;

		if (ud->ah == ah) {
			ud->ah = NULL;
			in_use = true;
		}
	}
	if (in_use && qp->state == IB_QPS_RTS)
		ibf_qp_violation(qp, IBF_RULE_AH_IN_USE, "destroyed before its send was polled");
}

/*
 * For an HCA that reads address handles late. Sends that have already gone out count too:
 * until it has polled them the consumer cannot know that, and was merely lucky.
 */
void ibf_ud_revoke_ah(struct ibf_hca *hca, const struct ib_ah *ah)
{
	struct ibf_qp *qp;

	list_for_each_entry(qp, &hca->qps, list)
		if (qp->transport == &ibf_ud_transport)
			revoke_ah(qp, ah);
}

/* Verbs offer offloads for IPv4 alone. */
static bool can_offload(const struct ibf_qp *qp)
{
	return ibf_frame_is_ipv4(payload) || qp->role == IBF_SENDER;
}

static enum ib_wc_status transmit(struct ibf_qp *qp, const struct ibf_send *send, u32 len)
{
	const struct ibf_ud_send *ud = &send->ud;
	struct ibf_nic *nic = qp->nic;
	struct ibf_packet pkt = {
		.opcode = IB_OPCODE_UD_SEND_ONLY,
		.solicited = send->flags & IB_SEND_SOLICITED,
		.pkey = nic->port->pkeys[ud->pkey_index],
		.dqpn = ud->qpn,
		.psn = qp->attr.sq_psn++ & IBF_24_BITS,
		.qkey = ud->qkey & IB_QP_SET_QKEY ? qp->attr.qkey : ud->qkey,
		.sqpn = qp->underlay ?: qp->ibqp.qp_num,
		.checksummed = send->flags & IB_SEND_IP_CSUM && ibf_frame_is_ipv4(payload),
		.len = len,
		.data = payload,
	};

	if (send->flags & IB_SEND_IP_CSUM &&
	    !(can_offload(qp) && ibf_checksum_insert(payload, len))) {
		ibf_qp_violation(qp, IBF_RULE_BAD_OFFLOAD, "no whole TCP or UDP that it can sum");
		return IB_WC_LOC_QP_OP_ERR;
	}
	ibf_address_packet(&pkt, nic->port, &ud->address);
	if (ibf_packet_is_mad(&pkt, IBF_QPN_GSI))
		ibf_mad_count(nic, &pkt, ud->port_was_active);
	ibf_nic_transmit(nic, &pkt);
	return IB_WC_SUCCESS;
}

static enum ib_wc_status send_segment(struct ibf_qp *qp, const struct ibf_send *send, u32 index,
				      u32 segments)
{
	const struct ibf_ud_send *ud = &send->ud;
	u32 offset = index * ud->mss;
	u32 len = min_t(u64, ud->mss, send->sgl.length - offset);

	memcpy(payload, ud->header, ud->header_len);
	if (!can_offload(qp) ||
	    !ibf_lso_rewrite(payload, ud->header_len, index, offset, len, index == segments - 1)) {
		ibf_qp_violation(qp, IBF_RULE_BAD_OFFLOAD, "LSO headers that it cannot repeat");
		return IB_WC_LOC_QP_OP_ERR;
	}
	return ibf_sgl_read(qp->ibqp.pd, &send->sgl, offset, payload + ud->header_len, len) ?:
	       transmit(qp, send, ud->header_len + len);
}

static enum ib_wc_status send_whole(struct ibf_qp *qp, const struct ibf_send *send)
{
	u32 inlined = send->ud.header_len;

	memcpy(payload, send->ud.header, inlined);
	return ibf_sgl_read(qp->ibqp.pd, &send->sgl, 0, payload + inlined, send->sgl.length) ?:
	       transmit(qp, send, inlined + send->sgl.length);
}

static bool fits(const struct ibf_qp *qp, const struct ibf_send *send)
{
	u32 mtu = ibf_port_mtu(qp->nic->port);

	if (send->opcode == IB_WR_LSO)
		return send->ud.header_len + send->ud.mss <= mtu && send->sgl.length <= U16_MAX;
	return send->ud.header_len + send->sgl.length <= mtu;
}

static enum ib_wc_status execute(struct ibf_qp *qp, const struct ibf_send *send, u32 *packets)
{
	struct ibf_fault *fault = &qp->nic->faults.send;
	enum ib_wc_status status = IB_WC_SUCCESS;

	if (!ibf_qp_is_mad(qp) && ibf_fault_strikes(fault))
		return fault->value;
	if (!send->ud.ah)
		return IB_WC_LOC_QP_OP_ERR;
	if (!fits(qp, send)) {
		ibf_qp_violation(qp, IBF_RULE_SEND_TOO_LONG, "a datagram above the port's MTU");
		return IB_WC_LOC_LEN_ERR;
	}
	ibf_qp_count(qp, IBF_UD_SENDS, 1);
	if (send->flags & IB_SEND_IP_CSUM)
		ibf_qp_count(qp, IBF_TX_CHECKSUM, 1);
	if (send->opcode != IB_WR_LSO)
		return send_whole(qp, send);

	ibf_qp_count(qp, IBF_TX_LSO, 1);
	*packets = DIV_ROUND_UP((u32)send->sgl.length, send->ud.mss) ?: 1;
	for (u32 i = 0; i < *packets && !status; i++)
		status = send_segment(qp, send, i, *packets);
	return status;
}

static unsigned int ud_send(struct ibf_qp *qp)
{
	struct ibf_sq *sq = &qp->sq;
	enum ib_wc_status status;
	u32 packets = 1;

	if (sq->done == sq->head)
		return 0;
	status = execute(qp, ibf_sq_slot(sq, sq->done), &packets);
	ibf_sq_complete(qp, status);
	if (status && qp->state == IB_QPS_RTS) {
		qp->state = IB_QPS_SQE;
		ibf_sq_flush(qp);
	}
	if (sq->done != sq->head)
		ibf_job_kick(&qp->job);
	return packets;
}

/* Returns the index of the P_Key that admits the packet, or a negative number. */
static int admitting_pkey(const struct ibf_qp *qp, const struct ibf_packet *pkt)
{
	const u16 *pkeys = qp->nic->port->pkeys;

	if (qp->ibqp.qp_type == IB_QPT_SMI)
		return 0;
	if (qp->ibqp.qp_type == IB_QPT_UD)
		return ibf_pkeys_match(ibf_qp_pkey(qp), pkt->pkey) ? qp->attr.pkey_index : -1;
	for (int i = 0; i < IBF_PKEYS; i++)
		if (ibf_pkeys_match(pkeys[i], pkt->pkey))
			return i;
	return -1;
}

static enum ib_wc_status scatter(struct ibf_qp *qp, const struct ibf_recv *recv,
				 const struct ibf_packet *pkt)
{
	struct ib_grh grh;

	/* All ones make a careless reader see a multicast GID. */
	if (pkt->has_grh)
		grh = ibf_packet_grh(pkt);
	else
		memset(&grh, 0xff, sizeof(grh));
	return ibf_rq_scatter(qp, recv, sizeof(grh), pkt) ?:
	       ibf_sgl_write(qp->rq->pd, &recv->sgl, 0, &grh, sizeof(grh));
}

static void complete_receive(struct ibf_qp *qp, const struct ibf_recv *recv,
			     const struct ibf_packet *pkt, u16 pkey_index)
{
	struct ibf_cqe cqe;

	ibf_rq_success(&cqe, qp, recv, pkt, sizeof(struct ib_grh) + pkt->len);
	cqe.wc.src_qp = pkt->sqpn;
	cqe.wc.pkey_index = pkey_index;
	cqe.wc.dlid_path_bits = ibf_port_path_bits(qp->nic->port, pkt->dlid);
	if (pkt->has_grh)
		cqe.wc.wc_flags |= IB_WC_GRH;
	if (qp->hca->profile.checksum && !ibf_qp_is_mad(qp) &&
	    (pkt->checksummed || ibf_checksum_verify(pkt->data, pkt->len))) {
		cqe.wc.wc_flags |= IB_WC_IP_CSUM_OK;
		ibf_qp_count(qp, IBF_RX_CHECKSUM, 1);
	}
	ibf_cq_push(to_cq(qp->ibqp.recv_cq), &cqe);
}

static void fill(struct ibf_qp *qp, const struct ibf_recv *recv, const struct ibf_packet *pkt,
		 u16 pkey_index)
{
	struct ibf_fault *fault = &qp->nic->faults.recv;
	bool injected = !ibf_qp_is_mad(qp) && ibf_fault_strikes(fault);
	enum ib_wc_status status = injected ? fault->value : scatter(qp, recv, pkt);

	if (!status) {
		complete_receive(qp, recv, pkt, pkey_index);
		return;
	}
	ibf_rq_fail(qp, recv, status);
	if (!injected || fault->detail)
		ibf_qp_fail(qp);
}

static bool has_buffer(struct ibf_qp *qp)
{
	if (qp->hca->profile.software_queues && ibf_rq_miscounts(qp->rq))
		ibf_qp_violation(qp, IBF_RULE_STALE_RECEIVE, "fewer posted than were flushed");
	return ibf_rq_fetch(qp->rq);
}

/* Unlike a QP, a receiver drops a packet that is too long for its buffers. */
static void steer(struct ibf_qp *underlay, const struct ibf_packet *pkt, u16 pkey_index)
{
	struct ibf_qp *qp = underlay->hca->bus->steer(underlay, pkt);

	if (!qp || qp->state != IB_QPS_RTS)
		ibf_qp_drop(underlay, IBF_DROP_QP_STATE);
	else if (!has_buffer(qp))
		ibf_qp_drop(qp, IBF_DROP_NO_BUFFER);
	else if (sizeof(struct ib_grh) + pkt->len > ibf_rq_slot(qp->rq, qp->rq->next)->sgl.length)
		ibf_qp_drop(qp, IBF_DROP_MTU);
	else
		fill(qp, ibf_rq_take(qp->rq), pkt, pkey_index);
}

static void ud_receive(struct ibf_qp *qp, const struct ibf_packet *pkt)
{
	int pkey_index = admitting_pkey(qp, pkt);

	if (pkey_index < 0)
		ibf_qp_drop(qp, IBF_DROP_PKEY);
	else if (qp->ibqp.qp_type != IB_QPT_SMI && pkt->qkey != qp->attr.qkey)
		ibf_qp_drop(qp, IBF_DROP_QKEY);
	else if (qp->role == IBF_UNDERLAY)
		steer(qp, pkt, pkey_index);
	else if (!has_buffer(qp))
		ibf_qp_drop(qp, IBF_DROP_NO_BUFFER);
	else
		fill(qp, ibf_rq_take(qp->rq), pkt, pkey_index);
}

const struct ibf_transport ibf_ud_transport = {
	.prepare = ud_prepare,
	.send = ud_send,
	.receive = ud_receive,
};
