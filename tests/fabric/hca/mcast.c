// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* As on mthca and mlx4, the MGID alone is the key. The MLID is kept only to be shown. */

#include <linux/jhash.h>

#include "hca/mcast.h"
#include "hca/qp.h"

struct group {
	struct hlist_node hash;
	union ib_gid mgid;
	u16 mlid;
	u32 count;
	struct ibf_member members[];
};

static u32 key(const union ib_gid *mgid)
{
	return jhash(mgid, sizeof(*mgid), 0);
}

static struct group *find_group(struct ibf_hca *hca, const union ib_gid *mgid)
{
	struct group *group;

	hash_for_each_possible(hca->groups, group, hash, key(mgid))
		if (!memcmp(&group->mgid, mgid, sizeof(*mgid)))
			return group;
	return NULL;
}

static struct ibf_member *find_member(struct group *group, u32 qpn)
{
	for (u32 i = 0; group && i < group->count; i++)
		if (group->members[i].qpn == qpn)
			return &group->members[i];
	return NULL;
}

static void delete_group(struct ibf_hca *hca, struct group *group)
{
	hash_del(&group->hash);
	hca->num_groups--;
	kfree(group);
}

/* Returns whether any QP on the port is attached to the packet's group. */
bool ibf_mcast_deliver(struct ibf_nic *nic, const struct ibf_packet *pkt, bool looped_back)
{
	struct group *group = pkt->has_grh ? find_group(nic->hca, &pkt->grh.dgid) : NULL;
	bool attached = false;

	for (u32 i = 0; group && i < group->count; i++) {
		const struct ibf_member *member = &group->members[i];
		struct ibf_qp *qp = ibf_qp_find(nic->hca, member->qpn);

		if (member->deaf || !qp || qp->nic != nic)
			continue;
		attached = true;
		if (!looped_back || member->qpn != pkt->sqpn || !member->blocks_loopback)
			ibf_qp_receive(qp, pkt);
	}
	return attached;
}

/* No provider promises that attachments outlast a reset. These must still be detached. */
void ibf_mcast_deafen(struct ibf_hca *hca, u32 qpn)
{
	struct group *group;
	int bucket;

	hash_for_each(hca->groups, bucket, group, hash) {
		struct ibf_member *member = find_member(group, qpn);

		if (member)
			member->deaf = true;
	}
}

/* Takes *spare if the group is new. */
static int add(struct ibf_hca *hca, const union ib_gid *mgid, u16 mlid,
	       const struct ibf_member *member, struct group **spare)
{
	struct group *group = find_group(hca, mgid);

	/* Hardware says yes, and ib_core then counts a use that no detach will take back. */
	if (find_member(group, member->qpn)) {
		ibf_violation(&hca->ibdev, IBF_RULE_DOUBLE_ATTACH,
			      "QP %#x of %s: already attached to the group", member->qpn,
			      member->owner->name);
		return 0;
	}
	if (group ? group->count == hca->profile.max_group_qps :
		    hca->num_groups == hca->profile.max_groups)
		return -ENOMEM;
	if (!group) {
		swap(group, *spare);
		group->mgid = *mgid;
		hash_add(hca->groups, &group->hash, key(mgid));
		hca->num_groups++;
	}
	group->mlid = mlid;
	group->members[group->count++] = *member;
	hca->count.attaches++;
	ibf_object_created(member->owner, IBF_OBJ_ATTACH);
	return 0;
}

int ibf_mcast_add(struct ibf_hca *hca, const union ib_gid *mgid, u16 mlid,
		  const struct ibf_member *member)
{
	int err = ibf_verb_enter(hca, IBF_ATTACH_MCAST, member->owner);
	struct group *spare;

	if (err)
		return err;
	spare = kzalloc(struct_size(spare, members, hca->profile.max_group_qps), GFP_KERNEL);
	if (!spare)
		return -ENOMEM;
	spin_lock_irq(&ibf_lock);
	err = add(hca, mgid, mlid, member, &spare);
	spin_unlock_irq(&ibf_lock);
	kfree(spare);
	return err;
}

static int remove(struct ibf_hca *hca, const union ib_gid *mgid, const struct ibf_member *member)
{
	struct group *group = find_group(hca, mgid);
	struct ibf_member *found = find_member(group, member->qpn);

	if (!found) {
		ibf_violation(&hca->ibdev, IBF_RULE_BAD_DETACH,
			      "QP %#x of %s: not attached to the group", member->qpn,
			      member->owner->name);
		return -EINVAL;
	}
	*found = group->members[--group->count];
	if (!group->count)
		delete_group(hca, group);
	hca->count.detaches++;
	ibf_object_destroyed(member->owner, IBF_OBJ_ATTACH);
	return 0;
}

int ibf_mcast_remove(struct ibf_hca *hca, const union ib_gid *mgid,
		     const struct ibf_member *member)
{
	int err = ibf_verb_enter(hca, IBF_DETACH_MCAST, member->owner);

	if (err)
		return err;
	spin_lock_irq(&ibf_lock);
	err = remove(hca, mgid, member);
	spin_unlock_irq(&ibf_lock);
	return err;
}

static struct ibf_member as_member(const struct ibf_qp *qp)
{
	return (struct ibf_member) {
		.owner = qp->owner,
		.qpn = qp->ibqp.qp_num,
		.blocks_loopback = qp->create_flags & IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK,
	};
}

int ibf_attach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid)
{
	struct ibf_member member = as_member(to_qp(ibqp));

	return ibf_mcast_add(to_qp(ibqp)->hca, mgid, mlid, &member);
}

int ibf_detach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid)
{
	struct ibf_member member = as_member(to_qp(ibqp));

	return ibf_mcast_remove(to_qp(ibqp)->hca, mgid, &member);
}

static void show_members(const struct group *group, bool deaf, struct seq_file *file)
{
	const char *separator = "";

	for (u32 i = 0; i < group->count; i++) {
		if (group->members[i].deaf == deaf) {
			seq_printf(file, "%s%#x", separator, group->members[i].qpn);
			separator = ",";
		}
	}
}

void ibf_mcast_show(struct ibf_hca *hca, struct seq_file *file)
{
	struct group *group;
	int bucket;

	hash_for_each(hca->groups, bucket, group, hash) {
		seq_printf(file, "mgid=%pI6 mlid=%#x qpns=", &group->mgid, group->mlid);
		show_members(group, false, file);
		seq_puts(file, " deaf=");
		show_members(group, true, file);
		seq_putc(file, '\n');
	}
}

/* Empties the table. Attachments that their consumers have leaked stay counted. */
void ibf_mcast_forget(struct ibf_hca *hca, bool leaked)
{
	struct hlist_node *next;
	struct group *group;
	int bucket;

	hash_for_each_safe(hca->groups, bucket, next, group, hash) {
		for (u32 i = 0; !leaked && i < group->count; i++)
			ibf_object_destroyed(group->members[i].owner, IBF_OBJ_ATTACH);
		delete_group(hca, group);
	}
}
