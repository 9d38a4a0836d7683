// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The commands for ConnectX-5's QPs, and the senders and receivers that mlx5 calls SQ and RQ. */

#include <linux/mlx5/qp.h>

#include "card/cq.h"
#include "card/receive.h"
#include "hca/mcast.h"
#include "mlx5/object.h"
#include "mlx5/queue.h"

#define UNDERLAY_MODE	2	/* of a QP's offloads; 1 is checksums and LSO */
#define SEND_RECORD	(MLX5_SND_DBR * sizeof(__be32))

#define QPC(field)	MLX5_GET(qpc, context, field)
#define PATH(field)	QPC(primary_address_path.field)

static enum ib_qp_type qp_type(void *context)
{
	switch (QPC(st)) {
	case MLX5_QP_ST_RC:
		return IB_QPT_RC;
	case MLX5_QP_ST_UD:
	case MLX5_QP_ST_REG_UMR:
		return IB_QPT_UD;
	case MLX5_QP_ST_QP0:
		return IB_QPT_SMI;
	case MLX5_QP_ST_QP1:
		return IB_QPT_GSI;
	default:
		return IB_QPT_MAX;
	}
}

/* Linux 6.1 makes a QP for registering memory at once. It and its CQ are no client's. */
static void give_to_core(struct ibf_card_qp *qp)
{
	struct ibf_cq *cq = to_cq(qp->qp.ibqp.send_cq);

	qp->qp.ibqp.pd = &qp->card->core_pd.ibpd;
	ibf_object_destroyed(cq->owner, IBF_OBJ_CQ);
	cq->owner = qp->card->core_pd.owner;
	ibf_object_created(cq->owner, IBF_OBJ_CQ);
}

/* Both queues share a ring, and the receives are first. */
static bool take_queues(struct ibf_card_qp *qp, struct ibf_message *message, void *context)
{
	u64 records = MLX5_GET64(qpc, context, dbr_addr);

	if (QPC(rq_type) == MLX5_NON_ZERO_RQ)
		qp->rq = (struct ibf_work_queue) {
			.size = BIT(QPC(log_rq_size)),
			.shift = ilog2(IBF_SEGMENT_BYTES) + QPC(log_rq_stride),
			.record = records,
		};
	qp->sq = (struct ibf_work_queue) {
		.start = qp->rq.size << qp->rq.shift,
		.size = QPC(no_sq) ? 0 : BIT(QPC(log_sq_size)),
		.shift = ilog2(MLX5_SEND_WQE_BB),
		.record = records + SEND_RECORD,
	};
	if (!ibf_mlx5_take_ring(qp->card, message, MLX5_ADDR_OF(create_qp_in, message->in, pas),
				QPC(log_page_size), qp->sq.start + (qp->sq.size << qp->sq.shift),
				&qp->sq.ring))
		return false;
	qp->rq.ring = qp->sq.ring;
	return true;
}

static bool describe_qp(struct ibf_card_qp *qp, struct ibf_message *message)
{
	void *context = MLX5_ADDR_OF(create_qp_in, message->in, qpc);
	u32 srqn = QPC(rq_type) == MLX5_SRQ_RQ ? QPC(srqn_rmpn_xrqn) : 0;

	qp->qp.ibqp.qp_type = qp_type(context);
	qp->blocks_loopback = QPC(block_lb_mc);
	qp->offloads = QPC(ulp_stateless_offload_mode);
	if (QPC(ulp_stateless_offload_mode) == UNDERLAY_MODE) {
		qp->qp.role = IBF_UNDERLAY;
		return ibf_card_find_neighbours(qp, IBF_MLX5_NO_CQ, IBF_MLX5_NO_CQ, 0);
	}
	/* A queue that the QP lacks may name no CQ. */
	if (!ibf_card_find_neighbours(qp, QPC(cqn_snd) ?: IBF_MLX5_NO_CQ,
				      QPC(cqn_rcv) ?: IBF_MLX5_NO_CQ, srqn))
		return false;
	if (QPC(st) == MLX5_QP_ST_REG_UMR)
		give_to_core(qp);
	return take_queues(qp, message, context);
}

