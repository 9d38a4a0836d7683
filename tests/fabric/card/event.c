// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "card/card.h"
#include "card/puppeteer.h"

#define UNUSED_ENTRY	0xcc	/* what mlx4 itself fills a ring with, on cards that let it */
#define UNMAP_EVENTS	BIT(31)

static u32 entry_stride(const struct ibf_ring *ring)
{
	return IBF_ENTRY_BYTES << ring->wide;
}

/* A flipping owner bit must start as the card's, and it is the card that sets it. */
void ibf_card_own_ring(struct ibf_card *card, const struct ibf_ring *ring, u32 size)
{
	u32 bytes = size * entry_stride(ring);

	if (!card->model->owner_flips || card->model->family->full_cqs)
		return;
	for (u32 offset = 0; offset < bytes; offset += sizeof(card->wqe)) {
		spin_lock_irq(&ibf_lock);
		ibf_card_dma(card->hca, ibf_ring_address(card, ring, offset),
			     memset(card->wqe, UNUSED_ENTRY, sizeof(card->wqe)),
			     min_t(u32, bytes - offset, sizeof(card->wqe)), true);
		spin_unlock_irq(&ibf_lock);
	}
}

/* Writes a CQE or an EQE, the owner last. A short one is the second half of a wide entry. */
void ibf_card_produce(struct ibf_card *card, const struct ibf_ring *ring, u32 size, u32 index,
		      void *entry)
{
	u32 end = (index % size + 1) * entry_stride(ring);
	u32 len = card->model->family->entry_bytes;
	u64 address = ibf_ring_address(card, ring, end - len);
	u8 *last = entry + len - 1;

	if (card->model->owner_flips && index & size)
		*last |= card->model->family->owner_bit;
	if (ibf_card_dma(card->hca, address, entry, len - 1, true))
		ibf_card_dma(card->hca, address + len - 1, last, 1, true);
}

/* InfiniHost says how far it has come only within a lap. */
static u32 eq_used(const struct ibf_eq *eq)
{
	return (eq->produced - eq->consumed) % eq->size;
}

static void fire(struct ibf_card *card, struct ibf_eq *eq)
{
	if (!eq->armed || !eq_used(eq))
		return;
	eq->armed = false;
	ibf_puppet_call(card->slot, PUPPET_INTERRUPT, eq->vector, NULL, 0);
}

void ibf_card_arm_eq(struct ibf_card *card, u32 number)
{
	struct ibf_eq *eq = &card->eqs[number % IBF_CARD_EQS];

	eq->armed = eq->size;
	fire(card, eq);
}

void ibf_card_eq_consumed(struct ibf_card *card, u32 number, u32 consumed)
{
	card->eqs[number % IBF_CARD_EQS].consumed = consumed;
}

void ibf_card_add_event(struct ibf_card *card, u32 number, void *eqe)
{
	struct ibf_eq *eq = &card->eqs[number % IBF_CARD_EQS];

	if (!eq->size)
		return;
	if (eq_used(eq) == eq->size - 1) {
		ibf_violation(&card->hca->ibdev, IBF_RULE_CQ_OVERRUN, "EQ %u has %u entries",
			      number, eq->size);
		return;
	}
	ibf_card_produce(card, &eq->ring, eq->size, eq->produced++, eqe);
	fire(card, eq);
}

/* Adds an event to the queue that its type is mapped to. The table holds numbers plus one. */
void ibf_card_raise(struct ibf_card *card, void *eqe)
{
	u8 eq = card->eq_of_event[((struct mlx4_eqe *)eqe)->type];	/* where mlx5 has it too */

	if (eq)
		ibf_card_add_event(card, eq - 1, eqe);
}

void ibf_card_object_event(struct ibf_card *card, enum ib_event_type type, u32 number)
{
	static const u8 types[] = {
		[IB_EVENT_CQ_ERR] = MLX4_EVENT_TYPE_CQ_ERROR,
		[IB_EVENT_QP_FATAL] = MLX4_EVENT_TYPE_WQ_CATAS_ERROR,
		[IB_EVENT_QP_REQ_ERR] = MLX4_EVENT_TYPE_WQ_INVAL_REQ_ERROR,
		[IB_EVENT_QP_ACCESS_ERR] = MLX4_EVENT_TYPE_WQ_ACCESS_ERROR,
		[IB_EVENT_COMM_EST] = MLX4_EVENT_TYPE_COMM_EST,
		[IB_EVENT_SQ_DRAINED] = MLX4_EVENT_TYPE_SQ_DRAINED,
		[IB_EVENT_PATH_MIG] = MLX4_EVENT_TYPE_PATH_MIG,
		[IB_EVENT_PATH_MIG_ERR] = MLX4_EVENT_TYPE_PATH_MIG_FAILED,
		[IB_EVENT_SRQ_ERR] = MLX4_EVENT_TYPE_SRQ_CATAS_ERROR,
		[IB_EVENT_SRQ_LIMIT_REACHED] = MLX4_EVENT_TYPE_SRQ_LIMIT,
		[IB_EVENT_QP_LAST_WQE_REACHED] = MLX4_EVENT_TYPE_SRQ_QP_LAST_WQE,
	};

	card->model->family->object_event(card, types[type], number);
}

static void set_eq(struct ibf_card *card, u32 number, const struct ibf_eq *eq)
{
	spin_lock_irq(&ibf_lock);
	if (card->running) {
		card->eqs[number] = *eq;
		ibf_card_arm_eq(card, number);
	}
	spin_unlock_irq(&ibf_lock);
}

enum ibf_status ibf_card_add_eq(struct ibf_card *card, u32 number, const struct ibf_eq *settings)
{
	if (number >= IBF_CARD_EQS || card->eqs[number].size)
		return IBF_BAD_STATE;
	ibf_card_own_ring(card, &settings->ring, settings->size);
	set_eq(card, number, settings);
	return IBF_OK;
}

enum ibf_status ibf_card_drop_eq(struct ibf_card *card, struct ibf_command *command)
{
	struct ibf_ring ring;

	if (command->number >= IBF_CARD_EQS)
		return IBF_BAD_PARAM;
	ring = card->eqs[command->number].ring;
	set_eq(card, command->number, &(struct ibf_eq) {});
	ibf_ring_destroy(card, &ring);
	return IBF_OK;
}

enum ibf_status ibf_card_map_events(struct ibf_card *card, struct ibf_command *command)
{
	u8 target = command->number & UNMAP_EVENTS ? 0 : command->number % IBF_CARD_EQS + 1;

	spin_lock_irq(&ibf_lock);
	for (int type = 0; type < IBF_EVENT_TYPES; type++)
		if (command->in & BIT_ULL(type))
			card->eq_of_event[type] = target;
	spin_unlock_irq(&ibf_lock);
	return IBF_OK;
}
