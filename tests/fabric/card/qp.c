// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Outside its paths and queues, InfiniHost's context is laid out as mlx4's. */

#include <linux/bitfield.h>

#include "card/cq.h"
#include "card/qp.h"
#include "card/receive.h"

#define FLAGS_STATE		GENMASK(31, 28)
#define FLAGS_SERVICE		GENMASK(18, 16)
#define MTU_MSGMAX_MTU		GENMASK(7, 5)
#define PARAMS1_RETRIES		GENMASK(18, 16)
#define PSN_RNR_TIMER		GENMASK(28, 24)
#define SRQN_VALID		BIT(24)
#define AV_GRH			0x80
#define AV_TRAFFIC_CLASS	GENMASK(27, 20)

/* What the HCA holds of a connection's sends. A datagram is fetched only when its turn comes. */
#define RC_SEND_WINDOW		32

struct qp_mailbox {
	__be32 changes;
	__be32 reserved;
	struct mlx4_qp_context context;
};

void ibf_card_address(struct rdma_ah_attr *to, const struct mlx4_av *from, u8 port, u8 sl)
{
	u32 flow = be32_to_cpu(from->sl_tclass_flowlabel);

	*to = (struct rdma_ah_attr) { .type = RDMA_AH_ATTR_TYPE_IB, .port_num = port, .sl = sl };
	rdma_ah_set_dlid(to, be16_to_cpu(from->dlid));
	rdma_ah_set_path_bits(to, from->g_slid & ~AV_GRH);
	if (!(from->g_slid & AV_GRH))
		return;
	/* InfiniHost numbers the GIDs of both ports in one row. */
	rdma_ah_set_grh(to, NULL, flow & IB_GRH_FLOWLABEL_MASK, from->gid_index % IBF_GUIDS,
			from->hop_limit, FIELD_GET(AV_TRAFFIC_CLASS, flow));
	memcpy(&to->grh.dgid, from->dgid, sizeof(from->dgid));
}

/* QP0 of both ports comes first, and then QP1 of both. InfiniHost says each half apart. */
enum ibf_status ibf_card_place_special_qps(struct ibf_card *card, struct ibf_command *command)
{
	if (!command->variant)
		card->first_special_qp = command->number;
	return IBF_OK;
}

static int access_flags(const struct mlx4_qp_context *context)
{
	u32 params = be32_to_cpu(context->params2);

	return (params & MLX4_QP_BIT_RRE ? IB_ACCESS_REMOTE_READ : 0) |
	       (params & MLX4_QP_BIT_RWE ? IB_ACCESS_REMOTE_WRITE : 0);
}

static void decode(struct ibf_card_qp *qp, const struct mlx4_qp_context *context,
		   struct ib_qp_attr *attr)
{
	struct ibf_card_path path = qp->card->model->path(context);

	*attr = (struct ib_qp_attr) {
		/* ConnectX is told the port only on the way to RTR. */
		.port_num = path.port ?: qp->qp.nic ? qp->qp.nic->port->number : 1,
		.pkey_index = path.pkey_index % IBF_PKEYS,
		.qkey = be32_to_cpu(context->qkey),
		.qp_access_flags = access_flags(context),
		.path_mtu = FIELD_GET(MTU_MSGMAX_MTU, context->mtu_msgmax),
		.dest_qp_num = be24_to_cpu(context->remote_qpn),
		.rq_psn = be24_to_cpu(context->rnr_nextrecvpsn),
		.min_rnr_timer = FIELD_GET(PSN_RNR_TIMER, be32_to_cpu(context->rnr_nextrecvpsn)),
		.sq_psn = be24_to_cpu(context->next_send_psn),
		.timeout = path.timeout,
		.retry_cnt = FIELD_GET(PARAMS1_RETRIES, be32_to_cpu(context->params1)),
		.rnr_retry = path.rnr_retry,
	};
	ibf_card_address(&attr->ah_attr, path.address, attr->port_num, path.sl);
}

static const struct transition {
	u16 op;
	enum ib_qp_state from, to;
	int mask;	/* what it always sets ... */
	int rc_mask;	/* ... and besides for a connection */
} transitions[] = {
	{ MLX4_CMD_RST2INIT_QP, IB_QPS_RESET, IB_QPS_INIT,
	  IB_QP_PORT | IB_QP_PKEY_INDEX | IB_QP_QKEY, IB_QP_ACCESS_FLAGS },
	{ MLX4_CMD_INIT2INIT_QP, IB_QPS_INIT, IB_QPS_INIT, IB_QP_PORT },
	{ MLX4_CMD_INIT2RTR_QP, IB_QPS_INIT, IB_QPS_RTR, IB_QP_PORT,
	  IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN | IB_QP_MIN_RNR_TIMER },
	{ MLX4_CMD_RTR2RTS_QP, IB_QPS_RTR, IB_QPS_RTS, IB_QP_SQ_PSN,
	  IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY },
	{ MLX4_CMD_RTS2RTS_QP, IB_QPS_RTS, IB_QPS_RTS },
	{ MLX4_CMD_SQERR2RTS_QP, IB_QPS_SQE, IB_QPS_RTS },
};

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

