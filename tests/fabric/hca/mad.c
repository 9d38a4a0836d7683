// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <rdma/ib_sa.h>

#include "engine.h"
#include "hca/mad.h"

#define CM_REQ_ATTRIBUTE	0x10
#define JOIN_STATE_OFFSET	(IB_MGMT_SA_HDR + 48)
#define JOIN_STATES_RECEIVING	(BIT(FULLMEMBER_JOIN) | BIT(NONMEMBER_JOIN))

struct rule {
	struct list_head list;
	struct ibf_mad_rule spec;
	struct list_head held;
	u64 hits;
};

struct held_mad {
	struct list_head list;
	struct ibf_timer timer;
	struct ibf_nic *nic;
	void (*resume)(struct ibf_nic *nic, struct ibf_packet *pkt);
	struct ibf_packet pkt;
	struct ib_mad mad;
};

static const char *const action_names[] = {
	[IBF_MAD_DROP] = "drop",
	[IBF_MAD_DELAY] = "delay",
	[IBF_MAD_REORDER] = "reorder",
	[IBF_MAD_PATCH] = "patch",
	[IBF_MAD_REJECT] = "reject",
};

static LIST_HEAD(rules);

static enum ibf_counter sa_counter(const struct ib_mad_hdr *mad)
{
	u16 attribute = be16_to_cpu(mad->attr_id);

	if (attribute == IB_SA_ATTR_PATH_REC)
		return IBF_SA_PATH_QUERIES;
	if (attribute == IB_SA_ATTR_MC_MEMBER_REC && mad->method == IB_SA_METHOD_DELETE)
		return IBF_SA_LEAVES;
	if (attribute != IB_SA_ATTR_MC_MEMBER_REC || mad->method != IB_MGMT_METHOD_SET)
		return IBF_SA_OTHER;
	return ((const u8 *)mad)[JOIN_STATE_OFFSET] & JOIN_STATES_RECEIVING ?
	       IBF_SA_JOINS : IBF_SA_SEND_ONLY_JOINS;
}

/* Counts a MAD that a port sends, whatever then becomes of it. */
void ibf_mad_count(struct ibf_nic *nic, const struct ibf_packet *pkt, bool port_was_active)
{
	const struct ib_mad_hdr *mad = pkt->data;

	if (mad->mgmt_class == IB_MGMT_CLASS_SUBN_ADM && ibf_mad_is_request(pkt) &&
	    mad->method != IB_MGMT_METHOD_REPORT) {
		nic->counters[IBF_SA_REQUESTS]++;
		nic->counters[sa_counter(mad)]++;
		nic->counters[IBF_SA_WHILE_INACTIVE] += !port_was_active;
		if (mad->attr_id == IB_MGMT_CLASSPORTINFO_ATTR_ID)
			nic->counters[IBF_SA_INFO_WHILE_INACTIVE] += !port_was_active;
	} else if (mad->mgmt_class == IB_MGMT_CLASS_CM) {
		u16 kind = be16_to_cpu(mad->attr_id) - CM_REQ_ATTRIBUTE;

		nic->counters[min(IBF_CM_REQ + kind, IBF_CM_OTHER)]++;
	}
}

static bool field_matches(int wanted, int value)
{
	return wanted == IBF_MAD_ANY || wanted == value;
}

static bool bytes_match(const struct ibf_mad_bytes *bytes, const u8 *mad)
{
	for (int i = 0; i < bytes->len; i++)
		if ((mad[bytes->offset + i] ^ bytes->value[i]) & bytes->mask[i])
			return false;
	return true;
}

static bool matches(const struct ibf_mad_rule *spec, const struct ibf_nic *nic,
		    const struct ibf_packet *pkt)
{
	const struct ib_mad_hdr *mad = pkt->data;

	if ((spec->nic && spec->nic != nic) || !field_matches(spec->mgmt_class, mad->mgmt_class) ||
	    !field_matches(spec->method, mad->method) ||
	    !field_matches(spec->attribute, be16_to_cpu(mad->attr_id)))
		return false;
	for (int i = 0; i < IBF_MAD_MATCHES; i++)
		if (!bytes_match(&spec->matches[i], pkt->data))
			return false;
	return spec->action != IBF_MAD_REJECT || ibf_mad_is_request(pkt);
}

static void patch(const struct ibf_mad_bytes *bytes, u8 *mad)
{
	mad += bytes->offset;
	for (int i = 0; i < bytes->len; i++)
		mad[i] = (mad[i] & ~bytes->mask[i]) | (bytes->value[i] & bytes->mask[i]);
}

static void reject(struct ibf_nic *nic, struct ibf_packet *pkt, u16 status)
{
	struct ib_mad_hdr *mad = pkt->data;

	if (mad->method == IB_MGMT_METHOD_SET)
		mad->method = IB_MGMT_METHOD_GET;
	mad->method |= IB_MGMT_METHOD_RESP;
	mad->status = cpu_to_be16(status);
	ibf_packet_turn_round(pkt);
	ibf_nic_receive(nic, pkt);
}

