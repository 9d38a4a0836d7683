// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Outside its paths and queues, InfiniHost's context is laid out as mlx4's. */

#include <linux/bitfield.h>

#include "card/context.h"

#define FLAGS_STATE		GENMASK(31, 28)
#define FLAGS_SERVICE		GENMASK(18, 16)
#define MTU_MSGMAX_MTU		GENMASK(7, 5)
#define PARAMS1_RETRIES		GENMASK(18, 16)
#define PSN_RNR_TIMER		GENMASK(28, 24)
#define SRQN_VALID		BIT(24)
#define AV_GRH			0x80
#define AV_TRAFFIC_CLASS	GENMASK(27, 20)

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
		.port_num = ibf_card_qp_port(qp, path.port),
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

enum ibf_status ibf_card_move_qp(struct ibf_card *card, struct ibf_command *command)
{
	static const u16 ops[] = {
		[IBF_RST2INIT] = MLX4_CMD_RST2INIT_QP, [IBF_INIT2INIT] = MLX4_CMD_INIT2INIT_QP,
		[IBF_INIT2RTR] = MLX4_CMD_INIT2RTR_QP, [IBF_RTR2RTS] = MLX4_CMD_RTR2RTS_QP,
		[IBF_RTS2RTS] = MLX4_CMD_RTS2RTS_QP, [IBF_SQERR2RTS] = MLX4_CMD_SQERR2RTS_QP,
	};
	struct ibf_card_qp *qp = ibf_card_qp_of(card, command);
	const struct qp_mailbox *box = command->box;
	enum ibf_transition transition = 0;
	struct ib_qp_attr attr;

	if (!qp)
		return IBF_BAD_QP_STATE;
	while (ops[transition] != command->op)
		transition++;
	decode(qp, &box->context, &attr);
	return ibf_card_change_qp(qp, transition, &attr, be32_to_cpu(box->changes));
}

static enum ib_qp_type qp_type(u32 special, const struct mlx4_qp_context *context)
{
	u8 service = FIELD_GET(FLAGS_SERVICE, be32_to_cpu(context->flags));

	if (special < 2 * IBF_HCA_PORTS)
		return special < IBF_HCA_PORTS ? IB_QPT_SMI : IB_QPT_GSI;
	return service == MLX4_QP_ST_RC ? IB_QPT_RC : service == MLX4_QP_ST_UD ? IB_QPT_UD :
										 IB_QPT_MAX;
}

static bool describe(struct ibf_card_qp *qp, const struct mlx4_qp_context *context)
{
	u32 srqn = be32_to_cpu(context->srqn) & SRQN_VALID ? be24_to_cpu(context->srqn) : 0;

	qp->qp.ibqp.qp_type = qp_type(qp->number - qp->card->first_special_qp, context);
	if (!ibf_card_find_neighbours(qp, be24_to_cpu(context->cqn_send),
				      be24_to_cpu(context->cqn_recv), srqn) ||
	    !qp->card->model->find_queues(qp, context))
		return false;
	qp->send_bytes = BIT(qp->sq.shift);
	return true;
}

enum ibf_status ibf_card_add_qp(struct ibf_card *card, struct ibf_command *command)
{
	const struct qp_mailbox *box = command->box;
	enum ibf_status status;
	struct ibf_card_qp *qp;
	u32 port;

	if (ibf_card_qp_of(card, command))
		return IBF_BAD_QP_STATE;
	qp = kzalloc(sizeof(*qp), GFP_KERNEL);
	if (!qp)
		return IBF_INTERNAL_ERROR;
	qp->card = card;
	qp->number = command->number & IBF_24_BITS;
	if (!describe(qp, &box->context)) {
		ibf_card_free_qp(qp);
		return IBF_BAD_PARAM;
	}
	port = 1 + (qp->number - card->first_special_qp) % IBF_HCA_PORTS;
	status = ibf_card_install_qp(qp, port) ?: ibf_card_move_qp(card, command);
	if (status)
		ibf_card_drop_qp(card, command);
	return status;
}

/* Of the context, it gives only what a kernel consumer asks for. */
enum ibf_status ibf_card_query_qp(struct ibf_card *card, struct ibf_command *command)
{
	struct ibf_card_qp *qp = ibf_card_qp_of(card, command);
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
