// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "ipoib.h"

#define IPOIB_AH_RECHECK	(HZ / 10)

static bool ipoib_ah_unused(struct ipoib_iface *iface, const struct ipoib_ah *ah)
{
	bool unused;

	ipoib_tx_lock(iface);
	unused = ipoib_ud_passed(iface, ah->mark);
	ipoib_tx_unlock(iface);
	return unused;
}

/* A ring that stands still is reset in the end, which passes every mark. */
static void ipoib_ah_reap(struct ipoib_task *task)
{
	struct ipoib_iface *iface = container_of(task, typeof(*iface), ah_reaper.task);
	struct ipoib_ah *ah, *next;

	list_for_each_entry_safe(ah, next, &iface->ah_reaper.retired, node) {
		if (!ipoib_ah_unused(iface, ah)) {
			ipoib_task_after(task, IPOIB_AH_RECHECK);
			return;
		}
		list_del(&ah->node);
		rdma_destroy_ah(ah->ah, RDMA_DESTROY_AH_SLEEPABLE);
		kfree(ah);
	}
}

void ipoib_ah_reaper_init(struct ipoib_iface *iface)
{
	INIT_LIST_HEAD(&iface->ah_reaper.retired);
	ipoib_task_init(&iface->ah_reaper.task, &iface->scheduler, ipoib_ah_reap);
}

/* The send ring must be empty, so that every handle goes. */
void ipoib_ah_reaper_cleanup(struct ipoib_iface *iface)
{
	ipoib_ah_reap(&iface->ah_reaper.task);
	ipoib_task_cancel(&iface->ah_reaper.task);
}

static void ipoib_ah_replace(struct ipoib_iface *iface, struct ipoib_ah **owner,
			     struct ipoib_ah *ah)
{
	struct ipoib_ah *old = *owner;
	u32 mark;

	ipoib_assert_locked(iface);
	ipoib_tx_lock(iface);
	*owner = ah;
	mark = ipoib_ud_mark(iface);
	ipoib_tx_unlock(iface);
	if (!old)
		return;

	old->mark = mark;
	list_add_tail(&old->node, &iface->ah_reaper.retired);
	ipoib_task_kick(&iface->ah_reaper.task);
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

static struct ipoib_ah *ipoib_ah_create(struct ipoib_iface *iface, struct rdma_ah_attr *attr)
{
	struct ipoib_ah *ah = kzalloc(sizeof(*ah), GFP_KERNEL);
	struct ib_ah *ibah;

	if (!ah)
		return ERR_PTR(-ENOMEM);
	ibah = rdma_create_ah(iface->hca.pd, attr, RDMA_CREATE_AH_SLEEPABLE);
	if (IS_ERR(ibah)) {
		kfree(ah);
		return ERR_CAST(ibah);
	}
	ah->ah = ibah;
	ah->attr = *attr;
	ah->attr.grh.sgid_attr = NULL;
	ah->mtu = iface->port.mtu;
	ipoib_ud_expect_sl(iface, rdma_ah_get_sl(attr));
	return ah;
}

/* Makes *@owner a handle for @attr, which is consumed. A failure leaves the old one. */
int ipoib_ah_set(struct ipoib_iface *iface, struct ipoib_ah **owner,
		 struct rdma_ah_attr *attr)
{
	struct ipoib_ah *ah = NULL;

	if (!*owner || (*owner)->mtu != iface->port.mtu || !ipoib_ah_matches(*owner, attr))
		ah = ipoib_ah_create(iface, attr);
	rdma_destroy_ah_attr(attr);
	if (!IS_ERR_OR_NULL(ah))
		ipoib_ah_replace(iface, owner, ah);
	return PTR_ERR_OR_ZERO(ah);
}

void ipoib_ah_clear(struct ipoib_iface *iface, struct ipoib_ah **owner)
{
	ipoib_ah_replace(iface, owner, NULL);
}
