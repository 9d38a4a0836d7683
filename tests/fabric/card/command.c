// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/bitfield.h>
#include <linux/mlx4/cq.h>

#include "card/card.h"
#include "card/context.h"
#include "card/cq.h"
#include "card/group.h"
#include "card/port.h"
#include "card/receive.h"
#include "card/send.h"

#define HCR_REGISTER	0x80680
#define RESET_REGISTER	0xf0010
#define CONTROL_OP	GENMASK(11, 0)
#define CONTROL_VARIANT	GENMASK(15, 12)
#define CONTROL_EVENT	BIT(22)
#define CONTROL_GO	BIT(23)
#define CONTROL_STATUS	GENMASK(31, 24)

/* Byte offsets in INIT_HCA's mailbox */
#define INIT_ENTRY_SIZES	0x58
#define INIT_GROUP_SHIFT	0xd3
#define INIT_LOG_GROUPS		0xdb
#define INIT_MTT_BASE		0x100
#define INIT_RECORD_SHIFT	0x129
#define INIT_RECORD_BASE	0x138
#define WIDE_CQES		0x40

#define QUERY_BYTES	0x200

enum ibf_status ibf_status_of(int err)
{
	return !err ? IBF_OK : err == -ENOMEM ? IBF_EXCEEDS_LIMIT :
	       err == -EINVAL ? IBF_BAD_PARAM : IBF_INTERNAL_ERROR;
}

void ibf_command_describe_firmware(struct ibf_card *card, struct ibf_firmware_info *info)
{
	u64 version = card->hca->profile.firmware;

	info->pages = cpu_to_be16(1);
	info->major = cpu_to_be16(upper_32_bits(version));
	info->minor = cpu_to_be16(upper_16_bits(version));
	info->patch = cpu_to_be16(lower_16_bits(version));
	info->log_commands = IBF_LOG_COMMANDS;
	info->catas_offset = cpu_to_be64(IBF_CATAS_OFFSET);
	info->catas_words = cpu_to_be32(IBF_CATAS_WORDS);
}

void ibf_command_describe_limits(struct ibf_card *card, void *box, const u8 *limits,
				 const struct ibf_wide_limits *wide)
{
	__be16 *context_bytes = box + IBF_LIMIT_CONTEXT_BYTES;

	memcpy(box, limits, IBF_LIMITS_SIZE);
	*(u8 *)(box + IBF_LIMIT_LANES_PORTS) = 1 << 4 | card->hca->node.num_ports;
	*(__be64 *)(box + IBF_LIMIT_FEATURES) = cpu_to_be64(wide->features);
	*(__be16 *)(box + IBF_LIMIT_RATES) = cpu_to_be16(wide->rates);
	*(__be16 *)(box + IBF_LIMIT_SEND_BYTES) = cpu_to_be16(wide->send_bytes);
	*(__be16 *)(box + IBF_LIMIT_RECV_BYTES) = cpu_to_be16(wide->recv_bytes);
	for (int i = 0; i < ARRAY_SIZE(wide->context_bytes); i++)
		context_bytes[i] = cpu_to_be16(wide->context_bytes[i]);
}

static enum ibf_status set_icm_size(struct ibf_card *card, struct ibf_command *command)
{
	command->out = 1;	/* pages for the firmware's own tables */
	return IBF_OK;
}

static enum ibf_status init_hca(struct ibf_card *card, struct ibf_command *command)
{
	const u8 *box = command->box;

	spin_lock_irq(&ibf_lock);
	card->wide_cqes = card->model->owner_flips && box[INIT_ENTRY_SIZES] & WIDE_CQES;
	card->group_shift = min(box[INIT_GROUP_SHIFT] & 0x1f, ilog2(MLX4_MAILBOX_SIZE));
	/* The other half of the table holds the groups that collide. */
	card->group_buckets = BIT(box[INIT_LOG_GROUPS] & 0x1f) / 2;
	card->mtt_base = be64_to_cpup(command->box + INIT_MTT_BASE);
	card->record_shift = PAGE_SHIFT + box[INIT_RECORD_SHIFT];
	card->record_base = be64_to_cpup(command->box + INIT_RECORD_BASE);
	card->running = !ibf_card_is_resetting(card);
	spin_unlock_irq(&ibf_lock);
	return IBF_OK;
}

static enum ibf_status close_hca(struct ibf_card *card, struct ibf_command *command)
{
	ibf_card_close(card);
	return IBF_OK;
}

