// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* ConnectX-5, for mlx5_core and mlx5_ib: its doorbells, completions and events. */

#include <linux/mlx5/cq.h>
#include <linux/mlx5/qp.h>

#include "card/cq.h"
#include "card/puppeteer.h"
#include "card/receive.h"
#include "mlx5/command.h"
#include "mlx5/send.h"

/* In a page of doorbells */
#define CQ_DOORBELL	0x20
#define EQ_ARM		0x40
#define EQ_UPDATE	0x48
#define SEND_DOORBELLS	0x800

#define CQE_HAS_GRH	BIT(29)

static void doorbell(struct ibf_card *card, const struct puppet_write *write)
{
	u32 offset = write->offset % BIT(IBF_MLX5_PAGE_SHIFT);

	if (offset >= SEND_DOORBELLS) {
		ibf_mlx5_send_doorbell(card, be32_to_cpu(write->words[1]) >> 8);
	} else if (offset == CQ_DOORBELL) {
		ibf_card_arm_cq(card, be24_to_cpu(write->words[1]), write->words[0],
				write->words[0]);
	} else if (offset == EQ_ARM || offset == EQ_UPDATE) {
		ibf_card_eq_consumed(card, write->bytes[0], be24_to_cpu(write->words[0]));
		if (offset == EQ_ARM)
			ibf_card_arm_eq(card, write->bytes[0]);
	}
}

/* A receiver's completion names the underlay QP. */
static void encode_arrival(const struct ibf_arrival *arrival, struct mlx5_cqe64 *entry)
{
	entry->rss_hash_result = cpu_to_be32(arrival->hash);
	entry->rss_hash_type = arrival->hash_type;
	entry->check_sum = (__force __be16)arrival->sum;
	entry->sop_drop_qpn = cpu_to_be32(arrival->underlay);
}

static void encode_receive(struct ibf_card_qp *qp, const struct ib_wc *wc, struct mlx5_cqe64 *entry)
{
	entry->op_own = MLX5_CQE_RESP_SEND << 4;
	entry->byte_cnt = cpu_to_be32(wc->byte_len);
	if (qp->qp.ibqp.qp_type == IB_QPT_RC)
		return;
	entry->slid = cpu_to_be16(wc->slid);
	entry->ml_path = wc->dlid_path_bits;
	entry->flags_rqpn = cpu_to_be32((wc->wc_flags & IB_WC_GRH ? CQE_HAS_GRH : 0) |
					wc->sl << 24 | wc->src_qp);
	entry->hds_ip_ext = wc->wc_flags & IB_WC_IP_CSUM_OK ? CQE_L3_OK | CQE_L4_OK : 0;
	entry->pkey = cpu_to_be32(qp->qp.nic->port->pkeys[wc->pkey_index]);
	if (qp->qp.role == IBF_RECEIVER)
		encode_arrival(&qp->arrival, entry);
}

static bool encode(struct ibf_card_qp *qp, const struct ibf_cqe *cqe, u8 syndrome, void *bytes)
{
	u8 opcode = cqe->wc.opcode == IB_WC_LSO ? MLX5_OPCODE_LSO : MLX5_OPCODE_SEND;
	struct mlx5_err_cqe *error = bytes;
	struct mlx5_cqe64 *entry = bytes;
	u64 now = ibf_puppeteer_clock();

	entry->sop_drop_qpn = cpu_to_be32((cqe->is_send ? opcode << 24 : 0) | qp->number);
	entry->wqe_counter = cpu_to_be16(cqe->wc.wr_id >>
					 (cqe->is_send ? 0 : qp->qp.rq->host->shift));
	if (syndrome) {
		error->syndrome = syndrome;
		error->vendor_err_synd = cqe->wc.vendor_err;
		error->op_own = (cqe->is_send ? MLX5_CQE_REQ_ERR : MLX5_CQE_RESP_ERR) << 4;
		return true;
	}
	entry->timestamp_h = cpu_to_be32(upper_32_bits(now));
	entry->timestamp_l = cpu_to_be32(lower_32_bits(now));
	if (cqe->is_send)
		entry->op_own = MLX5_CQE_REQ << 4;
	else
		encode_receive(qp, &cqe->wc, entry);
	return true;
}

