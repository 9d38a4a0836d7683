/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* ConnectX-5's objects without a queue. It keeps the command that made each, and no more. */
#ifndef IBF_MLX5_OBJECT_H
#define IBF_MLX5_OBJECT_H

#include "mlx5/command.h"

enum ibf_kind {
	IBF_PD, IBF_UAR, IBF_XRCD, IBF_XRC_SRQ, IBF_DOMAIN, IBF_COUNTER, IBF_TIS, IBF_TIR, IBF_RQT,
	IBF_FLOW_TABLE, IBF_FLOW_GROUP, IBF_FLOW_RULE
};

/* The provider has one table for both kinds of SRQ, so XRC's are numbered below this. */
#define IBF_MLX5_FIRST_SRQ	256

/* A rule's number is its table's, followed by this many bits for its index. */
#define IBF_RULE_BITS		16

static inline unsigned long ibf_object_key(enum ibf_kind kind, u32 number)
{
	return (unsigned long)kind << 32 | number;
}

/* The result is good for the firmware's thread, or until the lock is dropped. */
static inline void *ibf_object(struct ibf_card *card, enum ibf_kind kind, u32 number)
{
	return xa_load(&card->objects, ibf_object_key(kind, number));
}

u32 ibf_free_number(struct xarray *table, unsigned long base, u32 first, u32 end);

#endif
