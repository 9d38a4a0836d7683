// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A send queue counts blocks: announced is how many the card has seen, and next the oldest. */

#include <linux/bitfield.h>
#include <linux/mlx5/qp.h>

#include "card/receive.h"
#include "hca/ah.h"
#include "mlx5/send.h"

#define CONTROL_OPCODE		GENMASK(7, 0)
#define CONTROL_BLOCK		GENMASK(23, 8)
#define CONTROL_SEGMENTS	GENMASK(5, 0)
#define CONTROL_QPN		GENMASK(31, 8)
#define AV_SL			GENMASK(3, 0)
#define AV_PATH_BITS		GENMASK(6, 0)
#define AV_GRH			BIT(30)
#define AV_GID_INDEX		GENMASK(27, 20)

/* The start of a datagram. One without offloads has its data in place of the padding. */
struct datagram {
	struct mlx5_wqe_ctrl_seg control;
	struct mlx5_av av;
	u8 padding[16];
	struct mlx5_wqe_eth_seg offloads;
};

struct request {
	struct ib_ud_wr ud;
	struct ibf_ah ah;
	struct ib_sge sges[IBF_CARD_SGES];
};

static void read_block(struct ibf_card_qp *qp, u16 block, void *to)
{
	u32 offset = qp->sq.start + (block % qp->sq.size) * MLX5_SEND_WQE_BB;

	if (!ibf_card_dma(qp->qp.hca, ibf_ring_address(qp->card, &qp->sq.ring, offset), to,
			  MLX5_SEND_WQE_BB, false))
		memset(to, 0, MLX5_SEND_WQE_BB);
}

static u32 request_bytes(const struct mlx5_wqe_ctrl_seg *control)
{
	return FIELD_GET(CONTROL_SEGMENTS, be32_to_cpu(control->qpn_ds)) * IBF_SEGMENT_BYTES;
}

static u16 request_blocks(const struct mlx5_wqe_ctrl_seg *control)
{
	return DIV_ROUND_UP(request_bytes(control), MLX5_SEND_WQE_BB) ?: 1;
}

static u32 count_requests(struct ibf_card_qp *qp, u16 posted)
{
	u32 count = 0;

	for (; (u16)(posted - qp->sq.announced - 1) < qp->sq.size; count++) {
		read_block(qp, qp->sq.announced, qp->card->wqe);
		qp->sq.announced += request_blocks((void *)qp->card->wqe);
	}
	return count;
}

/* A doorbell names the queue. The count of blocks in host memory says how far it is filled. */
void ibf_mlx5_send_doorbell(struct ibf_card *card, u32 number)
{
	struct ibf_card_qp *qp = ibf_card_rung_qp(card, number);
	__be32 posted;

	if (!qp || !ibf_card_dma(card->hca, qp->sq.record, &posted, sizeof(posted), false))
		return;
	if ((u16)(be32_to_cpu(posted) - qp->sq.next) > qp->sq.size) {
		ibf_qp_violation(&qp->qp, IBF_RULE_SQ_FULL, "a send has overwritten another");
	} else if (qp->qp.role == IBF_SENDER && !qp->qp.underlay) {
		/* No fault holds up the provider's own NOPs, and they count as no sends. */
		qp->qp.sq.waiting += count_requests(qp, be32_to_cpu(posted));
		ibf_sq_fetch(&qp->qp);
	} else {
		ibf_card_announce_sends(qp, count_requests(qp, be32_to_cpu(posted)));
	}
}

struct ibf_card_send ibf_mlx5_next_send(struct ibf_card_qp *qp)
{
	const struct mlx5_wqe_ctrl_seg *control = (void *)qp->card->wqe;
	u16 first = qp->sq.next;

	read_block(qp, first, qp->card->wqe);
	for (u16 i = 1; i < request_blocks(control); i++)
		read_block(qp, first + i, qp->card->wqe + i * MLX5_SEND_WQE_BB);
	qp->sq.next += request_blocks(control);
	return (struct ibf_card_send) {
		.id = first,
		.len = request_bytes(control),
		.opcode = FIELD_GET(CONTROL_OPCODE, be32_to_cpu(control->opmod_idx_opcode)),
	};
}

/* QP1 too has only the P_Key of its context. */
static void take_address(struct ibf_qp *qp, const struct mlx5_av *av, struct request *request)
{
	struct rdma_ah_attr *to = &request->ah.attr;
	u32 route = be32_to_cpu(av->grh_gid_fl);

	request->ud.remote_qpn = be24_to_cpu(av->dqp_dct);
	request->ud.remote_qkey = be32_to_cpu(av->key.qkey.qkey);
	request->ud.pkey_index = qp->attr.pkey_index;
	*to = (struct rdma_ah_attr) {
		.type = RDMA_AH_ATTR_TYPE_IB,
		.port_num = qp->nic->port->number,
		.sl = FIELD_GET(AV_SL, av->stat_rate_sl),
		.ib.dlid = be16_to_cpu(av->rlid),
		.ib.src_path_bits = FIELD_GET(AV_PATH_BITS, av->fl_mlid),
	};
	if (!(route & AV_GRH))
		return;
	rdma_ah_set_grh(to, NULL, route & IB_GRH_FLOWLABEL_MASK,
			FIELD_GET(AV_GID_INDEX, route) % IBF_GUIDS, av->hop_limit, av->tclass);
	memcpy(&to->grh.dgid, av->rgid, sizeof(av->rgid));
}

