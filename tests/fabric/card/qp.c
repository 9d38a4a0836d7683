// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "card/cq.h"
#include "card/qp.h"
#include "card/receive.h"

/* What the HCA holds of a connection's sends. A datagram is fetched only when its turn comes. */
#define RC_SEND_WINDOW		32

static const struct transition {
	enum ib_qp_state from, to;
	int mask;	/* what it always sets ... */
	int rc_mask;	/* ... and besides for a connection */
} transitions[] = {
	[IBF_RST2INIT] = { IB_QPS_RESET, IB_QPS_INIT, IB_QP_PORT | IB_QP_PKEY_INDEX | IB_QP_QKEY,
			   IB_QP_ACCESS_FLAGS },
	[IBF_INIT2INIT] = { IB_QPS_INIT, IB_QPS_INIT, IB_QP_PORT },
	[IBF_INIT2RTR] = { IB_QPS_INIT, IB_QPS_RTR, IB_QP_PORT, IB_QP_AV | IB_QP_PATH_MTU |
			   IB_QP_DEST_QPN | IB_QP_RQ_PSN | IB_QP_MIN_RNR_TIMER },
	[IBF_RTR2RTS] = { IB_QPS_RTR, IB_QPS_RTS, IB_QP_SQ_PSN,
			  IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY },
	[IBF_RTS2RTS] = { IB_QPS_RTS, IB_QPS_RTS },
	[IBF_SQERR2RTS] = { IB_QPS_SQE, IB_QPS_RTS },
};

/* All cards number the optional changes alike. */
static int attribute_mask(const struct ibf_qp *qp, const struct transition *transition, u32 changes)
{
	int mask = transition->mask;

	if (qp->ibqp.qp_type == IB_QPT_RC)
		mask |= transition->rc_mask;
	if (changes & MLX4_QP_OPTPAR_PKEY_INDEX)
		mask |= IB_QP_PKEY_INDEX;
	if (changes & MLX4_QP_OPTPAR_Q_KEY)
		mask |= IB_QP_QKEY;
	if (changes & MLX4_QP_OPTPAR_RNR_TIMEOUT)
		mask |= IB_QP_MIN_RNR_TIMER;
	if (changes & (MLX4_QP_OPTPAR_RRE | MLX4_QP_OPTPAR_RWE))
		mask |= IB_QP_ACCESS_FLAGS;
	return ibf_qp_is_mad(qp) ? mask & ~IB_QP_PORT : mask;
}

static enum ibf_status move(struct ibf_card_qp *qp, const struct transition *transition,
			    const struct ib_qp_attr *attr, u32 changes)
{
	int mask = attribute_mask(&qp->qp, transition, changes);

	if (qp->qp.hca->health == IBF_DEAD)
		return IBF_INTERNAL_ERROR;
	if (qp->qp.state != transition->from) {
		/* A QP can fail at any moment, so that alone is not the consumer's fault. */
		if (qp->qp.state != IB_QPS_ERR)
			ibf_qp_violation(&qp->qp, IBF_RULE_BAD_TRANSITION,
					 "not in the state that was assumed");
		return IBF_BAD_QP_STATE;
	}
	if (!ibf_qp_values_are_valid(&qp->qp, attr, mask)) {
		ibf_qp_violation(&qp->qp, IBF_RULE_BAD_TRANSITION, "a value is out of range");
		return IBF_BAD_PARAM;
	}
	ibf_qp_move(&qp->qp, transition->to, attr, mask);
	qp->send_failed = false;
	return IBF_OK;
}

enum ibf_status ibf_card_change_qp(struct ibf_card_qp *qp, enum ibf_transition transition,
				   const struct ib_qp_attr *attr, u32 changes)
{
	int err = ibf_verb_enter(qp->qp.hca, IBF_MODIFY_QP, qp->qp.owner);
	enum ibf_status status;

	spin_lock_irq(&ibf_lock);
	status = ibf_status_of(err) ?: move(qp, &transitions[transition], attr, changes);
	spin_unlock_irq(&ibf_lock);
	return status;
}

enum ibf_status ibf_card_fail_qp(struct ibf_card *card, struct ibf_command *command)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct ibf_card_qp *qp = ibf_card_qp_of(card, command);

	if (!qp)
		return IBF_BAD_QP_STATE;
	return ibf_status_of(ibf_modify_qp(&qp->qp.ibqp, &attr, IB_QP_STATE, NULL));
}

static void report(struct ib_event *event, void *context)
{
	struct ibf_card_qp *qp = context;

	ibf_card_object_event(qp->card, event->event, qp->number);
}

