/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A card's queue pairs. It knows one only while that is out of RESET. */
#ifndef IBF_CARD_QP_H
#define IBF_CARD_QP_H

#include "card/card.h"
#include "hca/qp.h"

struct ibf_card_qp {
	struct ibf_qp qp;
	struct ibf_card *card;
	u32 number;		/* the card's, which differs for QP0 and QP1 */
	u32 pd;
	bool signal_all;
	struct ibf_work_queue sq;
	struct ibf_work_queue rq;

	/* Only on InfiniHost */
	u32 first_send;		/* its offset in the ring */
	u8 next_opcode;		/* of the oldest send that is waiting ... */
	bool next_starts_chain;	/* ... and whether a doorbell named it */
	bool send_failed;	/* the latest completion of a send was an error */
};

static inline struct ibf_card_qp *to_card_qp(struct ibf_qp *qp)
{
	return container_of(qp, struct ibf_card_qp, qp);
}

void ibf_card_address(struct rdma_ah_attr *to, const struct mlx4_av *from, u8 port, u8 sl);

/* These sleep. */
enum ibf_status ibf_card_place_special_qps(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_add_qp(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_move_qp(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_fail_qp(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_drop_qp(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_query_qp(struct ibf_card *card, struct ibf_command *command);
bool ibf_card_qps_use(struct ibf_card *card, const void *cq_or_srq);
void ibf_card_forget_qps(struct ibf_card *card);

#endif