/* One without a TIS takes only NOPs, which the provider posts to get an interrupt. */
static bool describe_sender(struct ibf_card_qp *qp, struct ibf_message *message)
{
	void *context = MLX5_ADDR_OF(create_sq_in, message->in, ctx);
	void *tis = ibf_object(qp->card, IBF_TIS, MLX5_GET(sqc, context, tis_num_0));
	u32 cqn = MLX5_GET(sqc, context, cqn);

	qp->qp.role = IBF_SENDER;
	qp->offloads = MLX5_GET(sqc, context, tis_lst_sz);
	if ((qp->offloads && !tis) || !ibf_card_find_neighbours(qp, cqn, cqn, 0) ||
	    !ibf_mlx5_take_queue(qp->card, message, MLX5_ADDR_OF(sqc, context, wq), &qp->sq))
		return false;
	qp->sq.record += SEND_RECORD;
	if (qp->offloads)
		qp->qp.underlay = MLX5_GET(create_tis_in, tis, ctx.underlay_qpn);
	return true;
}

static bool describe_receiver(struct ibf_card_qp *qp, struct ibf_message *message)
{
	void *context = MLX5_ADDR_OF(create_rq_in, message->in, ctx);
	u32 cqn = MLX5_GET(rqc, context, cqn);

	qp->qp.role = IBF_RECEIVER;
	return MLX5_GET(rqc, context, wq.wq_type) == MLX5_WQ_TYPE_CYCLIC &&
	       ibf_card_find_neighbours(qp, cqn, cqn, 0) &&
	       ibf_mlx5_take_queue(qp->card, message, MLX5_ADDR_OF(rqc, context, wq), &qp->rq);
}

static bool describe(struct ibf_card_qp *qp, struct ibf_message *message)
{
	qp->qp.ibqp.qp_type = IB_QPT_UD;
	qp->send_bytes = IBF_CARD_WQE_BYTES;
	switch (message->command.op) {
	case MLX5_CMD_OP_CREATE_SQ:
		return describe_sender(qp, message);
	case MLX5_CMD_OP_CREATE_RQ:
		return describe_receiver(qp, message);
	default:
		return describe_qp(qp, message);
	}
}

static enum ibf_status add_qp(struct ibf_card *card, struct ibf_message *message)
{
	struct ibf_card_qp *qp = kzalloc(sizeof(*qp), GFP_KERNEL);
	bool second_port;

	if (!qp)
		return IBF_INTERNAL_ERROR;
	qp->card = card;
	qp->number = card->hca->next_qpn++;
	ibf_message_answer(message, qp->number);
	if (!describe(qp, message)) {
		ibf_card_free_qp(qp);
		return IBF_BAD_PARAM;
	}
	/* The port is not given yet, but ib_core makes QP0 and QP1 in the order of the ports. */
	second_port = ibf_hca_nic(card->hca, 1)->mad_qps[qp->qp.ibqp.qp_type == IB_QPT_GSI];
	return ibf_card_install_qp(qp, 1 + second_port);
}

static void decode_path(void *context, struct rdma_ah_attr *to, u8 port)
{
	*to = (struct rdma_ah_attr) { .type = RDMA_AH_ATTR_TYPE_IB, .port_num = port };
	rdma_ah_set_sl(to, PATH(sl));
	rdma_ah_set_dlid(to, PATH(rlid));
	rdma_ah_set_path_bits(to, PATH(mlid));
	if (!PATH(grh))
		return;
	rdma_ah_set_grh(to, NULL, PATH(flow_label), PATH(src_addr_index) % IBF_GUIDS,
			PATH(hop_limit), PATH(tclass));
	rdma_ah_set_dgid_raw(to, MLX5_ADDR_OF(qpc, context, primary_address_path.rgid_rip));
}

static void decode(struct ibf_card_qp *qp, void *context, struct ib_qp_attr *attr)
{
	*attr = (struct ib_qp_attr) {
		.port_num = ibf_card_qp_port(qp, PATH(vhca_port_num)),
		.pkey_index = PATH(pkey_index) % IBF_PKEYS,
		.qkey = QPC(q_key),
		.qp_access_flags = (QPC(rre) ? IB_ACCESS_REMOTE_READ : 0) |
				   (QPC(rwe) ? IB_ACCESS_REMOTE_WRITE : 0),
		.path_mtu = QPC(mtu),
		.dest_qp_num = QPC(remote_qpn),
		.rq_psn = QPC(next_rcv_psn),
		.min_rnr_timer = QPC(min_rnr_nak),
		.sq_psn = QPC(next_send_psn),
		.timeout = PATH(ack_timeout),
		.retry_cnt = QPC(retry_count),
		.rnr_retry = QPC(rnr_retry),
	};
	decode_path(context, &attr->ah_attr, attr->port_num);
}

