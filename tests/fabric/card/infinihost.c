// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * InfiniHost III Ex, for ib_mthca, with either of its firmwares. "arbel" is mem-free.
 * "tavor" acts like the first InfiniHost, with its own memory hidden from the host.
 */

#include <linux/bitfield.h>

#include "card/cq.h"
#include "card/receive.h"
#include "card/send.h"

#define FEATURES (MLX4_DEV_CAP_FLAG_RC | MLX4_DEV_CAP_FLAG_UD | MLX4_DEV_CAP_FLAG_UD_AV_PORT | \
		  MLX4_DEV_CAP_FLAG_UD_MCAST)
#define LOG_RESERVED_QPS	10	/* tavor's doorbells tell SRQs from QPs by their numbers */
#define OWN_MEMORY		SZ_256M
#define OWN_MEMORY_HIDDEN	BIT(4)

/* Arbel's, in BAR 0 */
#define CLEAR_INTERRUPT		0xf00d8
#define EQ_ARM			0xe0040
#define EQ_CONSUMED		0x72000
#define EQ_CONSUMED_STRIDE	8

/* In a page of doorbells */
#define SEND_DOORBELL		0x10
#define RECEIVE_DOORBELL	0x18
#define CQ_DOORBELL		0x20
#define EQ_DOORBELL		0x28

/* The first byte of tavor's doorbells */
#define CQ_CONSUME		1
#define CQ_ARM			2
#define CQ_ARM_SOLICITED	3
#define EQ_REQUEST_EVENT	2
#define EQ_SET_CONSUMED		4

#define LINK_OFFSET		GENMASK(31, 6)
#define LINK_OPCODE		GENMASK(4, 0)
#define LINK_DOORBELL		BIT(7)		/* the next request has a doorbell of its own */
#define LINK_SEGMENTS		GENMASK(5, 0)
#define ARBEL_COUNT		GENMASK(31, 24)
#define ARBEL_COUNTER		GENMASK(23, 8)
#define STARTS_CHAIN		BIT_ULL(32)	/* in the ID of a send */
#define TAVOR_MIN_WQE		64
#define RECORD_BYTES		8
#define PARAMS1_SIGNAL_ALL	BIT(3)
#define CQE_ERROR		0xfe
#define CQE_IS_SEND		0x80
#define CQE_HAS_GRH		0x80
#define CQE_IP_OK		1
#define CQE_HALF_SUM		(0xffU << 24)

struct memory_info {
	__be64 start;
	__be64 end;
	u8 reserved[3];
	u8 flags;
};

/* An EQ's context and a CQ's, which differ in little */
struct queue_context {
	u8 reserved1[12];
	__be32 log_size_uar;
	u8 reserved2[7];
	u8 target;	/* an EQ's vector, or a CQ's EQ */
	__be32 pd;
	__be32 lkey;
	u8 reserved3[20];
	__be32 record;
};

struct tavor_srq_context {
	__be32 reserved1;
	__be32 segments;
	__be32 reserved2;
	__be32 lkey;
};

struct arbel_srq_context {
	u8 log_size;
	u8 reserved[3];
	__be32 lkey;
	__be32 record;
	__be32 log_stride_uar;
};

struct qp_path {
	u8 port;
	u8 reserved1[2];
	u8 pkey_index;
	u8 rnr_retry;
	u8 reserved2[3];
	u8 timeout;
	u8 reserved3[3];
	u8 sl;
	u8 reserved4[19];
};

struct qp_context {
	u8 reserved1[9];
	u8 rq_size_stride;
	u8 sq_size_stride;
	u8 reserved2;
	__be32 uar;
	u8 reserved3[16];
	struct qp_path path;
	u8 reserved4[36];
	__be32 pd;
	__be32 reserved5;
	__be32 lkey;
	__be32 params1;
	u8 reserved6[12];
	__be32 sq_start;
	u8 reserved7[32];
	__be32 rq_record;
};

/* A request starts with the place and size of the next. Tavor's doorbells look alike. */
struct link {
	__be32 offset_opcode;
	__be32 segments;
};

