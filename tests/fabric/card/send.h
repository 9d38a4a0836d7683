/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A card's send queues. */
#ifndef IBF_CARD_SEND_H
#define IBF_CARD_SEND_H

#include "card/qp.h"

struct ibf_card_qp *ibf_card_rung_qp(struct ibf_card *card, u32 number);
void ibf_card_announce_sends(struct ibf_card_qp *qp, u32 count);
bool ibf_card_post(struct ibf_card_qp *qp, const struct ibf_card_send *send);
bool ibf_card_add_send(struct ibf_card_qp *qp, const struct ib_send_wr *wr);
void ibf_card_fetch_send(struct ibf_qp *qp);

#endif