static enum ibf_status move_qp(struct ibf_card *card, struct ibf_message *message)
{
	static const u16 ops[] = {
		[IBF_RST2INIT] = MLX5_CMD_OP_RST2INIT_QP,
		[IBF_INIT2INIT] = MLX5_CMD_OP_INIT2INIT_QP,
		[IBF_INIT2RTR] = MLX5_CMD_OP_INIT2RTR_QP, [IBF_RTR2RTS] = MLX5_CMD_OP_RTR2RTS_QP,
		[IBF_RTS2RTS] = MLX5_CMD_OP_RTS2RTS_QP, [IBF_SQERR2RTS] = MLX5_CMD_OP_SQERR2RTS_QP,
	};
	struct ibf_card_qp *qp = ibf_card_qp_of(card, &message->command);
	enum ibf_transition transition = 0;
	struct ib_qp_attr attr;

	if (!qp)
		return IBF_BAD_STATE;
	while (ops[transition] != message->command.op)
		transition++;
	decode(qp, MLX5_ADDR_OF(rst2init_qp_in, message->in, qpc), &attr);
	return ibf_card_change_qp(qp, transition, &attr,
				  MLX5_GET(rst2init_qp_in, message->in, opt_param_mask));
}

/* Makes a move that needs no attributes. After a reset, both queues start from their beginning. */
static enum ibf_status force(struct ibf_card *card, struct ibf_message *message,
			     enum ib_qp_state to)
{
	struct ibf_card_qp *qp = ibf_card_qp_of(card, &message->command);
	struct ib_qp_attr attr = { .port_num = 1 };

	if (!qp)
		return IBF_BAD_STATE;
	spin_lock_irq(&ibf_lock);
	ibf_qp_move(&qp->qp, to, &attr, to == IB_QPS_RTS ? IB_QP_PORT : 0);
	if (to == IB_QPS_RESET) {
		qp->qp.sq.waiting = 0;
		qp->qp.own_rq.waiting = 0;
		qp->sq.announced = 0;
		qp->sq.next = 0;
		qp->rq.announced = 0;
		qp->rq.next = 0;
	}
	spin_unlock_irq(&ibf_lock);
	return IBF_OK;
}

static enum ibf_status reset_qp(struct ibf_card *card, struct ibf_message *message)
{
	return force(card, message, IB_QPS_RESET);
}

static enum ibf_status fail_qp(struct ibf_card *card, struct ibf_message *message)
{
	struct ibf_card_qp *qp = ibf_card_qp_of(card, &message->command);
	int err = qp ? ibf_verb_enter(card->hca, IBF_MODIFY_QP, qp->qp.owner) : 0;

	return ibf_status_of(err) ?: force(card, message, IB_QPS_ERR);
}

/* A sender or a receiver is reset, ready or in error. Both have their state in the same place. */
static enum ibf_status move_queue(struct ibf_card *card, struct ibf_message *message)
{
	u8 to = MLX5_GET(modify_sq_in, message->in, ctx.state);

	static_assert(__mlx5_bit_off(modify_sq_in, ctx.state) ==
		      __mlx5_bit_off(modify_rq_in, ctx.state));
	return force(card, message, to == MLX5_SQC_STATE_RST ? IB_QPS_RESET :
				    to == MLX5_SQC_STATE_RDY ? IB_QPS_RTS : IB_QPS_ERR);
}

static enum ibf_status query_queue(struct ibf_card *card, struct ibf_message *message)
{
	struct ibf_card_qp *qp = ibf_card_qp_of(card, &message->command);
	enum ib_qp_state state;

	if (!qp)
		return IBF_BAD_STATE;
	state = READ_ONCE(qp->qp.state);
	MLX5_SET(query_sq_out, message->out, sq_context.state,
		 state == IB_QPS_RESET ? MLX5_SQC_STATE_RST :
		 state == IB_QPS_RTS ? MLX5_SQC_STATE_RDY : MLX5_SQC_STATE_ERR);
	return IBF_OK;
}