static enum ibf_status move(struct ibf_card_qp *qp, const struct ibf_command *command)
{
	const struct transition *transition = transitions;
	const struct qp_mailbox *box = command->box;
	struct ibf_hca *hca = qp->qp.hca;
	struct ib_qp_attr attr;
	int mask;

	while (transition->op != command->op)
		transition++;
	if (hca->health == IBF_DEAD)
		return IBF_INTERNAL_ERROR;
	if (qp->qp.state != transition->from) {
		/* A QP can fail at any moment, so that alone is not the consumer's fault. */
		if (qp->qp.state != IB_QPS_ERR)
			ibf_qp_violation(&qp->qp, IBF_RULE_BAD_TRANSITION,
					 "not in the state that was assumed");
		return IBF_BAD_QP_STATE;
	}
	decode(qp, &box->context, &attr);
	mask = attribute_mask(&qp->qp, transition, be32_to_cpu(box->changes));
	if (!ibf_qp_values_are_valid(&qp->qp, &attr, mask)) {
		ibf_qp_violation(&qp->qp, IBF_RULE_BAD_TRANSITION, "a value is out of range");
		return IBF_BAD_PARAM;
	}
	ibf_qp_move(&qp->qp, transition->to, &attr, mask);
	qp->send_failed = false;
	return IBF_OK;
}

static struct ibf_card_qp *find(struct ibf_card *card, const struct ibf_command *command)
{
	return xa_load(&card->qps, command->number & IBF_24_BITS);
}

enum ibf_status ibf_card_move_qp(struct ibf_card *card, struct ibf_command *command)
{
	struct ibf_card_qp *qp = find(card, command);
	enum ibf_status status;

	if (!qp)
		return IBF_BAD_QP_STATE;
	status = ibf_status_of(ibf_verb_enter(card->hca, IBF_MODIFY_QP, qp->qp.owner));
	spin_lock_irq(&ibf_lock);
	status = status ?: move(qp, command);
	spin_unlock_irq(&ibf_lock);
	return status;
}

enum ibf_status ibf_card_fail_qp(struct ibf_card *card, struct ibf_command *command)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct ibf_card_qp *qp = find(card, command);

	if (!qp)
		return IBF_BAD_QP_STATE;
	return ibf_status_of(ibf_modify_qp(&qp->qp.ibqp, &attr, IB_QP_STATE, NULL));
}

static void report(struct ib_event *event, void *context)
{
	struct ibf_card_qp *qp = context;

	ibf_card_object_event(qp->card, event->event, qp->number);
}

static enum ib_qp_type qp_type(u32 special, const struct mlx4_qp_context *context)
{
	u8 service = FIELD_GET(FLAGS_SERVICE, be32_to_cpu(context->flags));

	if (special < 2 * IBF_HCA_PORTS)
		return special < IBF_HCA_PORTS ? IB_QPT_SMI : IB_QPT_GSI;
	return service == MLX4_QP_ST_RC ? IB_QPT_RC : service == MLX4_QP_ST_UD ? IB_QPT_UD :
										 IB_QPT_MAX;
}

static bool find_neighbours(struct ibf_card *card, const struct mlx4_qp_context *context,
			    struct ib_qp_init_attr *init)
{
	struct ibf_card_cq *send_cq = xa_load(&card->cqs, be24_to_cpu(context->cqn_send));
	struct ibf_card_cq *recv_cq = xa_load(&card->cqs, be24_to_cpu(context->cqn_recv));
	struct ibf_card_srq *srq = xa_load(&card->srqs, be24_to_cpu(context->srqn));
	bool shares = be32_to_cpu(context->srqn) & SRQN_VALID;

	if (!send_cq || !recv_cq || (shares && !srq))
		return false;
	init->send_cq = &send_cq->cq.ibcq;
	init->recv_cq = &recv_cq->cq.ibcq;
	init->srq = shares ? &srq->srq.ibsrq : NULL;
	return true;
}