struct completion_entry {
	__be32 qpn;
	__be32 high_sum;
	__be32 low_sum_source;
	u8 sl_flags;
	u8 grh_path_bits;
	__be16 slid;
	union {
		__be16 pkey_index;
		struct {
			u8 syndrome;
			u8 vendor_error;
		};
	};
	__be16 doorbells;
	__be32 len;
	__be32 offset;
	u8 opcode;
	u8 is_send;
	u8 reserved;
	u8 owner;
};

static const u8 limits[IBF_LIMITS_SIZE] = {
	[IBF_LIMIT_SRQ_ENTRIES] = 14, [IBF_LIMIT_QP_ENTRIES] = 14, [IBF_LIMIT_CQ_ENTRIES] = 17,
	[IBF_LIMIT_RESERVED_QPS] = LOG_RESERVED_QPS, [IBF_LIMIT_QPS] = 24,
	[IBF_LIMIT_RESERVED_SRQS] = 4 << 4, [IBF_LIMIT_SRQS] = LOG_RESERVED_QPS,
	[IBF_LIMIT_RESERVED_CQS] = 7, [IBF_LIMIT_CQS] = 24, [IBF_LIMIT_EQS] = 6,
	[IBF_LIMIT_RESERVED_REGIONS] = 10, [IBF_LIMIT_REGIONS] = 24,
	[IBF_LIMIT_RESERVED_MTTS] = 4 << 4, [IBF_LIMIT_ADDRESS_VECTORS] = 20,
	[IBF_LIMIT_RESERVED_PDS] = 4 << 4, [IBF_LIMIT_PDS] = 24,
	[IBF_LIMIT_READS_OUT] = 7, [IBF_LIMIT_READS_IN] = 7, [IBF_LIMIT_READS] = 20,
	[IBF_LIMIT_ACK_DELAY] = 15,
	[IBF_LIMIT_GIDS] = ilog2(IBF_GUIDS), [IBF_LIMIT_PKEYS] = ilog2(IBF_PKEYS),
	[IBF_LIMIT_RESERVED_UARS] = 1 << 4, [IBF_LIMIT_UAR_MIB] = 3, [IBF_LIMIT_PAGE_BYTES] = 12,
	[IBF_LIMIT_SEND_SGES] = 59, [IBF_LIMIT_RECV_SGES] = 59,
	[IBF_LIMIT_GROUP_QPS] = 6, [IBF_LIMIT_GROUPS] = 13,
	[IBF_LIMIT_ICM_TIB] = 1,
};

static bool is_tavor(const struct ibf_card *card)
{
	return card->model == &ibf_tavor;
}

static enum ibf_status query_firmware(struct ibf_card *card, struct ibf_command *command)
{
	struct ibf_firmware_info *info = command->box;

	ibf_command_describe_firmware(card, info);
	if (is_tavor(card)) {
		/* Where the firmware lies in the card's own memory */
		info->model_specific[0] = cpu_to_be64(OWN_MEMORY - SZ_1M);
		info->model_specific[1] = cpu_to_be64(OWN_MEMORY - 1);
	} else {
		info->model_specific[0] = cpu_to_be64(CLEAR_INTERRUPT);
		info->eq_arm = cpu_to_be64(EQ_ARM);
		info->eq_consumed = cpu_to_be64(EQ_CONSUMED);
	}
	return IBF_OK;
}

static enum ibf_status enable_own_memory(struct ibf_card *card, struct ibf_command *command)
{
	return IBF_NO_LOCAL_MEMORY;
}

static enum ibf_status query_own_memory(struct ibf_card *card, struct ibf_command *command)
{
	struct memory_info *info = command->box;

	info->end = cpu_to_be64(OWN_MEMORY - 1);
	info->flags = OWN_MEMORY_HIDDEN;
	return IBF_OK;
}

