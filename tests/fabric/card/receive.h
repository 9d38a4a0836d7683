/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A card's receive queues, shared or not. */
#ifndef IBF_CARD_RECEIVE_H
#define IBF_CARD_RECEIVE_H

#include "card/card.h"
#include "hca/srq.h"

#define IBF_SEGMENT_BYTES	sizeof(struct mlx4_wqe_data_seg)
/* What the HCA holds of a queue: enough for an SRQ to hand out its buffers out of order. */
#define IBF_RECEIVE_WINDOW	2

struct ibf_card_srq {
	struct ibf_srq srq;
	struct ibf_work_queue rq;
};

void ibf_card_announce_receives(struct ibf_rq *rq, u32 count);
void ibf_card_look_at_rq(struct ibf_rq *rq);
void ibf_card_fetch_recv(struct ibf_rq *rq);
void ibf_card_next_receive(struct ibf_card *card, struct ibf_work_queue *queue);

/* These sleep. */
enum ibf_status ibf_card_add_srq(struct ibf_card *card, u32 number,
				 const struct ibf_work_queue *queue);
enum ibf_status ibf_card_drop_srq(struct ibf_card *card, struct ibf_command *command);
void ibf_card_forget_srqs(struct ibf_card *card);

#endif
