/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* ConnectX-5's command queue. Messages and contexts are read with mlx5_ifc.h. */
#ifndef IBF_MLX5_COMMAND_H
#define IBF_MLX5_COMMAND_H

#include <linux/bitfield.h>
#include <linux/mlx5/device.h>

#include "card/qp.h"

/* Of every kind of object. The pages of BAR 0 before this one hold registers, not doorbells. */
#define IBF_MLX5_FIRST_NUMBER	16
#define IBF_MLX5_PAGE_SHIFT	12
#define IBF_MLX5_NO_CQ		1	/* stands in for the CQs that an underlay QP lacks */

#define IBF_MLX5_REGISTER(field) offsetof(struct mlx5_init_seg, field)

/* Nearly every command names its object in the third word, which becomes command.number. */
struct ibf_message {
	struct ibf_command command;
	void *in;
	void *out;
	u32 len;	/* of the input */
};

/* A table of these ends with one that has no op. One with no function answers zeros. */
struct ibf_mlx5_handler {
	u16 op;
	enum ibf_status (*run)(struct ibf_card *card, struct ibf_message *message); /* sleeps */
};

extern const struct ibf_mlx5_handler ibf_mlx5_adapter_commands[], ibf_mlx5_object_commands[],
	ibf_mlx5_qp_commands[], ibf_mlx5_queue_commands[];

/* The card chooses all numbers, and gives them in the third word of its answer. */
static inline void ibf_message_answer(struct ibf_message *message, u32 number)
{
	MLX5_SET(alloc_pd_out, message->out, pd, number);
}

void ibf_mlx5_power_on(struct ibf_card *card);
void ibf_mlx5_disable(struct ibf_card *card);
bool ibf_mlx5_written(struct ibf_card *card, const struct puppet_write *write);
void ibf_mlx5_run(struct ibf_card *card, struct ibf_command *command); /* sleeps */

#endif
