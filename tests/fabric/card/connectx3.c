// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* ConnectX-3, for mlx4_core and mlx4_ib: InfiniBand ports, one function and MSI-X. */

#include <linux/bitfield.h>
#include <linux/mlx4/cq.h>

#include "card/cq.h"
#include "card/group.h"
#include "card/receive.h"
#include "card/send.h"

#define FEATURES (MLX4_DEV_CAP_FLAG_RC | MLX4_DEV_CAP_FLAG_UD | MLX4_DEV_CAP_FLAG_SRQ | \
		  MLX4_DEV_CAP_FLAG_IPOIB_CSUM | MLX4_DEV_CAP_FLAG_BLH | \
		  MLX4_DEV_CAP_FLAG_UD_AV_PORT | MLX4_DEV_CAP_FLAG_UD_MCAST | \
		  MLX4_DEV_CAP_FLAG_VEP_UC_STEER | MLX4_DEV_CAP_FLAG_VEP_MC_STEER | \
		  MLX4_DEV_CAP_FLAG_PORT_MNG_CHG_EV | MLX4_DEV_CAP_FLAG_64B_CQE)
#define COMMAND_INTERFACE	3
#define CLEAR_INTERRUPT		0xf0058

/* In a page of doorbells */
#define SEND_DOORBELL		0x14
#define CQ_DOORBELL		0x20
#define EQ_DOORBELLS		0x800
#define EQS_PER_PAGE		4
#define EQ_ARM			BIT(31)

#define RING_PAGE_SHIFT		GENMASK_ULL(61, 56)
#define RING_MTT		GENMASK_ULL(39, 3)
#define SRQ_LOG_STRIDE		GENMASK(2, 0)
#define SCHEDULE_PORT		BIT(6)
#define SCHEDULE_SL		GENMASK(5, 2)
#define PARAMS1_RNR_RETRIES	GENMASK(15, 13)
#define SEND_OWNER		BIT(31)
#define SEND_OPCODE		GENMASK(4, 0)
#define SEND_SEGMENTS		GENMASK(5, 0)
#define CQE_HAS_GRH		BIT(31)
#define MODIFY_MODERATION	1

/* An EQ's context and a CQ's, which differ in little */
struct queue_context {
	u8 reserved1[12];
	u8 log_size;
	u8 reserved2[3];
	__be16 moderation_us;
	__be16 moderation_count;
	u8 reserved3[3];
	u8 target;	/* an EQ's vector, or a CQ's EQ */
	__be64 ring;
	u8 reserved4[24];
	__be64 record;
};

struct srq_context {
	u8 log_size;
	u8 reserved1[3];
	u8 log_stride;
	u8 reserved2[11];
	__be64 ring;
	u8 reserved3[16];
	__be64 record;
};

struct port_info {
	u8 types;
	u8 mtu;
	u8 reserved1[4];
	u8 widths;
	u8 log_gids_pkeys;
	u8 reserved2[2];
	u8 log_vlans_macs;
	u8 lanes;
};

static const u8 limits[IBF_LIMITS_SIZE] = {
	[IBF_LIMIT_SRQ_ENTRIES] = 14, [IBF_LIMIT_QP_ENTRIES] = 14, [IBF_LIMIT_CQ_ENTRIES] = 22,
	[IBF_LIMIT_RESERVED_QPS] = 6, [IBF_LIMIT_QPS] = 24,
	[IBF_LIMIT_RESERVED_SRQS] = 6 << 4, [IBF_LIMIT_SRQS] = 23,
	[IBF_LIMIT_RESERVED_CQS] = 7, [IBF_LIMIT_CQS] = 24,
	[IBF_LIMIT_RESERVED_EQS] = 2, [IBF_LIMIT_EQS] = ilog2(IBF_CARD_EQS),
	[IBF_LIMIT_RESERVED_REGIONS] = 8, [IBF_LIMIT_REGIONS] = 24,
	[IBF_LIMIT_RESERVED_MTTS] = 4 << 4,
	[IBF_LIMIT_RESERVED_PDS] = 4 << 4, [IBF_LIMIT_PDS] = 23,
	[IBF_LIMIT_READS_OUT] = 7, [IBF_LIMIT_READS_IN] = 7, [IBF_LIMIT_READS] = 20,
	[IBF_LIMIT_LSO_BYTES] = 17, [IBF_LIMIT_MESSAGE_BYTES] = 30,
	[IBF_LIMIT_ACK_DELAY] = 15,
	[IBF_LIMIT_RESERVED_UARS] = 1 << 4, [IBF_LIMIT_UAR_MIB] = 2, [IBF_LIMIT_PAGE_BYTES] = 12,
	[IBF_LIMIT_SEND_SGES] = 62, [IBF_LIMIT_RECV_SGES] = 32,
	[IBF_LIMIT_GROUP_QPS] = 8, [IBF_LIMIT_GROUPS] = 17,
	/* mlx4_core uses managed steering only if a parameter says so. */
	[IBF_LIMIT_IPOIB_STEERING] = 0x80, [IBF_LIMIT_MANAGED_STEERING] = 0x80,
	[IBF_LIMIT_RULE_QPS] = 248,
	[IBF_LIMIT_ICM_TIB] = 1,
};

