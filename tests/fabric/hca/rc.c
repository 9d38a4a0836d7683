// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "hca/ah.h"
#include "hca/qp.h"

/* Addresses a request or an acknowledgment to the other end, and sends it. */
void ibf_rc_transmit(struct ibf_qp *qp, struct ibf_packet *pkt)
{
	ibf_address_packet(pkt, qp->nic->port, &qp->attr.ah_attr);
	pkt->pkey = ibf_qp_pkey(qp);
	pkt->dqpn = qp->attr.dest_qp_num;
	pkt->psn &= IBF_24_BITS;
	if (ibf_fault_strikes_at(&qp->nic->faults.rc_loss, pkt->dlid))
		ibf_qp_drop(qp, IBF_DROP_RC_LOST);
	else
		ibf_nic_transmit(qp->nic, pkt);
}

static void rc_receive(struct ibf_qp *qp, const struct ibf_packet *pkt)
{
	if (!ibf_pkeys_match(ibf_qp_pkey(qp), pkt->pkey))
		ibf_qp_drop(qp, IBF_DROP_PKEY);
	else if (pkt->slid != rdma_ah_get_dlid(&qp->attr.ah_attr))
		ibf_qp_drop(qp, IBF_DROP_LID);
	else if (ibf_packet_has(pkt, IBF_OP_ACK | IBF_OP_RESPONSE))
		ibf_requester_receive(qp, pkt);
	else
		ibf_responder_receive(qp, pkt);
}

static int rc_init(struct ibf_qp *qp)
{
	ibf_requester_init(qp);
	return ibf_responder_init(qp);
}

static void rc_flush(struct ibf_qp *qp)
{
	ibf_timer_stop(&qp->requester.timer);
	ibf_responder_flush(qp);
}

static void rc_reset(struct ibf_qp *qp)
{
	ibf_timer_stop(&qp->requester.timer);
	ibf_responder_reset(qp);
}

static void rc_free(struct ibf_qp *qp)
{
	kfree(qp->responder.recv.sgl.sges);
}

const struct ibf_transport ibf_rc_transport = {
	.prepare = ibf_rc_prepare,
	.send = ibf_requester_send,
	.receive = rc_receive,
	.init = rc_init,
	.start = ibf_requester_start,
	.flush = rc_flush,
	.reset = rc_reset,
	.free = rc_free,
};
