/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* ConnectX-5's sends. Each takes whole blocks of its ring, and may wrap around. */
#ifndef IBF_MLX5_SEND_H
#define IBF_MLX5_SEND_H

#include "card/send.h"

void ibf_mlx5_send_doorbell(struct ibf_card *card, u32 number);
struct ibf_card_send ibf_mlx5_next_send(struct ibf_card_qp *qp);
bool ibf_mlx5_post(struct ibf_card_qp *qp, const struct ibf_card_send *send);

#endif
