// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "mlx5/command.h"

#define COMMAND_INTERFACE	5
#define QUEUE_SHAPE		(IBF_LOG_COMMANDS << 4 | ilog2(sizeof(struct mlx5_cmd_layout)))
#define NIC_STATE		GENMASK(10, 8)
#define OWNED_BY_CARD		1
#define MAX_MESSAGE		SZ_1M
/* Zeros behind each message, so that any field at a fixed place may be touched */
#define SLACK			MLX5_ST_SZ_BYTES(query_hca_cap_out)

static void set_register(struct ibf_card *card, u32 offset, u32 value)
{
	__be32 word = cpu_to_be32(value);

	ibf_card_set_register(card, offset, &word, sizeof(word));
}

void ibf_mlx5_power_on(struct ibf_card *card)
{
	u64 version = card->hca->profile.firmware;

	card->wide_cqes = true;
	set_register(card, IBF_MLX5_REGISTER(fw_rev),
		     upper_16_bits(version) << 16 | upper_32_bits(version));
	set_register(card, IBF_MLX5_REGISTER(cmdif_rev_fw_sub),
		     COMMAND_INTERFACE << 16 | lower_16_bits(version));
	set_register(card, IBF_MLX5_REGISTER(cmdq_addr_l_sz), QUEUE_SHAPE);
}

/* The provider polls for this. The card is deaf until it is given a command queue again. */
void ibf_mlx5_disable(struct ibf_card *card)
{
	ibf_card_stop(card);
	card->command_queue = 0;
	set_register(card, IBF_MLX5_REGISTER(cmdq_addr_l_sz), QUEUE_SHAPE |
		     FIELD_PREP(NIC_STATE, MLX5_INITIAL_SEG_NIC_INTERFACE_DISABLED));
}

/* A provider starts with this write. The low byte stays the card's, for the next probe to read. */
static void place_queue(struct ibf_card *card, u32 low)
{
	if (low & NIC_STATE) {
		ibf_mlx5_disable(card);
		return;
	}
	ibf_card_stop(card);
	card->command_queue = (u64)card->command_queue_high << 32 | low;
	set_register(card, IBF_MLX5_REGISTER(cmdq_addr_l_sz), low | QUEUE_SHAPE);
}

static void accept(struct ibf_card *card, unsigned long slots)
{
	unsigned int slot;

	if (!card->command_queue)
		return;
	for_each_set_bit(slot, &slots, IBF_COMMANDS)
		kfifo_put(&card->commands, (struct ibf_command) { .number = slot });
	wake_up(&card->wakeup);
}

bool ibf_mlx5_written(struct ibf_card *card, const struct puppet_write *write)
{
	u32 value = be32_to_cpu(write->words[0]);

	if (write->offset == IBF_MLX5_REGISTER(cmdq_addr_h))
		card->command_queue_high = value;
	else if (write->offset == IBF_MLX5_REGISTER(cmdq_addr_l_sz))
		place_queue(card, value);
	else if (write->offset == IBF_MLX5_REGISTER(cmd_dbell))
		accept(card, value);
	return write->offset >> IBF_MLX5_PAGE_SHIFT < IBF_MLX5_FIRST_NUMBER;
}

static enum ibf_status dispatch(struct ibf_card *card, struct ibf_message *message)
{
	static const struct ibf_mlx5_handler *const tables[] = {
		ibf_mlx5_adapter_commands, ibf_mlx5_qp_commands, ibf_mlx5_queue_commands,
		ibf_mlx5_object_commands,
	};
	struct ibf_command *command = &message->command;

	command->op = MLX5_GET(dealloc_pd_in, message->in, opcode);
	command->variant = MLX5_GET(dealloc_pd_in, message->in, op_mod);
	command->number = MLX5_GET(dealloc_pd_in, message->in, pd);
	ibf_verb_enter(card->hca, IBF_COMMAND, NULL);
	for (int i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct ibf_mlx5_handler *handler = tables[i]; handler->op; handler++)
			if (handler->op == command->op)
				return handler->run ? handler->run(card, message) : IBF_OK;
	ibf_violation(&card->hca->ibdev, IBF_RULE_BAD_OPCODE, "command %#x is not modelled",
		      command->op);
	return IBF_BAD_OP;
}

static bool copy(struct ibf_card *card, u64 address, void *buffer, u32 len, bool to_host)
{
	bool copied;

	spin_lock_irq(&ibf_lock);
	copied = ibf_card_dma(card->hca, address, buffer, len, to_host);
	spin_unlock_irq(&ibf_lock);
	return copied;
}

/* A message starts in the queue's entry, and goes on in a chain of blocks. */
static bool copy_chain(struct ibf_card *card, __be64 block, void *message, u32 len, bool to_host)
{
	for (u32 at = sizeof_field(struct mlx5_cmd_layout, in); at < len;
	     at += MLX5_CMD_DATA_BLOCK_SIZE) {
		u64 address = be64_to_cpu(block);

		if (!copy(card, address, message + at,
			  min_t(u32, len - at, MLX5_CMD_DATA_BLOCK_SIZE), to_host) ||
		    !copy(card, address + offsetof(struct mlx5_cmd_prot_block, next), &block,
			  sizeof(block), false))
			return false;
	}
	return true;
}

static enum ibf_status execute(struct ibf_card *card, struct mlx5_cmd_layout *entry)
{
	struct ibf_message message = { .len = be32_to_cpu(entry->inlen) };
	enum ibf_status status = IBF_INTERNAL_ERROR;
	u32 out_len = be32_to_cpu(entry->outlen);

	if (message.len > MAX_MESSAGE || out_len > MAX_MESSAGE)
		return IBF_BAD_PARAM;
	message.in = kvzalloc(message.len + SLACK, GFP_KERNEL);
	message.out = kvzalloc(out_len + SLACK, GFP_KERNEL);
	if (message.in && message.out &&
	    copy_chain(card, entry->in_ptr, message.in, message.len, false)) {
		memcpy(message.in, entry->in, sizeof(entry->in));
		status = dispatch(card, &message);
		memcpy(entry->out, message.out, sizeof(entry->out));
		if (!copy_chain(card, entry->out_ptr, message.out, out_len, true))
			status = IBF_INTERNAL_ERROR;
	}
	kvfree(message.in);
	kvfree(message.out);
	return status;
}

void ibf_mlx5_run(struct ibf_card *card, struct ibf_command *command)
{
	/* The provider polls for the commands that make and destroy the EQ for this event. */
	bool has_event = card->eq_of_event[MLX5_EVENT_TYPE_CMD];
	struct mlx5_eqe eqe = {
		.type = MLX5_EVENT_TYPE_CMD,
		.data.cmd.vector = cpu_to_be32(BIT(command->number)),
	};
	struct mlx5_cmd_layout entry;
	u64 address = card->command_queue + command->number * sizeof(entry);
	const u32 owner = offsetof(struct mlx5_cmd_layout, status_own);
	enum ibf_status status;

	if (!copy(card, address, &entry, sizeof(entry), false) ||
	    !(entry.status_own & OWNED_BY_CARD))
		return;
	status = execute(card, &entry);
	MLX5_SET(dealloc_pd_out, entry.out, status, status);
	entry.status_own = 0;

	spin_lock_irq(&ibf_lock);
	card->hca->count.commands++;
	if (ibf_card_dma(card->hca, address, &entry, owner, true) &&
	    ibf_card_dma(card->hca, address + owner, &entry.status_own, 1, true) && has_event)
		ibf_card_raise(card, &eqe);
	spin_unlock_irq(&ibf_lock);
}