static enum ibf_status query_limits(struct ibf_card *card, struct ibf_command *command)
{
	const struct ibf_profile *profile = &card->hca->profile;
	const struct ibf_wide_limits wide = {
		.features = FEATURES | (profile->checksum ? MLX4_DEV_CAP_FLAG_IPOIB_CSUM : 0) |
			    (profile->max_srq_sge ? MLX4_DEV_CAP_FLAG_SRQ : 0),
		.send_bytes = is_tavor(card) ? 1008 : 496,
		.recv_bytes = 496,
		.context_bytes = { 256, 256, 32, 32, 64, 64, 32, 32, 8, 64 },
	};
	u8 *box = command->box;

	ibf_command_describe_limits(card, box, limits, &wide);
	box[IBF_LIMIT_MTU_WIDTHS] = profile->mtu << 4 | IB_WIDTH_1X | IB_WIDTH_4X;
	return IBF_OK;
}

/* Every ring is a memory region. One that is unknown leads to no memory. */
static const struct ibf_region *find_region(struct ibf_card *card, __be32 key)
{
	static const struct ibf_region none = { .ring.page_shift = PAGE_SHIFT };

	return xa_load(&card->regions, be32_to_cpu(key)) ?: &none;
}

/* Arbel's counts are in pages of context memory that belong to a page of doorbells. */
static u64 find_record(struct ibf_card *card, __be32 uar, __be32 index)
{
	u64 page = card->record_base + ((u64)be24_to_cpu(uar) << card->record_shift);

	return is_tavor(card) ? 0 : ibf_icm_address(card, page + RECORD_BYTES * be32_to_cpu(index));
}

static u32 queue_size(const struct queue_context *context)
{
	return BIT(be32_to_cpu(context->log_size_uar) >> 24 & 0x1f);
}

static enum ibf_status add_eq(struct ibf_card *card, struct ibf_command *command)
{
	const struct queue_context *context = command->box;

	return ibf_card_add_eq(card, command->number, &(struct ibf_eq) {
		.ring = find_region(card, context->lkey)->ring,
		.size = queue_size(context),
		.vector = context->target & 0x7f,	/* the high bit asks for MSI-X */
	});
}

static enum ibf_status add_cq(struct ibf_card *card, struct ibf_command *command)
{
	const struct queue_context *context = command->box;

	return ibf_card_add_cq(card, command->number, &(struct ibf_cq_layout) {
		.ring = find_region(card, context->lkey)->ring,
		.size = queue_size(context),
		.record = find_record(card, context->log_size_uar, context->record),
		.eq = context->target,
	});
}

static enum ibf_status add_srq(struct ibf_card *card, struct ibf_command *command)
{
	const struct arbel_srq_context *arbel = command->box;
	const struct tavor_srq_context *tavor = command->box;
	const struct ibf_region *region = find_region(card, is_tavor(card) ? tavor->lkey :
									     arbel->lkey);
	struct ibf_work_queue queue = { .ring = region->ring, .shift = ilog2(IBF_SEGMENT_BYTES) };

	if (is_tavor(card)) {
		queue.shift += ilog2(be32_to_cpu(tavor->segments) ?: 1);
		queue.size = region->length >> queue.shift;
	} else {
		queue.shift += be32_to_cpu(arbel->log_stride_uar) >> 29;
		queue.size = BIT(arbel->log_size & 0xf);
		queue.record = find_record(card, arbel->log_stride_uar, arbel->record);
	}
	return ibf_card_add_srq(card, command->number, &queue);
}

static const struct ibf_handler commands[] = {
	{ MLX4_CMD_SYS_EN },
	{ MLX4_CMD_SYS_DIS },
	{ MLX4_CMD_ENABLE_LAM, enable_own_memory },
	{ MLX4_CMD_QUERY_FW, query_firmware, .output_bytes = IBF_LIMITS_SIZE },
	{ MLX4_CMD_QUERY_DDR, query_own_memory, .output_bytes = IBF_LIMITS_SIZE },
	{ MLX4_CMD_QUERY_DEV_CAP, query_limits, .output_bytes = IBF_LIMITS_SIZE },
	{ MLX4_CMD_WRITE_MTT, ibf_card_write_mtt, true },
	{ MLX4_CMD_SW2HW_EQ, add_eq, true },
	{ MLX4_CMD_SW2HW_CQ, add_cq, true },
	{ MLX4_CMD_SW2HW_SRQ, add_srq, true },
	{}
};