/* One with no function has nothing to do, and answers zeros if it answers at all. */
static const struct ibf_handler common_handlers[] = {
	{ MLX4_CMD_NOP },
	{ MLX4_CMD_MAP_FA },
	{ MLX4_CMD_RUN_FW },
	{ MLX4_CMD_UNMAP_FA },
	{ MLX4_CMD_MAP_ICM_AUX },
	{ MLX4_CMD_UNMAP_ICM_AUX },
	{ MLX4_CMD_SYNC_TPT },
	{ MLX4_CMD_CLOSE_HCA, close_hca },
	{ MLX4_CMD_QUERY_ADAPTER, .output_bytes = QUERY_BYTES },
	{ MLX4_CMD_QUERY_HCA, .output_bytes = QUERY_BYTES },
	{ MLX4_CMD_DIAG_RPRT, .output_bytes = QUERY_BYTES },
	{ MLX4_CMD_SET_ICM_SIZE, set_icm_size },
	{ MLX4_CMD_INIT_HCA, init_hca, true },
	{ MLX4_CMD_MAP_ICM, ibf_card_map_icm, true },
	{ MLX4_CMD_UNMAP_ICM, ibf_card_unmap_icm },
	{ MLX4_CMD_SW2HW_MPT, ibf_card_add_region, true },
	{ MLX4_CMD_HW2SW_MPT, ibf_card_drop_region },
	{ MLX4_CMD_MAP_EQ, ibf_card_map_events },
	{ MLX4_CMD_HW2SW_EQ, ibf_card_drop_eq },
	{ MLX4_CMD_HW2SW_CQ, ibf_card_drop_cq },
	{ MLX4_CMD_HW2SW_SRQ, ibf_card_drop_srq },
	{ MLX4_CMD_CONF_SPECIAL_QP, ibf_card_place_special_qps },
	{ MLX4_CMD_RST2INIT_QP, ibf_card_add_qp, true },
	{ MLX4_CMD_INIT2INIT_QP, ibf_card_move_qp, true },
	{ MLX4_CMD_INIT2RTR_QP, ibf_card_move_qp, true },
	{ MLX4_CMD_RTR2RTS_QP, ibf_card_move_qp, true },
	{ MLX4_CMD_RTS2RTS_QP, ibf_card_move_qp, true },
	{ MLX4_CMD_SQERR2RTS_QP, ibf_card_move_qp, true },
	{ MLX4_CMD_2ERR_QP, ibf_card_fail_qp },
	{ MLX4_CMD_2RST_QP, ibf_card_drop_qp },
	{ MLX4_CMD_QUERY_QP, ibf_card_query_qp, .output_bytes = QUERY_BYTES },
	{ MLX4_CMD_MGID_HASH, ibf_card_hash_group, true },
	{ MLX4_CMD_READ_MCG, ibf_card_read_group, .output_bytes = MLX4_MAILBOX_SIZE },
	{ MLX4_CMD_WRITE_MCG, ibf_card_write_group, true },
	{ MLX4_CMD_INIT_PORT, ibf_card_open_port },
	{ MLX4_CMD_CLOSE_PORT, ibf_card_close_port },
	{ MLX4_CMD_SET_PORT, ibf_card_set_port, true },
	{ MLX4_CMD_MAD_IFC, ibf_card_answer_mad, true, sizeof(struct ib_mad) },
	{}
};

static const struct ibf_handler *find_handler(const struct ibf_handler *handler, u16 op)
{
	while (handler->op && handler->op != op)
		handler++;
	return handler->op ? handler : NULL;
}

static bool copy_box(struct ibf_card *card, u64 address, u32 len, bool to_host)
{
	bool copied;

	spin_lock_irq(&ibf_lock);
	copied = ibf_card_dma(card->hca, address, card->mailbox, len, to_host);
	spin_unlock_irq(&ibf_lock);
	return copied;
}

static enum ibf_status execute(struct ibf_card *card, struct ibf_command *command)
{
	const struct ibf_handler *handler = find_handler(card->model->commands, command->op) ?:
					    find_handler(common_handlers, command->op);
	enum ibf_status status;