static void cq_event(struct ibf_card *card, u32 eq, u32 cqn)
{
	ibf_card_add_event(card, eq, &(struct mlx5_eqe) { .data.comp.cqn = cpu_to_be32(cqn) });
}

static void object_event(struct ibf_card *card, u8 type, u32 number)
{
	struct mlx5_eqe eqe = { .type = type };

	if (type == MLX5_EVENT_TYPE_CQ_ERROR) {
		eqe.data.cq_err.cqn = cpu_to_be32(number);
		eqe.data.cq_err.syndrome = IBF_CQ_OVERRUN;
	} else {
		eqe.data.qp_srq.qp_srq_n = cpu_to_be32(number);
	}
	ibf_card_raise(card, &eqe);
}

/* There is no event for a new SM. */
static void port_event(struct ib_event *event)
{
	static const u8 subtypes[] = {
		[IB_EVENT_PORT_ACTIVE] = MLX5_PORT_CHANGE_SUBTYPE_ACTIVE,
		[IB_EVENT_PORT_ERR] = MLX5_PORT_CHANGE_SUBTYPE_DOWN,
		[IB_EVENT_LID_CHANGE] = MLX5_PORT_CHANGE_SUBTYPE_LID,
		[IB_EVENT_PKEY_CHANGE] = MLX5_PORT_CHANGE_SUBTYPE_PKEY,
		[IB_EVENT_CLIENT_REREGISTER] = MLX5_PORT_CHANGE_SUBTYPE_CLIENT_REREG,
		[IB_EVENT_GID_CHANGE] = MLX5_PORT_CHANGE_SUBTYPE_GUID,
	};
	struct mlx5_eqe eqe = {
		.type = MLX5_EVENT_TYPE_PORT_CHANGE,
		.sub_type = subtypes[event->event],
		.data.port.port = event->element.port_num << 4,
	};

	if (event->event == IB_EVENT_DEVICE_FATAL)
		ibf_mlx5_disable(to_card(event->device));
	else if (eqe.sub_type)
		ibf_card_raise(to_card(event->device), &eqe);
}

static const struct ibf_family family = {
	.entry_bytes = sizeof(struct mlx5_cqe64),
	.owner_bit = MLX5_CQE_OWNER_MASK,
	.full_cqs = true,
	.power_on = ibf_mlx5_power_on,
	.written = ibf_mlx5_written,
	.run = ibf_mlx5_run,
	.post = ibf_mlx5_post,
	.cq_event = cq_event,
	.object_event = object_event,
	.port_event = port_event,
};

#define CONNECTX5(title)						\
	.family = &family,						\
	.profile = {							\
		IBF_CARD_PROFILE,					\
		.name = title,						\
		.firmware = IBF_FIRMWARE(16, 35, 4030),			\
		.speed = IB_SPEED_QDR,					\
		.mtu = IB_MTU_4096,					\
		.first_qpn = 0x88,					\
		.create_flags = IB_QP_CREATE_IPOIB_UD_LSO,		\
		.checksum = true,					\
	},								\
	.identity = {							\
		IBF_PCI_VENDOR_MELLANOX, .device = 0x1017, .class = 0x0207, \
		.clock = IBF_MLX5_REGISTER(internal_timer_h),		\
		.heartbeat = IBF_MLX5_REGISTER(health_counter),		\
	},								\
	.owner_flips = true,						\
	.reports_changes = true,					\
	.doorbell = doorbell,						\
	.next_send = ibf_mlx5_next_send,				\
	.next_receive = ibf_card_next_receive,				\
	.encode = encode

const struct ibf_model ibf_connectx5 = { CONNECTX5("connectx5") };
const struct ibf_model ibf_connectx5_plain = {
	CONNECTX5("connectx5-plain"), .lacks_acceleration = true
};