/* Offsets count from the start of the ring. Tavor is told no sizes: it only follows links. */
static bool find_queues(struct ibf_card_qp *qp, const struct mlx4_qp_context *common)
{
	const struct qp_context *context = (const void *)common;
	const struct ibf_region *region = find_region(qp->card, context->lkey);

	qp->pd = be24_to_cpu(context->pd);
	qp->signal_all = be32_to_cpu(context->params1) & PARAMS1_SIGNAL_ALL;
	if (is_tavor(qp->card)) {
		qp->sq.ring = region->ring;
		qp->sq.size = region->length / TAVOR_MIN_WQE;
		qp->sq.shift = ilog2(IBF_CARD_WQE_BYTES);
		qp->rq = qp->sq;
	} else {
		qp->sq = ibf_work_queue_of(&region->ring, context->sq_size_stride);
		qp->first_send = be32_to_cpu(context->sq_start);
		if (qp->qp.ibqp.srq)
			return region->length;
		qp->rq = ibf_work_queue_of(&region->ring, context->rq_size_stride);
		qp->rq.record = find_record(qp->card, context->uar, context->rq_record);
	}
	return region->length;
}

static struct ibf_card_path decode_path(const struct mlx4_qp_context *common)
{
	const struct qp_path *path = &((const struct qp_context *)common)->path;

	return (struct ibf_card_path) {
		.address = (const void *)path,
		.port = path->port & 3,
		.sl = path->sl >> 4,
		.pkey_index = path->pkey_index,
		.timeout = path->timeout >> 3,
		.rnr_retry = path->rnr_retry >> 5,
	};
}

static u32 link_offset(const struct link *link)
{
	return be32_to_cpu(link->offset_opcode) & LINK_OFFSET;
}

static u32 link_bytes(const struct link *link)
{
	return FIELD_GET(LINK_SEGMENTS, be32_to_cpu(link->segments)) * IBF_SEGMENT_BYTES;
}

static bool ends_chain(const struct link *link)
{
	return !link_bytes(link) || be32_to_cpu(link->segments) & LINK_DOORBELL;
}

static void aim_at_send(struct ibf_card_qp *qp, u32 offset, const struct link *link, bool first)
{
	qp->sq.next = offset;
	qp->sq.next_len = link_bytes(link);
	qp->next_opcode = FIELD_GET(LINK_OPCODE, be32_to_cpu(link->offset_opcode));
	qp->next_starts_chain = first;
}

static u32 chain_length(struct ibf_card_qp *qp, u32 offset)
{
	const struct link *link = (const void *)qp->card->wqe;
	u32 count = 0;

	do {
		ibf_work_queue_read(qp->card, &qp->sq, offset, sizeof(*link));
		offset = link_offset(link);
	} while (++count < qp->sq.size && !ends_chain(link));
	return count;
}

/* A doorbell describes its first send. While others are waiting, the last of those does too. */
static void send_doorbell(struct ibf_card *card, const struct link *doorbell)
{
	struct ibf_card_qp *qp = ibf_card_rung_qp(card, be32_to_cpu(doorbell->segments) >> 8);
	u32 head = be32_to_cpu(doorbell->offset_opcode), offset = link_offset(doorbell);

	if (!qp)
		return;
	if (!is_tavor(card))
		offset = qp->first_send +
			 (FIELD_GET(ARBEL_COUNTER, head) % qp->sq.size << qp->sq.shift);
	if (!qp->qp.sq.waiting)
		aim_at_send(qp, offset, doorbell, true);
	ibf_card_announce_sends(qp, is_tavor(card) ? chain_length(qp, offset) :
						     FIELD_GET(ARBEL_COUNT, head));
}

static struct ibf_card_send next_send(struct ibf_card_qp *qp)
{
	const struct link *link = (const void *)qp->card->wqe;
	struct ibf_card_send send = {
		.id = qp->sq.next | (qp->next_starts_chain ? STARTS_CHAIN : 0),
		.len = qp->sq.next_len,
		.opcode = qp->next_opcode,
	};

