// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/slab.h>

#include "hca/audit.h"

/* A driver that breaks a rule tends to break it for every packet. */
#define IBF_REPORTS_PER_RULE 3

static const char *const rule_names[IBF_RULES] = {
	[IBF_RULE_AH_IN_USE] = "ah_in_use",
	[IBF_RULE_ATOMIC_SLEEP] = "atomic_sleep",
	[IBF_RULE_BAD_ADDRESS] = "bad_address",
	[IBF_RULE_BAD_AH] = "bad_ah",
	[IBF_RULE_BAD_DETACH] = "bad_detach",
	[IBF_RULE_BAD_DMA] = "bad_dma",
	[IBF_RULE_BAD_LKEY] = "bad_lkey",
	[IBF_RULE_BAD_MR] = "bad_mr",
	[IBF_RULE_BAD_OFFLOAD] = "bad_offload",
	[IBF_RULE_BAD_OPCODE] = "bad_opcode",
	[IBF_RULE_BAD_TRANSITION] = "bad_transition",
	[IBF_RULE_CQ_OVERRUN] = "cq_overrun",
	[IBF_RULE_DOUBLE_ATTACH] = "double_attach",
	[IBF_RULE_EMPTY_SGE] = "empty_sge",
	[IBF_RULE_INLINE_SEND] = "inline_send",
	[IBF_RULE_LEFT_ON_CARD] = "left_on_card",
	[IBF_RULE_LSO_ON_CONNECTION] = "lso_on_connection",
	[IBF_RULE_PD_IN_USE] = "pd_in_use",
	[IBF_RULE_POST_STATE] = "post_state",
	[IBF_RULE_RECV_TOO_SHORT] = "recv_too_short",
	[IBF_RULE_RQ_FULL] = "rq_full",
	[IBF_RULE_SEND_TOO_LONG] = "send_too_long",
	[IBF_RULE_SQ_FULL] = "sq_full",
	[IBF_RULE_STALE_RECEIVE] = "stale_receive",
	[IBF_RULE_TOO_MANY_SGES] = "too_many_sges",
};

static const char *const object_names[IBF_OBJECTS] = {
	[IBF_OBJ_PD] = "pd",
	[IBF_OBJ_MR] = "mr",
	[IBF_OBJ_AH] = "ah",
	[IBF_OBJ_CQ] = "cq",
	[IBF_OBJ_QP] = "qp",
	[IBF_OBJ_SRQ] = "srq",
	[IBF_OBJ_ATTACH] = "attach",
};

static atomic_t violations[IBF_RULES];

static LIST_HEAD(owners);
static DEFINE_MUTEX(owners_lock);

void ibf_violation(const struct ib_device *ibdev, enum ibf_rule rule, const char *fmt, ...)
{
	va_list args;
	struct va_format detail = { .fmt = fmt, .va = &args };

	if (atomic_inc_return(&violations[rule]) > IBF_REPORTS_PER_RULE)
		return;
	va_start(args, fmt);
	pr_notice("ibfabric: %s: rule %s broken: %pV\n", dev_name(&ibdev->dev), rule_names[rule],
		  &detail);
	va_end(args);
}

void ibf_violations_clear(void)
{
	for (int rule = 0; rule < IBF_RULES; rule++)
		atomic_set(&violations[rule], 0);
}

static void show_counts(struct seq_file *file, const char *const *names, const atomic_t *counts,
			int n)
{
	for (int i = 0; i < n; i++)
		seq_printf(file, "%s=%d%c", names[i], atomic_read(&counts[i]),
			   i == n - 1 ? '\n' : ' ');
}

int ibf_violations_show(struct seq_file *file, void *unused)
{
	show_counts(file, rule_names, violations, IBF_RULES);
	return 0;
}

static struct ibf_owner *find_or_add_owner(const char *name)
{
	size_t size = strlen(name) + 1;
	struct ibf_owner *owner;

	list_for_each_entry(owner, &owners, node)
		if (!strcmp(owner->name, name))
			return owner;

	owner = kzalloc(struct_size(owner, name, size), GFP_KERNEL);
	if (!owner)
		return NULL;
	memcpy(owner->name, name, size);
	owner->is_core = !strcmp(name, "ib_core");
	list_add_tail(&owner->node, &owners);
	return owner;
}

struct ibf_owner *ibf_owner_get(const char *module)
{
	struct ibf_owner *owner;

	mutex_lock(&owners_lock);
	owner = find_or_add_owner(module ?: "user");
	mutex_unlock(&owners_lock);
	return owner;
}

int ibf_objects_show(struct seq_file *file, void *unused)
{
	struct ibf_owner *owner;

	mutex_lock(&owners_lock);
	list_for_each_entry(owner, &owners, node) {
		seq_printf(file, "owner=%s ", owner->name);
		show_counts(file, object_names, owner->live, IBF_OBJECTS);
	}
	mutex_unlock(&owners_lock);
	return 0;
}

void ibf_audit_exit(void)
{
	struct ibf_owner *owner, *next;

	list_for_each_entry_safe(owner, next, &owners, node)
		kfree(owner);
}
