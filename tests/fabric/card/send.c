// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* After its first eight bytes, InfiniHost's send is laid out as mlx4's. */

#include <linux/bitfield.h>

#include "card/context.h"
#include "card/receive.h"
#include "card/send.h"
#include "hca/ah.h"
#include "net/wire.h"

#define FLAG_SIGNALED	BIT(3)
#define FLAGS_CHECKSUM	(MLX4_WQE_CTRL_IP_CSUM | MLX4_WQE_CTRL_TCP_UDP_CSUM)
#define AV_SL		GENMASK(31, 28)
#define AV_PORT_SHIFT	24
#define MAD_HEADERS_MAX	(IB_LRH_BYTES + IB_GRH_BYTES + IB_BTH_BYTES + IB_DETH_BYTES)

/* What the first InfiniHost has in place of an address vector */
struct av_pointer {
	__be32 reserved;
	__be32 lkey;
	__be64 address;
};

/* A request, as it is read out of the card's buffer */
struct request {
	struct ibf_card_qp *qp;
	u32 offset;	/* of what has yet to be read */
	u32 end;
	struct ib_ud_wr ud;
	struct ibf_ah ah;
	struct ib_sge sges[IBF_CARD_SGES];
};

/* The QP that a doorbell for sends names, if there is one. */
struct ibf_card_qp *ibf_card_rung_qp(struct ibf_card *card, u32 number)
{
	struct ibf_card_qp *qp = xa_load(&card->qps, number);

	if (qp && qp->qp.state >= IB_QPS_RTS)
		return qp;
	ibf_violation(&card->hca->ibdev, IBF_RULE_POST_STATE, "QP %#x: a send before RTS", number);
	return NULL;
}

void ibf_card_announce_sends(struct ibf_card_qp *qp, u32 count)
{
	qp->qp.sq.waiting += count;
	ibf_qp_count(&qp->qp, IBF_DOORBELLS, 1);
	ibf_qp_count(&qp->qp, IBF_SEND_WRS, count);
	ibf_job_kick(&qp->qp.job);
}

static const void *peek(const struct request *request)
{
	return request->qp->card->wqe + request->offset;
}

/* Returns the next segment, or NULL if the request is too short for it. */
static const void *take(struct request *request, u32 len)
{
	const void *segment = peek(request);

	request->offset += ALIGN(len, IBF_SEGMENT_BYTES);
	return request->offset <= request->end ? segment : NULL;
}

/* The headers of a MAD are inline, in one piece or two, or else behind the first segment. */
static bool take_mad_headers(struct request *request, u8 *headers)
{
	const struct mlx4_wqe_data_seg *segment = peek(request);
	u32 have = 0;

	if (!(be32_to_cpu(segment->byte_count) & MLX4_INLINE_SEG))
		return take(request, sizeof(*segment)) &&
		       be32_to_cpu(segment->byte_count) <= MAD_HEADERS_MAX &&
		       ibf_card_dma(request->qp->qp.hca, be64_to_cpu(segment->addr), headers,
				    be32_to_cpu(segment->byte_count), false);
	while (be32_to_cpup(peek(request)) & MLX4_INLINE_SEG) {
		u32 len = be32_to_cpup(peek(request)) & ~MLX4_INLINE_SEG;
		const struct mlx4_wqe_inline_seg *piece = take(request, sizeof(*piece) + len);

		if (!piece || len > MAD_HEADERS_MAX - have)
			return false;
		memcpy(headers + have, piece + 1, len);
		have += len;
	}
	return true;
}

static u16 pkey_index(const struct ibf_port *port, u16 pkey)
{
	for (u16 index = 0; index < IBF_PKEYS; index++)
		if (port->pkeys[index] == pkey)
			return index;
	return 0;
}

/* The provider makes a MAD's headers itself, and leaves room for the CRC at the end. */
static bool take_mad(struct request *request)
{
	const struct ibf_port *port = request->qp->qp.nic->port;
	struct rdma_ah_attr *address = &request->ah.attr;
	u8 headers[MAD_HEADERS_MAX] = {};
	struct ibf_packet pkt;
	u32 flow;

	request->end -= IBF_SEGMENT_BYTES;
	if (!take_mad_headers(request, headers) || !ibf_wire_decode_headers(&pkt, headers) ||
	    !ibf_packet_is_datagram(&pkt))
		return false;
	*address = (struct rdma_ah_attr) {
		.type = RDMA_AH_ATTR_TYPE_IB,
		.port_num = port->number,
		.sl = pkt.sl,
		.ib.dlid = pkt.dlid,
		.ib.src_path_bits = pkt.slid,
	};
	flow = be32_to_cpu(pkt.grh.version_tclass_flow);
	if (pkt.has_grh)
		rdma_ah_set_grh(address, &pkt.grh.dgid, flow & IB_GRH_FLOWLABEL_MASK, 0,
				pkt.grh.hop_limit, flow >> 20);
	request->ud.remote_qpn = pkt.dqpn;
	request->ud.remote_qkey = pkt.qkey;
	request->ud.pkey_index = pkey_index(port, pkt.pkey);
	return true;
}

