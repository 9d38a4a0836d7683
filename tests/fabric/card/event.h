/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A card's event queues, and the interrupts that announce their entries. */
#ifndef IBF_CARD_EVENT_H
#define IBF_CARD_EVENT_H

#include "card/memory.h"

#define IBF_CARD_EQS	128
#define IBF_EVENT_TYPES	64
#define IBF_ENTRY_BYTES	32	/* of a CQE or an EQE that is not wide */
#define IBF_CQ_OVERRUN	1	/* the syndrome of a CQ's error */

struct ibf_eq {
	struct ibf_ring ring;
	u32 size;	/* 0 if there is no such queue */
	u32 produced;
	u32 consumed;
	u8 vector;
	bool armed;
};

void ibf_card_own_ring(struct ibf_card *card, const struct ibf_ring *ring, u32 size); /* sleeps */
void ibf_card_produce(struct ibf_card *card, const struct ibf_ring *ring, u32 size, u32 index,
		      void *entry);
void ibf_card_arm_eq(struct ibf_card *card, u32 number);
void ibf_card_eq_consumed(struct ibf_card *card, u32 number, u32 consumed);
void ibf_card_add_event(struct ibf_card *card, u32 number, void *eqe);
void ibf_card_raise(struct ibf_card *card, void *eqe);
void ibf_card_object_event(struct ibf_card *card, enum ib_event_type type, u32 number);

/* These sleep. */
enum ibf_status ibf_card_add_eq(struct ibf_card *card, u32 number, const struct ibf_eq *settings);
enum ibf_status ibf_card_drop_eq(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_map_events(struct ibf_card *card, struct ibf_command *command);

#endif