	if (!handler) {
		ibf_violation(&card->hca->ibdev, IBF_RULE_BAD_OPCODE, "command %#x is not modelled",
			      command->op);
		return IBF_BAD_OP;
	}
	ibf_verb_enter(card->hca, IBF_COMMAND, NULL);
	command->box = memset(card->mailbox, 0, handler->output_bytes);
	if (handler->has_input && !copy_box(card, command->in, MLX4_MAILBOX_SIZE, false))
		return IBF_INTERNAL_ERROR;
	status = handler->run ? handler->run(card, command) : IBF_OK;
	if (!status && handler->output_bytes &&
	    !copy_box(card, command->out, handler->output_bytes, true))
		return IBF_INTERNAL_ERROR;
	return status;
}

/* Hands the register back to the provider. */
static void release(struct ibf_card *card, const struct ibf_command *command, u8 status)
{
	card->hcr.out = cpu_to_be64(command->out);
	card->hcr.control = cpu_to_be32(FIELD_PREP(CONTROL_STATUS, status) |
					(command->control & (CONTROL_GO - 1)));
	ibf_card_set_register(card, HCR_REGISTER, &card->hcr, sizeof(card->hcr));
}

static void answer(struct ibf_card *card, const struct ibf_command *command, u8 status)
{
	struct mlx4_eqe eqe = {
		.type = MLX4_EVENT_TYPE_CMD,
		.event.cmd.token = command->token,
		.event.cmd.status = status,
		.event.cmd.out_param = cpu_to_be64(command->out),
	};

	card->hca->count.commands++;
	if (command->control & CONTROL_EVENT)
		ibf_card_raise(card, &eqe);
	else
		release(card, command, status);
}

static void run(struct ibf_card *card, struct ibf_command *command)
{
	enum ibf_status status = execute(card, command);

	spin_lock_irq(&ibf_lock);
	if (!ibf_card_is_resetting(card))
		answer(card, command, status);
	spin_unlock_irq(&ibf_lock);
}

static void accept(struct ibf_card *card)
{
	u32 control = be32_to_cpu(card->hcr.control);
	struct ibf_command command = {
		.in = be64_to_cpu(card->hcr.in),
		.out = be64_to_cpu(card->hcr.out),
		.number = be32_to_cpu(card->hcr.number),
		.op = FIELD_GET(CONTROL_OP, control),
		.variant = FIELD_GET(CONTROL_VARIANT, control),
		.token = card->hcr.token,
		.control = control,
	};

	if (!(control & CONTROL_GO))
		return;
	/* There is no room only if the provider has given up on commands to a hung card. */
	kfifo_put(&card->commands, command);
	wake_up(&card->wakeup);
	/* A command that ends in an event needs the register no longer. */
	if (control & CONTROL_EVENT)
		release(card, &command, IBF_OK);
}

static bool written(struct ibf_card *card, const struct puppet_write *write)
{
	u32 offset = write->offset - HCR_REGISTER;

	if (!write->bar && write->offset == RESET_REGISTER) {
		ibf_card_stop(card);
		release(card, &(struct ibf_command) {}, IBF_OK);
		return true;
	}
	if (write->bar || offset > offsetof(struct ibf_hcr, control))
		return false;
	memcpy((u8 *)&card->hcr + offset, write->words, sizeof(*write->words));
	if (offset == offsetof(struct ibf_hcr, control))
		accept(card);
	return true;
}

static void recovered(struct ibf_card *card)
{
	const __be32 no_error = 0;

	ibf_card_set_register(card, IBF_CATAS_OFFSET, &no_error, sizeof(no_error));
}

static void cq_event(struct ibf_card *card, u32 eq, u32 cqn)
{
	ibf_card_add_event(card, eq, &(struct mlx4_eqe) {
		.type = MLX4_EVENT_TYPE_COMP,
		.event.comp.cqn = cpu_to_be32(cqn),
	});
}

/* All such events start with the object's number. */
static void object_event(struct ibf_card *card, u8 type, u32 number)
{
	ibf_card_raise(card, &(struct mlx4_eqe) {
		.type = type,
		.event.cq_err.cqn = cpu_to_be32(number),
		.event.cq_err.syndrome = type == MLX4_EVENT_TYPE_CQ_ERROR ? IBF_CQ_OVERRUN : 0,
	});
}

const struct ibf_family ibf_hcr_family = {
	.entry_bytes = IBF_ENTRY_BYTES,
	.owner_bit = MLX4_CQE_OWNER_MASK,
	.recovered = recovered,
	.written = written,
	.run = run,
	.post = ibf_card_post,
	.cq_event = cq_event,
	.object_event = object_event,
	.port_event = ibf_card_port_event,
};
