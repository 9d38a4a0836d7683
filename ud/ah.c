// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "ud/ud.h"

#define IPOIB_AH_RECHECK	(HZ / 25)

/* No sender refers to @ah any more, so only sends that are already queued can use it. */
static void ipoib_ah_mark(struct ipoib_ud *ud, struct ipoib_ah *ah)
{
	ah->mark = ud->ops->mark(ud);
	ah->marked = true;
}

/* Destroys the retired handles that no send can use. A stalled ring is reset, so all go in time. */
static void ipoib_ah_reap(struct ipoib_task *task)
{
	struct ipoib_ud *ud = container_of(task, struct ipoib_ud, reaper.task);
	struct ipoib_ah *ah, *next;

	list_for_each_entry(ah, &ud->reaper.retired, node)
		if (!ah->marked && poll_state_synchronize_rcu(ah->grace))
			ipoib_ah_mark(ud, ah);
	list_for_each_entry_safe(ah, next, &ud->reaper.retired, node) {
		if (!ah->marked || !ud->ops->passed(ud, ah->mark)) {
			ipoib_task_after(task, IPOIB_AH_RECHECK);
			return;
		}
		list_del(&ah->node);
		rdma_destroy_ah(ah->ah, RDMA_DESTROY_AH_SLEEPABLE);
		kfree(ah);
	}
}

void ipoib_ah_reaper_init(struct ipoib_ud *ud)
{
	INIT_LIST_HEAD(&ud->reaper.retired);
	ipoib_task_init(&ud->reaper.task, &ud->ctx->scheduler, ipoib_ah_reap);
}

/* Destroys all retired handles at once, if the send ring is empty. The caller holds the mutex. */
void ipoib_ah_reap_now(struct ipoib_ud *ud)
{
	struct ipoib_ah *ah;

	ipoib_task_cancel(&ud->reaper.task);
	if (list_empty(&ud->reaper.retired))
		return;
	/* Polling can miss this grace period if it overlaps another, so the handles are marked. */
	synchronize_net();
	list_for_each_entry(ah, &ud->reaper.retired, node)
		ipoib_ah_mark(ud, ah);
	ipoib_ah_reap(&ud->reaper.task);
}

static void ipoib_ah_replace(struct ipoib_ud *ud, struct ipoib_ah __rcu **owner,
			     struct ipoib_ah *ah)
{
	struct ipoib_ah *old = rcu_replace_pointer(*owner, ah, ipoib_is_locked(ud->ctx));

	if (!old)
		return;
	old->grace = start_poll_synchronize_rcu();
	list_add_tail(&old->node, &ud->reaper.retired);
	ipoib_task_after(&ud->reaper.task, IPOIB_AH_RECHECK);
}

static bool ipoib_ah_matches(const struct ipoib_ah *ah, const struct rdma_ah_attr *attr)
{
	const struct ib_global_route *old = &ah->attr.grh, *new = &attr->grh;

	return rdma_ah_get_dlid(&ah->attr) == rdma_ah_get_dlid(attr) &&
	       rdma_ah_get_path_bits(&ah->attr) == rdma_ah_get_path_bits(attr) &&
	       ah->attr.sl == attr->sl && ah->attr.static_rate == attr->static_rate &&
	       ah->attr.ah_flags == attr->ah_flags &&
	       old->flow_label == new->flow_label && old->hop_limit == new->hop_limit &&
	       old->traffic_class == new->traffic_class && old->sgid_index == new->sgid_index &&
	       !memcmp(&old->dgid, &new->dgid, sizeof(old->dgid));
}

static struct ipoib_ah *ipoib_ah_create(struct ipoib_ud *ud, struct rdma_ah_attr *attr)
{
	struct ipoib_ah *ah = kzalloc(sizeof(*ah), GFP_KERNEL);
	struct ib_ah *ibah;

	if (!ah)
		return ERR_PTR(-ENOMEM);
	ibah = rdma_create_ah(ud->ctx->hca.pd, attr, RDMA_CREATE_AH_SLEEPABLE);
	if (IS_ERR(ibah)) {
		kfree(ah);
		return ERR_CAST(ibah);
	}
	ah->ah = ibah;
	ah->attr = *attr;
	ah->attr.grh.sgid_attr = NULL;
	ah->mtu = ud->ctx->port.mtu;
	return ah;
}

/**
 * ipoib_ah_set() - create or replace an address handle, unless it already matches
 * @ud: the datagram path
 * @owner: the RCU pointer to the handle
 * @attr: the attributes, which are destroyed in every case
 *
 * Context: The mutex held. May sleep.
 * Return: 0, or a negative errno, which leaves the old handle in place.
 */
int ipoib_ah_set(struct ipoib_ud *ud, struct ipoib_ah __rcu **owner,
		 struct rdma_ah_attr *attr)
{
	const struct ipoib_ah *old = rcu_dereference_protected(*owner, ipoib_is_locked(ud->ctx));
	struct ipoib_ah *ah = NULL;

	if (!old || old->mtu != ud->ctx->port.mtu || !ipoib_ah_matches(old, attr))
		ah = ipoib_ah_create(ud, attr);
	rdma_destroy_ah_attr(attr);
	if (!IS_ERR_OR_NULL(ah))
		ipoib_ah_replace(ud, owner, ah);
	return PTR_ERR_OR_ZERO(ah);
}

/* Sets *@owner to NULL, and retires its handle, if any. The caller holds the mutex. */
void ipoib_ah_clear(struct ipoib_ud *ud, struct ipoib_ah __rcu **owner)
{
	ipoib_ah_replace(ud, owner, NULL);
}