static void size_queues(const struct ibf_card_qp *qp, struct ib_qp_init_attr *init)
{
	bool mad = init->qp_type == IB_QPT_SMI || init->qp_type == IB_QPT_GSI;

	init->cap.max_send_wr = init->qp_type == IB_QPT_RC ? RC_SEND_WINDOW : 1;
	init->cap.max_send_sge = mad ? IBF_MAD_SGES : BIT(qp->sq.shift) / IBF_SEGMENT_BYTES;
	init->cap.max_recv_wr = IBF_RECEIVE_WINDOW;
	init->cap.max_recv_sge = BIT(qp->rq.shift) / IBF_SEGMENT_BYTES;
	init->sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR;
	if (init->qp_type == IB_QPT_UD)
		init->create_flags = qp->card->hca->profile.create_flags;
}

static int create(struct ibf_card_qp *qp, const struct mlx4_qp_context *context)
{
	struct ibf_card *card = qp->card;
	u32 special = qp->number - card->first_special_qp;
	struct ib_qp_init_attr init = {
		.qp_type = qp_type(special, context),
		.port_num = 1 + special % IBF_HCA_PORTS,
	};
	struct ib_qp *ibqp = &qp->qp.ibqp;

	if (!find_neighbours(card, context, &init))
		return -EINVAL;
	ibqp->device = &card->hca->ibdev;
	ibqp->qp_num = qp->number;
	ibqp->qp_type = init.qp_type;
	ibqp->pd = ibf_qp_is_mad(&qp->qp) ? &card->core_pd.ibpd : &card->client_pd.ibpd;
	ibqp->send_cq = init.send_cq;
	ibqp->recv_cq = init.recv_cq;
	ibqp->srq = init.srq;
	ibqp->event_handler = report;
	ibqp->qp_context = qp;
	if (!card->model->find_queues(qp, context) ||
	    BIT(max(qp->sq.shift, qp->rq.shift)) > IBF_CARD_WQE_BYTES)
		return -EINVAL;
	size_queues(qp, &init);
	qp->qp.sq.host_size = qp->sq.size;
	qp->qp.own_rq.host = init.srq ? NULL : &qp->rq;
	qp->qp.own_rq.host_size = qp->rq.size;
	return ibf_create_qp(ibqp, &init, NULL);
}

/* The QP works on for as long as the command takes, which a fault can draw out. */
static void destroy(struct ibf_card_qp *qp)
{
	xa_erase(&qp->card->qps, qp->number);
	ibf_destroy_qp(&qp->qp.ibqp, NULL);
	kfree(qp);
}

enum ibf_status ibf_card_add_qp(struct ibf_card *card, struct ibf_command *command)
{
	const struct qp_mailbox *box = command->box;
	enum ibf_status status;
	struct ibf_card_qp *qp;

	if (find(card, command))
		return IBF_BAD_QP_STATE;
	qp = kzalloc(sizeof(*qp), GFP_KERNEL);
	if (!qp)
		return IBF_INTERNAL_ERROR;
	qp->card = card;
	qp->number = command->number & IBF_24_BITS;
	status = ibf_status_of(create(qp, &box->context));
	if (status) {
		kfree(qp);
		return status;
	}
	status = ibf_status_of(xa_insert(&card->qps, qp->number, qp, GFP_KERNEL)) ?:
		 ibf_card_move_qp(card, command);
	if (status)
		destroy(qp);
	return status;
}

enum ibf_status ibf_card_drop_qp(struct ibf_card *card, struct ibf_command *command)
{
	struct ibf_card_qp *qp = find(card, command);

	if (qp)
		destroy(qp);
	return IBF_OK;
}

/* Of the context, it gives only what a kernel consumer asks for. */
enum ibf_status ibf_card_query_qp(struct ibf_card *card, struct ibf_command *command)
{
	struct ibf_card_qp *qp = find(card, command);
	struct qp_mailbox *box = command->box;
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;
	u32 state;
	int err;

	if (!qp)
		return IBF_OK;
	err = ibf_query_qp(&qp->qp.ibqp, &attr, 0, &init);
	if (err)
		return ibf_status_of(err);
	state = attr.qp_state == IB_QPS_SQE ? MLX4_QP_STATE_SQER : (u32)attr.qp_state;
	box->context.flags = cpu_to_be32(FIELD_PREP(FLAGS_STATE, state));
	box->context.qkey = cpu_to_be32(attr.qkey);
	box->context.remote_qpn = cpu_to_be32(attr.dest_qp_num);
	box->context.next_send_psn = cpu_to_be32(attr.sq_psn);
	box->context.rnr_nextrecvpsn = cpu_to_be32(attr.rq_psn);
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
