// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Whatever the provider writes is passed on to the HCA's attach table, which does the work. */

#include <linux/jhash.h>

#include "card/group.h"
#include "hca/mcast.h"

#define NEXT_SHIFT		6
#define MEMBER_VALID		BIT(31)	/* InfiniHost marks each member; ConnectX counts them */
#define MEMBER_BLOCKS_LOOPBACK	BIT(30)
#define RULE_ALLOWS_LOOPBACK	BIT(3)

struct entry {
	__be32 next;
	__be32 count;
	__be32 reserved[2];
	union ib_gid mgid;
	__be32 members[];
};

/* The table, with one entry as given here */
struct view {
	struct ibf_card *card;
	u32 index;
	const struct entry *entry;
};

struct rule_mailbox {
	struct mlx4_net_trans_rule_hw_ctrl control;
	struct mlx4_net_trans_rule_hw_ib match;
};

struct rule {
	union ib_gid mgid;	/* zero in the rule that lets a QP receive unicast */
	struct ibf_member member;
};

static u32 bucket_of(const struct ibf_card *card, const union ib_gid *mgid)
{
	return jhash(mgid, sizeof(*mgid), 0) % (card->group_buckets ?: 1);
}

static const struct entry *entry_at(const struct view *view, u32 index)
{
	return index == view->index ? view->entry : xa_load(&view->card->groups, index);
}

static const struct entry *next_entry(const struct view *view, const struct entry *entry)
{
	return entry->next ? entry_at(view, be32_to_cpu(entry->next) >> NEXT_SHIFT) : NULL;
}

static u32 count_members(const struct ibf_card *card, const struct entry *entry)
{
	u32 room = (BIT(card->group_shift) - sizeof(*entry)) / sizeof(*entry->members);
	u32 count = min(be24_to_cpu(entry->count), room);

	while (count < room && be32_to_cpu(entry->members[count]) & MEMBER_VALID)
		count++;
	return count;
}

static bool chain_has(const struct view *view, u32 bucket, const union ib_gid *mgid, __be32 member)
{
	const struct entry *entry = entry_at(view, bucket);

	while (entry && memcmp(&entry->mgid, mgid, sizeof(*mgid)))
		entry = next_entry(view, entry);
	for (u32 i = entry ? count_members(view->card, entry) : 0; i; i--)
		if (entry->members[i - 1] == member)
			return true;
	return false;
}

/* Attaches or detaches whatever is in a chain in one view, and is not in the other. */
static int pass_on(const struct view *one, const struct view *other, u32 bucket, bool attach)
{
	struct ibf_card *card = one->card;
	int err = 0;

	for (const struct entry *e = entry_at(one, bucket); e; e = next_entry(one, e)) {
		for (u32 i = count_members(card, e); i && !err; i--) {
			__be32 word = e->members[i - 1];
			struct ibf_member member = {
				.owner = card->client_pd.owner,
				.qpn = be24_to_cpu(word),
				.blocks_loopback = be32_to_cpu(word) & MEMBER_BLOCKS_LOOPBACK,
			};

			if (!chain_has(other, bucket, &e->mgid, word))
				err = attach ? ibf_mcast_add(card->hca, &e->mgid, 0, &member) :
					       ibf_mcast_remove(card->hca, &e->mgid, &member);
		}
	}
	return err;
}

enum ibf_status ibf_card_hash_group(struct ibf_card *card, struct ibf_command *command)
{
	command->out = bucket_of(card, command->box);
	return IBF_OK;
}

enum ibf_status ibf_card_read_group(struct ibf_card *card, struct ibf_command *command)
{
	const struct entry *entry = xa_load(&card->groups, command->number);

	if (entry)
		memcpy(command->box, entry, BIT(card->group_shift));
	return IBF_OK;
}

/* An entry that is in no chain counts for nothing. A write changes one member at most. */
enum ibf_status ibf_card_write_group(struct ibf_card *card, struct ibf_command *command)
{
	struct entry *entry = kmemdup(command->box, BIT(card->group_shift), GFP_KERNEL);
	u32 index = command->number, bucket = index;
	struct view before = { card, index, xa_load(&card->groups, index) };
	struct view after = { card, index, entry };
	int err = entry ? xa_reserve(&card->groups, index, GFP_KERNEL) : -ENOMEM;

	if (!err && index >= card->group_buckets)
		bucket = bucket_of(card, &entry->mgid);
	err = err ?: pass_on(&before, &after, bucket, false) ?:
	      pass_on(&after, &before, bucket, true);
	kfree(err ? entry : xa_store(&card->groups, index, entry, GFP_KERNEL));
	return ibf_status_of(err);
}

static bool is_multicast(const struct rule *rule)
{
	return rule->mgid.raw[0] == 0xff;
}

enum ibf_status ibf_card_add_rule(struct ibf_card *card, struct ibf_command *command)
{
	const struct rule_mailbox *box = command->box;
	struct rule *rule;
	u32 id;
	int err;

	if (command->number * sizeof(__be32) != sizeof(*box) ||
	    !rdma_is_port_valid(&card->hca->ibdev, box->control.port))
		return IBF_BAD_PARAM;
	rule = kzalloc(sizeof(*rule), GFP_KERNEL);
	if (!rule)
		return IBF_INTERNAL_ERROR;
	memcpy(&rule->mgid, box->match.dst_gid, sizeof(rule->mgid));
	rule->member.owner = card->client_pd.owner;
	rule->member.qpn = be24_to_cpu(box->control.qpn);
	rule->member.blocks_loopback = !(box->control.flags & RULE_ALLOWS_LOOPBACK);
	err = xa_alloc(&card->rules, &id, rule, xa_limit_32b, GFP_KERNEL);
	if (!err && is_multicast(rule)) {
		err = ibf_mcast_add(card->hca, &rule->mgid, 0, &rule->member);
		if (err)
			xa_erase(&card->rules, id);
	}
	if (err)
		kfree(rule);
	else
		command->out = id;
	return ibf_status_of(err);
}

enum ibf_status ibf_card_drop_rule(struct ibf_card *card, struct ibf_command *command)
{
	struct rule *rule = xa_load(&card->rules, command->in);
	int err = 0;

	if (!rule)
		return IBF_BAD_STATE;
	if (is_multicast(rule))
		err = ibf_mcast_remove(card->hca, &rule->mgid, &rule->member);
	if (!err)
		kfree(xa_erase(&card->rules, command->in));
	return ibf_status_of(err);
}

void ibf_card_forget_groups(struct ibf_card *card)
{
	spin_lock_irq(&ibf_lock);
	ibf_mcast_forget(card->hca, false);
	spin_unlock_irq(&ibf_lock);
	ibf_table_empty(&card->groups);
	ibf_table_empty(&card->rules);
}