static enum ibf_status query_firmware(struct ibf_card *card, struct ibf_command *command)
{
	struct ibf_firmware_info *info = command->box;

	ibf_command_describe_firmware(card, info);
	info->interface = cpu_to_be16(COMMAND_INTERFACE);
	info->model_specific[0] = cpu_to_be64(CLEAR_INTERRUPT);
	return IBF_OK;
}

/* Only the variant that asks has a mailbox for the answer. */
static enum ibf_status configure(struct ibf_card *card, struct ibf_command *command)
{
	bool answered;

	if (!command->variant)
		return IBF_OK;
	spin_lock_irq(&ibf_lock);
	answered = ibf_card_dma(card->hca, command->out, memset(command->box, 0, IBF_LIMITS_SIZE),
				IBF_LIMITS_SIZE, true);
	spin_unlock_irq(&ibf_lock);
	return answered ? IBF_OK : IBF_INTERNAL_ERROR;
}

static enum ibf_status query_limits(struct ibf_card *card, struct ibf_command *command)
{
	static const struct ibf_wide_limits wide = {
		.features = FEATURES,
		.rates = 0xff81,
		.send_bytes = 1008,
		.recv_bytes = 512,
		.context_bytes = { 32, 256, 128, 64, 128, 128, 128, 64, 8, 64 },
	};
	void *box = command->box;

	ibf_command_describe_limits(card, box, limits, &wide);
	*(__be32 *)(box + IBF_LIMIT_MEMORY_FEATURES) = cpu_to_be32(MLX4_BMME_FLAG_RESERVED_LKEY);
	*(__be32 *)(box + IBF_LIMIT_RESERVED_LKEY) = cpu_to_be32(IBF_CARD_DMA_KEY);
	return IBF_OK;
}

static enum ibf_status query_port(struct ibf_card *card, struct ibf_command *command)
{
	*(struct port_info *)command->box = (struct port_info) {
		.types = MLX4_PORT_TYPE_IB,
		.mtu = card->hca->node.mtu_cap,
		.widths = IB_WIDTH_1X | IB_WIDTH_4X,
		.log_gids_pkeys = ilog2(IBF_GUIDS) << 4 | ilog2(IBF_PKEYS),
		.log_vlans_macs = 0x77,	/* the provider warns of fewer */
		.lanes = 1,
	};
	return IBF_OK;
}

/* Every context has its page size and page table in the same eight bytes. */
static struct ibf_ring find_ring(const struct ibf_card *card, u64 field)
{
	return (struct ibf_ring) {
		.mtt = card->mtt_base + (field & RING_MTT),
		.page_shift = PAGE_SHIFT + FIELD_GET(RING_PAGE_SHIFT, field),
	};
}

static enum ibf_status add_eq(struct ibf_card *card, struct ibf_command *command)
{
	const struct queue_context *context = command->box;

	return ibf_card_add_eq(card, command->number, &(struct ibf_eq) {
		.ring = find_ring(card, be64_to_cpu(context->ring)),
		.size = BIT(context->log_size & 0x1f),
		.vector = context->target,
	});
}

static enum ibf_status add_cq(struct ibf_card *card, struct ibf_command *command)
{
	const struct queue_context *context = command->box;

	return ibf_card_add_cq(card, command->number, &(struct ibf_cq_layout) {
		.ring = find_ring(card, be64_to_cpu(context->ring)),
		.size = BIT(context->log_size & 0x1f),
		.record = be64_to_cpu(context->record),
		.eq = context->target,
	});
}

static enum ibf_status modify_cq(struct ibf_card *card, struct ibf_command *command)
{
	struct ibf_card_cq *cq = xa_load(&card->cqs, command->number);
	const struct queue_context *context = command->box;

	if (!cq || command->variant != MODIFY_MODERATION)
		return IBF_BAD_PARAM;
	return ibf_status_of(ibf_modify_cq(&cq->cq.ibcq, be16_to_cpu(context->moderation_count),
					   be16_to_cpu(context->moderation_us)));
}