/* Returns where the data starts. A sender has headers inline even without LSO. */
static u32 take_offloads(struct datagram *wqe, struct request *request)
{
	const u32 headers = offsetof(struct datagram, offloads.inline_hdr.start);

	if (wqe->offloads.cs_flags & MLX5_ETH_WQE_L4_CSUM)
		request->ud.wr.send_flags |= IB_SEND_IP_CSUM;
	request->ud.mss = be16_to_cpu(wqe->offloads.mss);
	request->ud.hlen = be16_to_cpu(wqe->offloads.inline_hdr.sz);
	request->ud.header = (void *)wqe + headers;
	return ALIGN(headers + request->ud.hlen, IBF_SEGMENT_BYTES);
}

static bool parse(struct ibf_card_qp *qp, const struct ibf_card_send *send, struct request *request)
{
	bool connected = qp->qp.ibqp.qp_type == IB_QPT_RC;
	struct datagram *wqe = (void *)qp->card->wqe;
	struct ib_send_wr *wr = &request->ud.wr;
	u32 offset = sizeof(wqe->control);

	if (send->opcode == MLX5_OPCODE_LSO && (qp->offloads || connected))
		wr->opcode = IB_WR_LSO;
	else if (send->opcode != MLX5_OPCODE_SEND)
		return false;
	if (!connected) {
		take_address(&qp->qp, &wqe->av, request);
		offset = qp->offloads ? take_offloads(wqe, request) :
					offsetof(struct datagram, padding);
	}
	for (; offset < send->len; offset += IBF_SEGMENT_BYTES) {
		const struct mlx4_wqe_data_seg *segment = (void *)wqe + offset;

		if (be32_to_cpu(segment->byte_count) & MLX5_INLINE_SEG)
			return false;
		request->sges[wr->num_sge++] = ibf_card_sge(qp->card, segment);
	}
	return offset == send->len;
}

/* A sender uses the keys of its underlay QP, and sends nothing while that is not ready. */
static bool borrow_keys(struct ibf_card_qp *qp)
{
	struct ibf_card_qp *underlay = xa_load(&qp->card->qps, qp->qp.underlay);

	if (!underlay || underlay->qp.state != IB_QPS_RTS)
		return false;
	qp->qp.attr.pkey_index = underlay->qp.attr.pkey_index;
	qp->qp.attr.qkey = underlay->qp.attr.qkey;
	return true;
}

/* A datagram is fetched only when its turn has come, so it can complete at once. */
static void skip(struct ibf_qp *qp, const struct ib_send_wr *wr)
{
	struct ibf_send *slot = ibf_sq_slot(&qp->sq, qp->sq.head++);

	slot->wr_id = wr->wr_id;
	slot->opcode = wr->opcode;
	slot->flags = wr->send_flags;
	ibf_sq_complete(qp, IB_WC_SUCCESS);
}

static unsigned int send_flags(const struct mlx5_wqe_ctrl_seg *control)
{
	return (control->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE ? IB_SEND_SIGNALED : 0) |
	       (control->fm_ce_se & MLX5_WQE_CTRL_SOLICITED ? IB_SEND_SOLICITED : 0);
}

bool ibf_mlx5_post(struct ibf_card_qp *qp, const struct ibf_card_send *send)
{
	const struct mlx5_wqe_ctrl_seg *control = (void *)qp->card->wqe;
	static struct request request;

	request.ah.ibah.pd = qp->qp.ibqp.pd;
	request.ud = (struct ib_ud_wr) {
		.wr = { .wr_id = send->id, .opcode = IB_WR_SEND, .sg_list = request.sges,
			.send_flags = send_flags(control) },
		.ah = &request.ah.ibah,
	};
	if (FIELD_GET(CONTROL_BLOCK, be32_to_cpu(control->opmod_idx_opcode)) != send->id ||
	    FIELD_GET(CONTROL_QPN, be32_to_cpu(control->qpn_ds)) != qp->number)
		return ibf_card_add_send(qp, NULL);
	if (qp->qp.role == IBF_SENDER && (send->opcode == MLX5_OPCODE_NOP || !borrow_keys(qp))) {
		skip(&qp->qp, &request.ud.wr);
		return true;
	}
	return ibf_card_add_send(qp, parse(qp, send, &request) ? &request.ud.wr : NULL);
}
