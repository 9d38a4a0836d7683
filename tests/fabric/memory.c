// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/dma-direct.h>
#include <linux/io.h>

#include "memory.h"

static atomic_t last_key;

int ibf_alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct ibf_pd *pd = to_pd(ibpd);
	int err;

	pd->owner = ibf_owner_get(&ibpd->res);
	if (!pd->owner)
		return -ENOMEM;
	err = ibf_verb_enter(to_hca(ibpd->device), IBF_ALLOC_PD, pd->owner);
	if (err)
		return err;
	pd->dma_key = (u32)atomic_inc_return(&last_key) << 8;
	ibf_object_created(pd->owner, IBF_OBJ_PD);
	return 0;
}

int ibf_dealloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct ibf_owner *owner = to_pd(ibpd)->owner;
	int err = ibf_verb_enter(to_hca(ibpd->device), IBF_DEALLOC_PD, owner);
	int users = atomic_read(&ibpd->usecnt);

	if (err)
		return err;
	if (users) {
		ibf_violation(ibpd->device, IBF_RULE_PD_IN_USE, "%s frees a PD with %d objects",
			      owner->name, users);
		return -EBUSY;
	}
	ibf_object_destroyed(owner, IBF_OBJ_PD);
	return 0;
}

struct ib_mr *ibf_get_dma_mr(struct ib_pd *ibpd, int access)
{
	struct ibf_pd *pd = to_pd(ibpd);
	int err = ibf_verb_enter(to_hca(ibpd->device), IBF_GET_DMA_MR, pd->owner);
	struct ib_mr *mr;

	if (err)
		return ERR_PTR(err);
	mr = kzalloc(sizeof(*mr), GFP_KERNEL);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->lkey = pd->dma_key;
	ibf_object_created(pd->owner, IBF_OBJ_MR);
	return mr;
}

/* There are no user verbs, but without this one ib_core hides the HCA from kernel clients. */
struct ib_mr *ibf_reg_user_mr(struct ib_pd *ibpd, u64 start, u64 length, u64 iova, int access,
			      struct ib_udata *udata)
{
	return ERR_PTR(-EOPNOTSUPP);
}

int ibf_dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	struct ibf_owner *owner = to_pd(mr->pd)->owner;
	int err = ibf_verb_enter(to_hca(mr->device), IBF_DEREG_MR, owner);

	if (err)
		return err;
	ibf_object_destroyed(owner, IBF_OBJ_MR);
	kfree(mr);
	return 0;
}

/* Copies a work request's list into a queue slot that has room for so many entries. */
int ibf_sgl_fill(struct ib_device *ibdev, struct ibf_sgl *sgl, u32 room, const struct ib_sge *sges,
		 int count)
{
	if (count < 0 || count > room) {
		ibf_violation(ibdev, IBF_RULE_TOO_MANY_SGES, "%d, with room for %u", count, room);
		return -EINVAL;
	}
	sgl->count = count;
	sgl->length = 0;
	for (int i = 0; i < count; i++) {
		if (!sges[i].length) {
			ibf_violation(ibdev, IBF_RULE_EMPTY_SGE, "entry %d of %d", i, count);
			return -EINVAL;
		}
		sgl->sges[i] = sges[i];
		sgl->length += sges[i].length;
	}
	return 0;
}

/*
 * The HCA's platform device is behind no IOMMU, so a bus address leads straight to
 * the consumer's buffer, or to its bounce buffer if swiotlb has stepped in.
 */
static void *bus_to_host(struct ib_device *ibdev, u64 address, u32 len)
{
	phys_addr_t phys;

	if (ib_uses_virt_dma(ibdev)) {
		void *host = (void *)(uintptr_t)address;

		return virt_addr_valid(host) && virt_addr_valid(host + len - 1) ? host : NULL;
	}
	phys = dma_to_phys(ibdev->dma_device, address);
	if (!phys || !pfn_valid(PHYS_PFN(phys)) || !pfn_valid(PHYS_PFN(phys + len - 1)))
		return NULL;
	return phys_to_virt(phys);
}

/* Every access to host memory is checked and translated here. */
static void *translate(struct ib_pd *pd, const struct ib_sge *sge)
{
	void *host;

	if (sge->lkey != to_pd(pd)->dma_key) {
		ibf_violation(pd->device, IBF_RULE_BAD_LKEY, "%#x is not of this PD", sge->lkey);
		return NULL;
	}
	host = bus_to_host(pd->device, sge->addr, sge->length);
	if (!host)
		ibf_violation(pd->device, IBF_RULE_BAD_DMA, "%#llx is no DMA address", sge->addr);
	return host;
}

static enum ib_wc_status transfer(struct ib_pd *pd, const struct ibf_sgl *sgl, u32 offset,
				  void *buffer, u32 len, bool to_host)
{
	for (const struct ib_sge *sge = sgl->sges; len; sge++) {
		void *host;
		u32 part;

		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		host = translate(pd, sge);
		if (!host)
			return IB_WC_LOC_PROT_ERR;
		part = min(len, sge->length - offset);
		if (to_host)
			memcpy(host + offset, buffer, part);
		else
			memcpy(buffer, host + offset, part);
		buffer += part;
		len -= part;
		offset = 0;
	}
	return IB_WC_SUCCESS;
}

/* For both directions, the caller has checked that the list is long enough. */
enum ib_wc_status ibf_sgl_read(struct ib_pd *pd, const struct ibf_sgl *sgl, u32 offset, void *to,
			       u32 len)
{
	return transfer(pd, sgl, offset, to, len, false);
}

enum ib_wc_status ibf_sgl_write(struct ib_pd *pd, const struct ibf_sgl *sgl, u32 offset, void *from,
				u32 len)
{
	return transfer(pd, sgl, offset, from, len, true);
}