static enum ibf_status add_srq(struct ibf_card *card, struct ibf_command *command)
{
	const struct srq_context *context = command->box;

	return ibf_card_add_srq(card, command->number, &(struct ibf_work_queue) {
		.ring = find_ring(card, be64_to_cpu(context->ring)),
		.size = BIT(context->log_size & 0xf),
		.shift = ilog2(IBF_SEGMENT_BYTES) + FIELD_GET(SRQ_LOG_STRIDE, context->log_stride),
		.record = be64_to_cpu(context->record),
	});
}

static const struct ibf_handler commands[] = {
	{ MLX4_CMD_QUERY_FW, query_firmware, .output_bytes = IBF_LIMITS_SIZE },
	{ MLX4_CMD_MOD_STAT_CFG, configure },
	{ MLX4_CMD_QUERY_DEV_CAP, query_limits, .output_bytes = IBF_LIMITS_SIZE },
	{ MLX4_CMD_QUERY_PORT, query_port, .output_bytes = IBF_LIMITS_SIZE },
	{ MLX4_CMD_SW2HW_EQ, add_eq, true },
	{ MLX4_CMD_SW2HW_CQ, add_cq, true },
	{ MLX4_CMD_MODIFY_CQ, modify_cq, true },
	{ MLX4_CMD_SW2HW_SRQ, add_srq, true },
	{ MLX4_FLOW_STEERING_IB_UC_QP_RANGE },
	{ MLX4_QP_FLOW_STEERING_ATTACH, ibf_card_add_rule, true },
	{ MLX4_QP_FLOW_STEERING_DETACH, ibf_card_drop_rule },
	{}
};

/* Both queues share a ring. The one with the larger entries is first; on a tie, sends are. */
static bool find_queues(struct ibf_card_qp *qp, const struct mlx4_qp_context *context)
{
	u64 field = (u64)context->log_page_size << 56 | (u64)context->mtt_base_addr_h << 32 |
		    be32_to_cpu(context->mtt_base_addr_l);
	struct ibf_ring ring = find_ring(qp->card, field);

	qp->pd = be24_to_cpu(context->pd);
	qp->sq = ibf_work_queue_of(&ring, context->sq_size_stride);
	/* With an SRQ, the fields of the receive queue are rubbish. */
	if (qp->qp.ibqp.srq)
		return true;
	qp->rq = ibf_work_queue_of(&ring, context->rq_size_stride);
	qp->rq.record = be64_to_cpu(context->db_rec_addr);
	if (qp->rq.shift > qp->sq.shift)
		qp->sq.start = qp->rq.size << qp->rq.shift;
	else
		qp->rq.start = qp->sq.size << qp->sq.shift;
	return true;
}

static struct ibf_card_path decode_path(const struct mlx4_qp_context *context)
{
	const struct mlx4_qp_path *path = &context->pri_path;

	return (struct ibf_card_path) {
		.address = (const void *)path,
		.port = path->sched_queue ? 1 + FIELD_GET(SCHEDULE_PORT, path->sched_queue) : 0,
		.sl = FIELD_GET(SCHEDULE_SL, path->sched_queue),
		.pkey_index = path->pkey_index,
		.timeout = path->ackto >> 3,
		.rnr_retry = FIELD_GET(PARAMS1_RNR_RETRIES, be32_to_cpu(context->params1)),
	};
}

static const struct mlx4_wqe_ctrl_seg *read_send(struct ibf_card_qp *qp, u16 counter, u32 len)
{
	ibf_work_queue_read(qp->card, &qp->sq, (counter % qp->sq.size) << qp->sq.shift, len);
	return (const void *)qp->card->wqe;
}

static bool is_posted(struct ibf_card_qp *qp, u16 counter)
{
	const struct mlx4_wqe_ctrl_seg *control = read_send(qp, counter, sizeof(*control));

	return !(be32_to_cpu(control->owner_opcode) & SEND_OWNER) == !(counter & qp->sq.size);
}

/* A doorbell names only the QP. The owner bits say how far its queue is filled. */
static void send_doorbell(struct ibf_card *card, u32 number)
{
	struct ibf_card_qp *qp = ibf_card_rung_qp(card, number);
	u32 count = 0;

	if (!qp)
		return;
	while (count < qp->sq.size && is_posted(qp, qp->sq.announced + count))
		count++;
	qp->sq.announced += count;
	ibf_card_announce_sends(qp, count);
}

