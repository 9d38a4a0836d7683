/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The commands for QPs on a card with an HCR. It knows a QP only while that is out of RESET. */
#ifndef IBF_CARD_CONTEXT_H
#define IBF_CARD_CONTEXT_H

#include "card/qp.h"

void ibf_card_address(struct rdma_ah_attr *to, const struct mlx4_av *from, u8 port, u8 sl);

/* These sleep. */
enum ibf_status ibf_card_place_special_qps(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_add_qp(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_move_qp(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_query_qp(struct ibf_card *card, struct ibf_command *command);

#endif