	ibf_work_queue_read(qp->card, &qp->sq, qp->sq.next, max_t(u32, send.len, sizeof(*link)));
	aim_at_send(qp, link_offset(link), link, ends_chain(link));
	return send;
}

/* An SRQ's receives are all of one size. Those of tavor's QPs each have their own. */
static void next_receive(struct ibf_card *card, struct ibf_work_queue *queue)
{
	const struct link *link = (const void *)card->wqe;

	queue->next = link_offset(link);
	queue->next_len = is_tavor(card) && !queue->shared ? link_bytes(link) : 0;
}

static struct ibf_rq *rung_rq(struct ibf_card *card, u32 number)
{
	struct ibf_card_srq *srq = xa_load(&card->srqs, number);
	struct ibf_card_qp *qp = xa_load(&card->qps, number);

	if (srq) {
		card->hca->count.srq_posts++;
		return &srq->srq.rq;
	}
	if (!qp || qp->qp.ibqp.srq)
		return NULL;
	ibf_qp_count(&qp->qp, IBF_RECV_POSTS, 1);
	if (qp->qp.state == IB_QPS_ERR)
		ibf_job_kick(&qp->qp.job);
	return &qp->qp.own_rq;
}

static void receive_doorbell(struct ibf_card *card, const struct puppet_write *write)
{
	u32 head = be32_to_cpu(write->words[0]), number = be32_to_cpu(write->words[1]) >> 8;
	struct ibf_rq *rq = rung_rq(card, number);

	if (!rq) {
		ibf_violation(&card->hca->ibdev, IBF_RULE_POST_STATE, "QP %#x: a receive in RESET",
			      number);
		return;
	}
	if (!rq->waiting) {
		rq->host->next = head & LINK_OFFSET;
		rq->host->next_len = FIELD_GET(LINK_SEGMENTS, head) * IBF_SEGMENT_BYTES;
	}
	/* A count of 256 does not fit. */
	ibf_card_announce_receives(rq, write->bytes[7] ?: 256);
}

static void tavor_cq_doorbell(struct ibf_card *card, const struct puppet_write *write)
{
	struct ibf_card_cq *cq = xa_load(&card->cqs, be24_to_cpu(write->words[0]));
	u8 op = write->bytes[0];

	if (cq && op == CQ_CONSUME)
		cq->cq.tail += be32_to_cpu(write->words[1]) + 1;
	else if (cq && (op == CQ_ARM || op == CQ_ARM_SOLICITED))
		ibf_cq_arm(&cq->cq, op == CQ_ARM ? IB_CQ_NEXT_COMP : IB_CQ_SOLICITED, cq->cq.tail);
}

static void tavor_doorbell(struct ibf_card *card, const struct puppet_write *write)
{
	u32 offset = write->bar == IBF_DOORBELL_BAR ? write->offset % PAGE_SIZE : 0;
	u32 number = be24_to_cpu(write->words[0]);

	if (offset == SEND_DOORBELL)
		send_doorbell(card, (const void *)write->words);
	else if (offset == RECEIVE_DOORBELL)
		receive_doorbell(card, write);
	else if (offset == CQ_DOORBELL)
		tavor_cq_doorbell(card, write);
	else if (offset == EQ_DOORBELL && write->bytes[0] == EQ_SET_CONSUMED)
		ibf_card_eq_consumed(card, number, be32_to_cpu(write->words[1]));
	else if (offset == EQ_DOORBELL && write->bytes[0] == EQ_REQUEST_EVENT)
		ibf_card_arm_eq(card, number);
}