/* Of the context, it gives only what a kernel consumer asks for. */
static enum ibf_status query_qp(struct ibf_card *card, struct ibf_message *message)
{
	struct ibf_card_qp *qp = ibf_card_qp_of(card, &message->command);
	void *context = MLX5_ADDR_OF(query_qp_out, message->out, qpc);
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;
	int err = qp ? ibf_query_qp(&qp->qp.ibqp, &attr, 0, &init) : -EINVAL;

	if (err)
		return ibf_status_of(err);
	MLX5_SET(qpc, context, state,
		 attr.qp_state == IB_QPS_SQE ? MLX5_QP_STATE_SQER : (u32)attr.qp_state);
	MLX5_SET(qpc, context, q_key, attr.qkey);
	MLX5_SET(qpc, context, remote_qpn, attr.dest_qp_num);
	MLX5_SET(qpc, context, primary_address_path.pkey_index, attr.pkey_index);
	MLX5_SET(qpc, context, primary_address_path.vhca_port_num, attr.port_num);
	return IBF_OK;
}

static enum ibf_status drop_qp(struct ibf_card *card, struct ibf_message *message)
{
	return ibf_card_drop_qp(card, &message->command);
}

static enum ibf_status attach_or_detach(struct ibf_card *card, struct ibf_message *message)
{
	const void *mgid = MLX5_ADDR_OF(attach_to_mcg_in, message->in, multicast_gid);
	struct ibf_card_qp *qp = ibf_card_qp_of(card, &message->command);
	struct ibf_member member;

	if (!qp)
		return IBF_BAD_STATE;
	member = (struct ibf_member) { qp->qp.owner, qp->number, qp->blocks_loopback };
	if (message->command.op == MLX5_CMD_OP_ATTACH_TO_MCG)
		return ibf_status_of(ibf_mcast_add(card->hca, mgid, 0, &member));
	return ibf_status_of(ibf_mcast_remove(card->hca, mgid, &member));
}

/* The other variant takes the table away. */
static enum ibf_status set_root(struct ibf_card *card, struct ibf_message *message)
{
	struct ibf_card_qp *qp = xa_load(&card->qps, MLX5_GET(set_flow_table_root_in, message->in,
							      underlay_qpn));
	u32 table = MLX5_GET(set_flow_table_root_in, message->in, table_id);

	if (!qp || qp->qp.role != IBF_UNDERLAY)
		return IBF_BAD_STATE;
	WRITE_ONCE(qp->root, message->command.variant ? 0 : table);
	return IBF_OK;
}

const struct ibf_mlx5_handler ibf_mlx5_qp_commands[] = {
	{ MLX5_CMD_OP_CREATE_QP, add_qp },
	{ MLX5_CMD_OP_RST2INIT_QP, move_qp },
	{ MLX5_CMD_OP_INIT2INIT_QP, move_qp },
	{ MLX5_CMD_OP_INIT2RTR_QP, move_qp },
	{ MLX5_CMD_OP_RTR2RTS_QP, move_qp },
	{ MLX5_CMD_OP_RTS2RTS_QP, move_qp },
	{ MLX5_CMD_OP_SQERR2RTS_QP, move_qp },
	{ MLX5_CMD_OP_2ERR_QP, fail_qp },
	{ MLX5_CMD_OP_2RST_QP, reset_qp },
	{ MLX5_CMD_OP_QUERY_QP, query_qp },
	{ MLX5_CMD_OP_DESTROY_QP, drop_qp },
	{ MLX5_CMD_OP_CREATE_SQ, add_qp },
	{ MLX5_CMD_OP_MODIFY_SQ, move_queue },
	{ MLX5_CMD_OP_QUERY_SQ, query_queue },
	{ MLX5_CMD_OP_DESTROY_SQ, drop_qp },
	{ MLX5_CMD_OP_CREATE_RQ, add_qp },
	{ MLX5_CMD_OP_MODIFY_RQ, move_queue },
	{ MLX5_CMD_OP_QUERY_RQ, query_queue },
	{ MLX5_CMD_OP_DESTROY_RQ, drop_qp },
	{ MLX5_CMD_OP_ATTACH_TO_MCG, attach_or_detach },
	{ MLX5_CMD_OP_DETACH_FROM_MCG, attach_or_detach },
	{ MLX5_CMD_OP_SET_FLOW_TABLE_ROOT, set_root },
	{}
};