static void unhold(struct held_mad *held)
{
	list_del(&held->list);
	ibf_timer_stop(&held->timer);
}

static void release(struct held_mad *held)
{
	unhold(held);
	held->resume(held->nic, &held->pkt);
	kfree(held);
}

static void release_all(struct rule *rule)
{
	while (!list_empty(&rule->held))
		release(list_first_entry(&rule->held, struct held_mad, list));
}

static void delay_expired(struct ibf_timer *timer)
{
	release(container_of(timer, struct held_mad, timer));
}

static void hold(struct rule *rule, struct ibf_nic *nic, const struct ibf_packet *pkt,
		 void (*resume)(struct ibf_nic *nic, struct ibf_packet *pkt))
{
	struct held_mad *held = kmalloc(sizeof(*held), GFP_ATOMIC);

	/* Then it is lost, which a MAD may always be. */
	if (!held)
		return;
	held->nic = nic;
	held->resume = resume;
	held->pkt = *pkt;
	held->pkt.data = memcpy(&held->mad, pkt->data, sizeof(held->mad));
	list_add_tail(&held->list, &rule->held);
	ibf_timer_init(&held->timer, delay_expired);
	if (rule->spec.delay_ms)
		ibf_timer_start(&held->timer, (u64)rule->spec.delay_ms * NSEC_PER_MSEC);
}

/*
 * Applies the rules to a request that a port sends or a response that it receives.
 * Returns true if they have taken the MAD; resume() may then get it later.
 */
bool ibf_mad_intercept(struct ibf_nic *nic, struct ibf_packet *pkt,
		       void (*resume)(struct ibf_nic *nic, struct ibf_packet *pkt))
{
	struct rule *rule;

	list_for_each_entry(rule, &rules, list) {
		enum ibf_mad_action action = rule->spec.action;

		if (!matches(&rule->spec, nic, pkt))
			continue;
		if (action == IBF_MAD_REORDER && !list_empty(&rule->held)) {
			resume(nic, pkt);
			release_all(rule);
			return true;
		}
		if (!ibf_fault_strikes(&rule->spec.fault))
			continue;
		rule->hits++;
		if (action == IBF_MAD_PATCH) {
			patch(&rule->spec.patch, pkt->data);
			continue;
		}
		if (action == IBF_MAD_REJECT)
			reject(nic, pkt, rule->spec.status);
		else if (action != IBF_MAD_DROP)
			hold(rule, nic, pkt, resume);
		return true;
	}
	return false;
}

int ibf_mad_action_find(const char *name)
{
	return match_string(action_names, ARRAY_SIZE(action_names), name);
}

int ibf_mad_rule_add(const struct ibf_mad_rule *spec)
{
	struct rule *rule;

	list_for_each_entry(rule, &rules, list)
		if (rule->spec.id == spec->id)
			return -EEXIST;
	rule = kzalloc(sizeof(*rule), GFP_ATOMIC);
	if (!rule)
		return -ENOMEM;
	rule->spec = *spec;
	INIT_LIST_HEAD(&rule->held);
	/* Any other action ends the search, so patches go first. */
	if (spec->action == IBF_MAD_PATCH)
		list_add(&rule->list, &rules);
	else
		list_add_tail(&rule->list, &rules);
	return 0;
}

/* Removes one rule, or all for IBF_MAD_ANY. What they hold goes on its way. */
void ibf_mad_rule_remove(int id)
{
	struct rule *rule, *next;
	LIST_HEAD(removed);

	list_for_each_entry_safe(rule, next, &rules, list)
		if (field_matches(id, rule->spec.id))
			list_move_tail(&rule->list, &removed);
	list_for_each_entry_safe(rule, next, &removed, list) {
		release_all(rule);
		kfree(rule);
	}
}

void ibf_mad_rules_show(struct seq_file *file)
{
	struct rule *rule;

	list_for_each_entry(rule, &rules, list)
		seq_printf(file, "id=%d action=%s count=%d hits=%llu\n", rule->spec.id,
			   action_names[rule->spec.action], rule->spec.fault.count, rule->hits);
}

/* For a port that is going. Its rules stay listed, but never strike again. */
void ibf_mad_forget(struct ibf_nic *nic)
{
	struct held_mad *held, *next;
	struct rule *rule;

	list_for_each_entry(rule, &rules, list) {
		if (rule->spec.nic == nic) {
			rule->spec.nic = NULL;
			rule->spec.fault.count = 0;
		}
		list_for_each_entry_safe(held, next, &rule->held, list) {
			if (held->nic == nic) {
				unhold(held);
				kfree(held);
			}
		}
	}
}
