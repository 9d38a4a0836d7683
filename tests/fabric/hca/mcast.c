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
	struct ibf_qp *qps[];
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

static struct ibf_qp **find_member(struct group *group, const struct ibf_qp *qp)
{
	for (u32 i = 0; group && i < group->count; i++)
		if (group->qps[i] == qp)
			return &group->qps[i];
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
		struct ibf_qp *qp = group->qps[i];

		if (qp->nic != nic)
			continue;
		attached = true;
		if (!looped_back || qp->ibqp.qp_num != pkt->sqpn ||
		    !(qp->create_flags & IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK))
			ibf_qp_receive(qp, pkt);
	}
	return attached;
}

/* Takes *spare if the group is new. */
static int attach(struct ibf_qp *qp, const union ib_gid *mgid, u16 mlid, struct group **spare)
{
	struct ibf_hca *hca = qp->hca;
	struct group *group = find_group(hca, mgid);

	/* Hardware says yes, and ib_core then counts a use that no detach will take back. */
	if (find_member(group, qp)) {
		ibf_qp_violation(qp, IBF_RULE_DOUBLE_ATTACH, "already attached to the group");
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
	group->qps[group->count++] = qp;
	hca->count.attaches++;
	ibf_object_created(qp->owner, IBF_OBJ_ATTACH);
	return 0;
}

int ibf_attach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid)
{
	struct ibf_qp *qp = to_qp(ibqp);
	int err = ibf_verb_enter(qp->hca, IBF_ATTACH_MCAST, qp->owner);
	struct group *spare;

	if (err)
		return err;
	spare = kzalloc(struct_size(spare, qps, qp->hca->profile.max_group_qps), GFP_KERNEL);
	if (!spare)
		return -ENOMEM;
	spin_lock_irq(&ibf_lock);
	err = attach(qp, mgid, mlid, &spare);
	spin_unlock_irq(&ibf_lock);
	kfree(spare);
	return err;
}

static int detach(struct ibf_qp *qp, const union ib_gid *mgid)
{
	struct group *group = find_group(qp->hca, mgid);
	struct ibf_qp **member = find_member(group, qp);

	if (!member) {
		ibf_qp_violation(qp, IBF_RULE_BAD_DETACH, "not attached to the group");
		return -EINVAL;
	}
	*member = group->qps[--group->count];
	if (!group->count)
		delete_group(qp->hca, group);
	qp->hca->count.detaches++;
	ibf_object_destroyed(qp->owner, IBF_OBJ_ATTACH);
	return 0;
}

int ibf_detach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid)
{
	struct ibf_qp *qp = to_qp(ibqp);
	int err = ibf_verb_enter(qp->hca, IBF_DETACH_MCAST, qp->owner);

	if (err)
		return err;
	spin_lock_irq(&ibf_lock);
	err = detach(qp, mgid);
	spin_unlock_irq(&ibf_lock);
	return err;
}

void ibf_mcast_show(struct ibf_hca *hca, struct seq_file *file)
{
	struct group *group;
	int bucket;

	hash_for_each(hca->groups, bucket, group, hash) {
		seq_printf(file, "mgid=%pI6 mlid=%#x qpns=", &group->mgid, group->mlid);
		for (u32 i = 0; i < group->count; i++)
			seq_printf(file, "%#x%c", group->qps[i]->ibqp.qp_num,
				   i == group->count - 1 ? '\n' : ',');
	}
}

/* Frees what consumers have left attached to an HCA that is going. They stay counted. */
void ibf_mcast_forget(struct ibf_hca *hca)
{
	struct hlist_node *next;
	struct group *group;
	int bucket;

	hash_for_each_safe(hca->groups, bucket, next, group, hash)
		delete_group(hca, group);
}
