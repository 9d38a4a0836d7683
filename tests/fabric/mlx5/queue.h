/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* ConnectX-5's rings, whose pages come at the end of the command that makes them. These sleep. */
#ifndef IBF_MLX5_QUEUE_H
#define IBF_MLX5_QUEUE_H

#include "mlx5/command.h"

bool ibf_mlx5_take_ring(struct ibf_card *card, const struct ibf_message *message, const void *pages,
			u8 page_order, u32 bytes, struct ibf_ring *ring);
bool ibf_mlx5_take_queue(struct ibf_card *card, const struct ibf_message *message, void *context,
			 struct ibf_work_queue *queue);

#endif