static bool take_address(struct request *request)
{
	const struct mlx4_wqe_datagram_seg *segment = take(request, sizeof(*segment));
	struct ibf_qp *qp = &request->qp->qp;
	u8 port = qp->nic->port->number;
	struct mlx4_av av;

	if (!segment)
		return false;
	memcpy(&av, segment->av, sizeof(av));
	if (request->qp->card->model->points_at_addresses &&
	    !ibf_card_dma(qp->hca, be64_to_cpu(((struct av_pointer *)segment)->address), &av,
			  sizeof(av), false))
		return false;
	if (be32_to_cpu(av.port_pd) != (port << AV_PORT_SHIFT | request->qp->pd)) {
		ibf_qp_violation(qp, IBF_RULE_BAD_AH, "no address vector of this PD and port");
		return false;
	}
	ibf_card_address(&request->ah.attr, &av, port,
			 FIELD_GET(AV_SL, be32_to_cpu(av.sl_tclass_flowlabel)));
	request->ud.remote_qpn = be32_to_cpu(segment->dqpn);
	request->ud.remote_qkey = be32_to_cpu(segment->qkey);
	return true;
}

static bool take_lso(struct request *request)
{
	const struct mlx4_wqe_lso_seg *segment = peek(request);

	request->ud.mss = upper_16_bits(be32_to_cpu(segment->mss_hdr_size));
	request->ud.hlen = lower_16_bits(be32_to_cpu(segment->mss_hdr_size));
	request->ud.header = (void *)segment->header;
	return take(request, sizeof(*segment) + request->ud.hlen);
}

static unsigned int send_flags(const struct mlx4_wqe_ctrl_seg *control)
{
	u32 flags = be32_to_cpu(control->srcrb_flags);

	return (flags & FLAG_SIGNALED ? IB_SEND_SIGNALED : 0) |
	       (flags & MLX4_WQE_CTRL_SOLICITED ? IB_SEND_SOLICITED : 0) |
	       (flags & FLAGS_CHECKSUM ? IB_SEND_IP_CSUM : 0);
}

static bool parse(struct request *request, u8 opcode)
{
	const struct mlx4_wqe_ctrl_seg *control = take(request, sizeof(*control));
	struct ibf_qp *qp = &request->qp->qp;
	struct ib_send_wr *wr = &request->ud.wr;
	bool datagram = qp->ibqp.qp_type == IB_QPT_UD;

	if (!control || (opcode != MLX4_OPCODE_SEND && opcode != MLX4_OPCODE_LSO))
		return false;
	if (opcode == MLX4_OPCODE_LSO)
		wr->opcode = IB_WR_LSO;
	wr->send_flags = send_flags(control);
	if ((ibf_qp_is_mad(qp) && !take_mad(request)) || (datagram && !take_address(request)) ||
	    (datagram && opcode == MLX4_OPCODE_LSO && !take_lso(request)))
		return false;
	while (request->offset < request->end)
		request->sges[wr->num_sge++] = ibf_card_sge(request->qp->card,
							    take(request, IBF_SEGMENT_BYTES));
	return true;
}

bool ibf_card_post(struct ibf_card_qp *qp, const struct ibf_card_send *send)
{
	static struct request request;

	request.qp = qp;
	request.offset = 0;
	request.end = min_t(u32, send->len, BIT(qp->sq.shift));
	request.ah.ibah.pd = qp->qp.ibqp.pd;
	request.ud = (struct ib_ud_wr) {
		.wr = { .wr_id = send->id, .opcode = IB_WR_SEND, .sg_list = request.sges },
		.ah = &request.ah.ibah,
	};
	return ibf_card_add_send(qp, parse(&request, send->opcode) ? &request.ud.wr : NULL);
}

/* Returns whether the HCA took the request, which is NULL if it could not be read. */
bool ibf_card_add_send(struct ibf_card_qp *qp, const struct ib_send_wr *wr)
{
	if (wr)
		return !ibf_sq_add(&qp->qp, wr);
	if (!ibf_card_is_resetting(qp->card))
		ibf_qp_violation(&qp->qp, IBF_RULE_BAD_OPCODE, "a send that the card cannot read");
	return false;
}

/* A card cannot refuse a request, so a bad one fails the QP. To be flushed it needs only its ID. */
void ibf_card_fetch_send(struct ibf_qp *qp)
{
	struct ibf_card_qp *card_qp = to_card_qp(qp);
	struct ibf_card_send send = card_qp->card->model->next_send(card_qp);

	qp->sq.waiting--;
	if (qp->state == IB_QPS_RTS) {
		if (card_qp->card->model->family->post(card_qp, &send))
			return;
		ibf_qp_event(qp, IB_EVENT_QP_FATAL);
	}
	ibf_sq_slot(&qp->sq, qp->sq.head++)->wr_id = send.id;
}
