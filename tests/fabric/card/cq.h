/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A card's completion queues. */
#ifndef IBF_CARD_CQ_H
#define IBF_CARD_CQ_H

#include "card/card.h"
#include "hca/cq.h"

struct ibf_cq_layout {
	struct ibf_ring ring;
	u32 size;
	u64 record;	/* the bus address of the consumer's index; 0 if that has a doorbell */
	u8 eq;
	u16 moderation_count;
	u16 moderation_us;
};

struct ibf_card_cq {
	struct ibf_cq cq;
	struct ibf_cq_layout layout;
	u8 sequence;		/* of the latest arming */
	bool sequence_spent;	/* that arming has had its event */
};

void ibf_card_arm_cq(struct ibf_card *card, u32 number, __be32 order, __be32 polled);
void ibf_card_cq_doorbell(struct ibf_card *card, const struct puppet_write *write);
void ibf_card_look_at_cq(struct ibf_cq *cq);
bool ibf_card_complete(struct ibf_cq *cq, const struct ibf_cqe *cqe);

/* These sleep. */
enum ibf_status ibf_card_add_cq(struct ibf_card *card, u32 number,
				const struct ibf_cq_layout *layout);
enum ibf_status ibf_card_drop_cq(struct ibf_card *card, struct ibf_command *command);
void ibf_card_forget_cqs(struct ibf_card *card);

#endif
