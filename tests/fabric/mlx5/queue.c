// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The commands for ConnectX-5's event queues, completion queues and shared receive queues. */

#include <linux/mlx5/cq.h>

#include "card/cq.h"
#include "card/receive.h"
#include "mlx5/object.h"
#include "mlx5/queue.h"

bool ibf_mlx5_take_ring(struct ibf_card *card, const struct ibf_message *message, const void *pages,
			u8 page_order, u32 bytes, struct ibf_ring *ring)
{
	u8 shift = IBF_MLX5_PAGE_SHIFT + page_order;
	u32 count = DIV_ROUND_UP_ULL(bytes, BIT_ULL(shift));

	return pages + count * sizeof(__be64) <= message->in + message->len &&
	       !ibf_ring_create(card, ring, pages, count, shift);
}

/* For the context that an SRQ, a sender and a receiver all have */
bool ibf_mlx5_take_queue(struct ibf_card *card, const struct ibf_message *message, void *context,
			 struct ibf_work_queue *queue)
{
	*queue = (struct ibf_work_queue) {
		.size = BIT(MLX5_GET(wq, context, log_wq_sz)),
		.shift = MLX5_GET(wq, context, log_wq_stride),
		.record = MLX5_GET64(wq, context, dbr_addr),
	};
	return ibf_mlx5_take_ring(card, message, MLX5_ADDR_OF(wq, context, pas),
				  MLX5_GET(wq, context, log_wq_pg_sz), queue->size << queue->shift,
				  &queue->ring);
}

static enum ibf_status add_eq(struct ibf_card *card, struct ibf_message *message)
{
	void *context = MLX5_ADDR_OF(create_eq_in, message->in, eq_context_entry);
	struct ibf_command mapping = {
		.in = MLX5_GET64(create_eq_in, message->in, event_bitmask[0]),
		.number = IBF_MLX5_FIRST_NUMBER,
	};
	struct ibf_eq eq = {
		.size = BIT(MLX5_GET(eqc, context, log_eq_size)),
		.vector = MLX5_GET(eqc, context, intr),
	};

	while (card->eqs[mapping.number].size)
		if (++mapping.number == IBF_CARD_EQS)
			return IBF_EXCEEDS_LIMIT;
	if (!ibf_mlx5_take_ring(card, message, MLX5_ADDR_OF(create_eq_in, message->in, pas),
				MLX5_GET(eqc, context, log_page_size),
				eq.size * sizeof(struct mlx5_eqe), &eq.ring))
		return IBF_BAD_PARAM;
	ibf_message_answer(message, mapping.number);
	return ibf_card_add_eq(card, mapping.number, &eq) ?: ibf_card_map_events(card, &mapping);
}

static enum ibf_status drop_eq(struct ibf_card *card, struct ibf_message *message)
{
	spin_lock_irq(&ibf_lock);
	for (int type = 0; type < IBF_EVENT_TYPES; type++)
		if (card->eq_of_event[type] == message->command.number + 1)
			card->eq_of_event[type] = 0;
	spin_unlock_irq(&ibf_lock);
	return ibf_card_drop_eq(card, &message->command);
}

static enum ibf_status add_cq(struct ibf_card *card, struct ibf_message *message)
{
	u32 number = ibf_free_number(&card->cqs, 0, IBF_MLX5_FIRST_NUMBER, SZ_64K);
	void *context = MLX5_ADDR_OF(create_cq_in, message->in, cq_context);
	struct ibf_cq_layout layout = {
		.size = BIT(MLX5_GET(cqc, context, log_cq_size)),
		.record = MLX5_GET64(cqc, context, dbr_addr),
		.eq = MLX5_GET(cqc, context, c_eqn_or_apu_element),
		.moderation_count = MLX5_GET(cqc, context, cq_max_count),
		.moderation_us = MLX5_GET(cqc, context, cq_period),
	};
	enum ibf_status status = IBF_BAD_PARAM;

	if (number && !MLX5_GET(cqc, context, cqe_sz) &&
	    ibf_mlx5_take_ring(card, message, MLX5_ADDR_OF(create_cq_in, message->in, pas),
			       MLX5_GET(cqc, context, log_page_size),
			       layout.size * sizeof(struct mlx5_cqe64), &layout.ring))
		status = ibf_card_add_cq(card, number, &layout);
	if (status)
		ibf_ring_destroy(card, &layout.ring);
	ibf_message_answer(message, number);
	return status;
}

/* Any other variant would resize it. */
static enum ibf_status moderate_cq(struct ibf_card *card, struct ibf_message *message)
{
	struct ibf_card_cq *cq = xa_load(&card->cqs, message->command.number);
	void *fields = MLX5_ADDR_OF(modify_cq_in, message->in,
				    modify_field_select_resize_field_select);
	void *context = MLX5_ADDR_OF(modify_cq_in, message->in, cq_context);

	if (!cq || message->command.variant)
		return IBF_BAD_PARAM;
	if (!(MLX5_GET(modify_field_select, fields, modify_field_select) & MLX5_CQ_MODIFY_PERIOD))
		return IBF_OK;
	return ibf_status_of(ibf_modify_cq(&cq->cq.ibcq, MLX5_GET(cqc, context, cq_max_count),
					   MLX5_GET(cqc, context, cq_period)));
}

static enum ibf_status drop_cq(struct ibf_card *card, struct ibf_message *message)
{
	return ibf_card_drop_cq(card, &message->command);
}

static enum ibf_status add_srq(struct ibf_card *card, struct ibf_message *message)
{
	u32 number = ibf_free_number(&card->srqs, 0, IBF_MLX5_FIRST_SRQ, SZ_64K);
	void *context = MLX5_ADDR_OF(create_rmp_in, message->in, ctx.wq);
	enum ibf_status status = IBF_BAD_PARAM;
	struct ibf_work_queue queue;

	if (ibf_mlx5_take_queue(card, message, context, &queue) && number)
		status = ibf_card_add_srq(card, number, &queue);
	if (status)
		ibf_ring_destroy(card, &queue.ring);
	ibf_message_answer(message, number);
	return status;
}

static enum ibf_status drop_srq(struct ibf_card *card, struct ibf_message *message)
{
	return ibf_card_drop_srq(card, &message->command);
}

const struct ibf_mlx5_handler ibf_mlx5_queue_commands[] = {
	{ MLX5_CMD_OP_CREATE_EQ, add_eq },
	{ MLX5_CMD_OP_DESTROY_EQ, drop_eq },
	{ MLX5_CMD_OP_CREATE_CQ, add_cq },
	{ MLX5_CMD_OP_MODIFY_CQ, moderate_cq },
	{ MLX5_CMD_OP_DESTROY_CQ, drop_cq },
	{ MLX5_CMD_OP_CREATE_RMP, add_srq },
	{ MLX5_CMD_OP_DESTROY_RMP, drop_srq },
	{}
};