/* Finds the CQs and the SRQ, whose number is 0 if there is none. */
bool ibf_card_find_neighbours(struct ibf_card_qp *qp, u32 send_cqn, u32 recv_cqn, u32 srqn)
{
	struct ibf_card_cq *send_cq = xa_load(&qp->card->cqs, send_cqn);
	struct ibf_card_cq *recv_cq = xa_load(&qp->card->cqs, recv_cqn);
	struct ibf_card_srq *srq = xa_load(&qp->card->srqs, srqn);

	if (!send_cq || !recv_cq || (srqn && !srq))
		return false;
	qp->qp.ibqp.send_cq = &send_cq->cq.ibcq;
	qp->qp.ibqp.recv_cq = &recv_cq->cq.ibcq;
	qp->qp.ibqp.srq = srqn ? &srq->srq.ibsrq : NULL;
	return true;
}

static void size_queues(const struct ibf_card_qp *qp, struct ib_qp_init_attr *init)
{
	bool mad = init->qp_type == IB_QPT_SMI || init->qp_type == IB_QPT_GSI;

	init->cap.max_send_wr = init->qp_type == IB_QPT_RC ? RC_SEND_WINDOW : 1;
	init->cap.max_send_sge = mad ? IBF_MAD_SGES : qp->send_bytes / IBF_SEGMENT_BYTES;
	init->cap.max_recv_wr = IBF_RECEIVE_WINDOW;
	init->cap.max_recv_sge = BIT(qp->rq.shift) / IBF_SEGMENT_BYTES;
	init->sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR;
	if (init->qp_type == IB_QPT_UD)
		init->create_flags = qp->card->hca->profile.create_flags;
}

static int create(struct ibf_card_qp *qp, u32 port)
{
	struct ib_qp *ibqp = &qp->qp.ibqp;
	struct ib_qp_init_attr init = {
		.qp_type = ibqp->qp_type,
		.port_num = port,
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.srq = ibqp->srq,
	};

	if (max(qp->send_bytes, 1U << qp->rq.shift) > IBF_CARD_WQE_BYTES)
		return -EINVAL;
	ibqp->device = &qp->card->hca->ibdev;
	ibqp->qp_num = qp->number;
	ibqp->pd = ibqp->pd ?: &ibf_card_pd(qp->card)->ibpd;
	ibqp->event_handler = report;
	ibqp->qp_context = qp;
	size_queues(qp, &init);
	qp->qp.sq.host_size = qp->sq.size;
	qp->qp.own_rq.host = qp->rq.size ? &qp->rq : NULL;
	qp->qp.own_rq.host_size = qp->rq.size;
	return ibf_create_qp(ibqp, &init, NULL);
}

/* For one that the HCA does not know */
void ibf_card_free_qp(struct ibf_card_qp *qp)
{
	ibf_ring_destroy(qp->card, &qp->sq.ring);
	ibf_ring_destroy(qp->card, &qp->rq.ring);
	kfree(qp);
}

/* The QP works on for as long as the command takes, which a fault can draw out. */
static void destroy(struct ibf_card_qp *qp)
{
	xa_erase(&qp->card->qps, qp->number);
	ibf_destroy_qp(&qp->qp.ibqp, NULL);
	ibf_card_free_qp(qp);
}

/* For a QP whose number, type, neighbours and queues are set. A failure frees it. */
enum ibf_status ibf_card_install_qp(struct ibf_card_qp *qp, u32 port)
{
	int err = create(qp, port);

	if (err) {
		ibf_card_free_qp(qp);
		return ibf_status_of(err);
	}
	err = xa_insert(&qp->card->qps, qp->number, qp, GFP_KERNEL);
	if (err)
		destroy(qp);
	return ibf_status_of(err);
}

enum ibf_status ibf_card_drop_qp(struct ibf_card *card, struct ibf_command *command)
{
	struct ibf_card_qp *qp = ibf_card_qp_of(card, command);

	if (qp)
		destroy(qp);
	return IBF_OK;
}

bool ibf_card_qps_use(struct ibf_card *card, const void *cq_or_srq)
{
	struct ibf_card_qp *qp;
	unsigned long number;

	xa_for_each(&card->qps, number, qp) {
		const struct ib_qp *ibqp = &qp->qp.ibqp;

		if (ibqp->send_cq == cq_or_srq || ibqp->recv_cq == cq_or_srq ||
		    ibqp->srq == cq_or_srq)
			return true;
	}
	return false;
}

void ibf_card_forget_qps(struct ibf_card *card)
{
	struct ibf_card_qp *qp;
	unsigned long number;

	xa_for_each(&card->qps, number, qp)
		destroy(qp);
}
