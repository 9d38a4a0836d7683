/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The evidence against a consumer: rules that it broke and objects that it holds. */
#ifndef IBF_AUDIT_H
#define IBF_AUDIT_H

#include <linux/seq_file.h>
#include <rdma/ib_verbs.h>

enum ibf_rule {
	IBF_RULE_AH_IN_USE,
	IBF_RULE_ATOMIC_SLEEP,
	IBF_RULE_BAD_ADDRESS,
	IBF_RULE_BAD_AH,
	IBF_RULE_BAD_DETACH,
	IBF_RULE_BAD_DMA,
	IBF_RULE_BAD_LKEY,
	IBF_RULE_BAD_MR,
	IBF_RULE_BAD_OFFLOAD,
	IBF_RULE_BAD_OPCODE,
	IBF_RULE_BAD_TRANSITION,
	IBF_RULE_CQ_OVERRUN,
	IBF_RULE_DOUBLE_ATTACH,
	IBF_RULE_EMPTY_SGE,
	IBF_RULE_INLINE_SEND,
	IBF_RULE_LEFT_ON_CARD,
	IBF_RULE_LSO_ON_CONNECTION,
	IBF_RULE_PD_IN_USE,
	IBF_RULE_POST_STATE,
	IBF_RULE_RECV_TOO_SHORT,
	IBF_RULE_RQ_FULL,
	IBF_RULE_SEND_TOO_LONG,
	IBF_RULE_SQ_FULL,
	IBF_RULE_STALE_RECEIVE,
	IBF_RULE_TOO_MANY_SGES,
	IBF_RULES
};

enum ibf_object {
	IBF_OBJ_PD,
	IBF_OBJ_MR,
	IBF_OBJ_AH,
	IBF_OBJ_CQ,
	IBF_OBJ_QP,
	IBF_OBJ_SRQ,
	IBF_OBJ_ATTACH,
	IBF_OBJECTS
};

/* A module that has created objects. The record outlives the module and the HCA. */
struct ibf_owner {
	struct list_head node;
	bool is_core;
	atomic_t live[IBF_OBJECTS];
	char name[];
};

struct ibf_owner *ibf_owner_get(const char *module); /* sleeps */

static inline void ibf_object_created(struct ibf_owner *owner, enum ibf_object kind)
{
	atomic_inc(&owner->live[kind]);
}

static inline void ibf_object_destroyed(struct ibf_owner *owner, enum ibf_object kind)
{
	atomic_dec(&owner->live[kind]);
}

/* These need no lock. */
__printf(3, 4)
void ibf_violation(const struct ib_device *ibdev, enum ibf_rule rule, const char *fmt, ...);
void ibf_violations_clear(void);
int ibf_violations_show(struct seq_file *file, void *unused);
int ibf_objects_show(struct seq_file *file, void *unused); /* sleeps */

void ibf_audit_exit(void);

#endif