static void arbel_doorbell(struct ibf_card *card, const struct puppet_write *write)
{
	u32 offset = write->bar == IBF_DOORBELL_BAR ? write->offset % PAGE_SIZE : 0;
	u32 eq = (write->offset - EQ_CONSUMED) / EQ_CONSUMED_STRIDE;
	unsigned long value = be32_to_cpu(write->words[0]);

	if (offset == SEND_DOORBELL)
		send_doorbell(card, (const void *)write->words);
	else if (offset == CQ_DOORBELL)
		ibf_card_cq_doorbell(card, write);
	else if (!write->bar && eq < IBF_CARD_EQS)
		ibf_card_eq_consumed(card, eq, value);
	else if (!write->bar && write->offset == EQ_ARM + sizeof(__be32))
		for_each_set_bit(eq, &value, BITS_PER_TYPE(u32))
			ibf_card_arm_eq(card, eq);
}

static void encode_receive(const struct ib_wc *wc, struct completion_entry *entry)
{
	bool summed = wc->wc_flags & IB_WC_IP_CSUM_OK;

	entry->high_sum = cpu_to_be32(summed ? CQE_HALF_SUM : 0);
	entry->low_sum_source = entry->high_sum | cpu_to_be32(wc->src_qp & IBF_24_BITS);
	entry->sl_flags = wc->sl << 4 | (summed ? CQE_IP_OK : 0);
	entry->grh_path_bits = (wc->wc_flags & IB_WC_GRH ? CQE_HAS_GRH : 0) |
			       (wc->dlid_path_bits & ~CQE_HAS_GRH);
	entry->slid = cpu_to_be16(wc->slid);
	entry->pkey_index = cpu_to_be16(wc->pkey_index);
	entry->len = cpu_to_be32(wc->byte_len);
	entry->opcode = IB_OPCODE_SEND_ONLY;
}

static bool encode(struct ibf_card_qp *qp, const struct ibf_cqe *cqe, u8 syndrome, void *bytes)
{
	struct completion_entry *entry = bytes;
	const struct ib_wc *wc = &cqe->wc;

	entry->qpn = cpu_to_be32(qp->number);
	entry->offset = cpu_to_be32(wc->wr_id);
	if (syndrome) {
		entry->syndrome = syndrome;
		entry->vendor_error = wc->vendor_err;
		entry->opcode = CQE_ERROR | cqe->is_send;
		/* On tavor the provider makes up the errors for the rest of a doorbell's chain. */
		return !is_tavor(qp->card) || !cqe->is_send || !qp->send_failed ||
		       wc->wr_id & STARTS_CHAIN;
	}
	if (cqe->is_send) {
		entry->opcode = MLX4_OPCODE_SEND;
		entry->is_send = CQE_IS_SEND;
	} else {
		encode_receive(wc, entry);
	}
	return true;
}

const struct ibf_model ibf_arbel = {
	.family = &ibf_hcr_family,
	.profile = {
		IBF_CARD_PROFILE,
		.name = "arbel",
		.firmware = IBF_FIRMWARE(5, 3, 0),
		.speed = IB_SPEED_DDR,
		.mtu = IB_MTU_2048,
		.checksum = true,
	},
	.identity = { IBF_PCI_VENDOR_MELLANOX, .device = 0x6282, .class = 0x0c06 },
	.can_lack_srqs = true,
	.receive_header = IBF_SEGMENT_BYTES,
	.commands = commands,
	.doorbell = arbel_doorbell,
	.find_queues = find_queues,
	.path = decode_path,
	.next_send = next_send,
	.next_receive = next_receive,
	.encode = encode,
};

const struct ibf_model ibf_tavor = {
	.family = &ibf_hcr_family,
	.profile = {
		IBF_CARD_PROFILE,
		.name = "tavor",
		.firmware = IBF_FIRMWARE(4, 8, 200),
		.speed = IB_SPEED_SDR,
		.mtu = IB_MTU_2048,
		.flushes_after_rts = true,
	},
	.identity = { IBF_PCI_VENDOR_MELLANOX, .device = 0x6278, .class = 0x0c06 },
	.plain_keys = true,
	.points_at_addresses = true,
	.can_lack_srqs = true,
	.receive_header = IBF_SEGMENT_BYTES,
	.commands = commands,
	.doorbell = tavor_doorbell,
	.find_queues = find_queues,
	.path = decode_path,
	.next_send = next_send,
	.next_receive = next_receive,
	.encode = encode,
};