static struct ibf_card_send next_send(struct ibf_card_qp *qp)
{
	u16 counter = qp->sq.announced - qp->qp.sq.waiting;
	const struct mlx4_wqe_ctrl_seg *control = read_send(qp, counter, BIT(qp->sq.shift));

	return (struct ibf_card_send) {
		.id = counter,
		.len = FIELD_GET(SEND_SEGMENTS, control->qpn_vlan.fence_size) * IBF_SEGMENT_BYTES,
		.opcode = FIELD_GET(SEND_OPCODE, be32_to_cpu(control->owner_opcode)),
	};
}

static void eq_doorbell(struct ibf_card *card, u32 number, __be32 value)
{
	ibf_card_eq_consumed(card, number, be24_to_cpu(value));
	if (be32_to_cpu(value) & EQ_ARM)
		ibf_card_arm_eq(card, number);
}

static void doorbell(struct ibf_card *card, const struct puppet_write *write)
{
	u32 page = write->offset / PAGE_SIZE, offset = write->offset % PAGE_SIZE;

	if (write->bar != IBF_DOORBELL_BAR)
		return;
	if (offset == SEND_DOORBELL)
		send_doorbell(card, be32_to_cpu(write->words[0]) >> 8);
	else if (offset == CQ_DOORBELL)
		ibf_card_cq_doorbell(card, write);
	else if (offset >= EQ_DOORBELLS)
		eq_doorbell(card, page * EQS_PER_PAGE + offset / 8 % EQS_PER_PAGE, write->words[0]);
}

static void encode_receive(const struct ib_wc *wc, struct mlx4_cqe *entry)
{
	entry->immed_rss_invalid = cpu_to_be32(wc->pkey_index);
	entry->g_mlpath_rqpn = cpu_to_be32((wc->wc_flags & IB_WC_GRH ? CQE_HAS_GRH : 0) |
					   (wc->dlid_path_bits & 0x7f) << 24 |
					   (wc->src_qp & IBF_24_BITS));
	entry->sl_vid = cpu_to_be16(wc->sl << 12);
	entry->rlid = cpu_to_be16(wc->slid);
	entry->byte_cnt = cpu_to_be32(wc->byte_len);
	entry->owner_sr_opcode = MLX4_RECV_OPCODE_SEND;
	if (!(wc->wc_flags & IB_WC_IP_CSUM_OK))
		return;
	entry->status = cpu_to_be16(MLX4_CQE_STATUS_IPV4 | MLX4_CQE_STATUS_IPOK |
				    MLX4_CQE_STATUS_TCP);
	entry->checksum = cpu_to_be16(0xffff);
}

static bool encode(struct ibf_card_qp *qp, const struct ibf_cqe *cqe, u8 syndrome, void *bytes)
{
	u8 queue = cqe->is_send ? MLX4_CQE_IS_SEND_MASK : 0;
	const struct ib_wc *wc = &cqe->wc;
	struct mlx4_err_cqe *error = bytes;
	struct mlx4_cqe *entry = bytes;

	entry->vlan_my_qpn = cpu_to_be32(qp->number);
	entry->wqe_index = cpu_to_be16(wc->wr_id >> (cqe->is_send ? 0 : qp->qp.rq->host->shift));
	if (syndrome) {
		error->syndrome = syndrome;
		error->vendor_err_syndrome = wc->vendor_err;
		error->owner_sr_opcode = queue | MLX4_CQE_OPCODE_ERROR;
	} else if (cqe->is_send) {
		entry->owner_sr_opcode = queue | (wc->opcode == IB_WC_LSO ? MLX4_OPCODE_LSO :
									    MLX4_OPCODE_SEND);
	} else {
		encode_receive(wc, entry);
	}
	return true;
}

const struct ibf_model ibf_connectx3 = {
	.family = &ibf_hcr_family,
	.profile = {
		IBF_CARD_PROFILE,
		.name = "connectx3",
		.firmware = IBF_FIRMWARE(2, 42, 5000),
		.speed = IB_SPEED_QDR,
		.mtu = IB_MTU_4096,
		.create_flags = IB_QP_CREATE_IPOIB_UD_LSO,
		.checksum = true,
	},
	.identity = { IBF_PCI_VENDOR_MELLANOX, .device = 0x1003, .class = 0x0207 },
	.owner_flips = true,
	.reports_changes = true,
	.commands = commands,
	.doorbell = doorbell,
	.find_queues = find_queues,
	.path = decode_path,
	.next_send = next_send,
	.next_receive = ibf_card_next_receive,
	.encode = encode,
};
