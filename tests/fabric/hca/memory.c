// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/dma-direct.h>
#include <linux/io.h>

#include "hca/memory.h"
#include "hca/mr.h"

int ibf_alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct ibf_pd *pd = to_pd(ibpd);
	int err;

	pd->owner = ibf_owner_get(ibpd->res.kern_name);
	if (!pd->owner)
		return -ENOMEM;
	err = ibf_verb_enter(to_hca(ibpd->device), IBF_ALLOC_PD, pd->owner);
	if (err)
		return err;
	pd->dma_key = ibf_key_new();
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
bool ibf_dma_copy(struct ib_device *ibdev, u64 address, void *buffer, u32 len, bool to_host)
{
	struct ibf_hca *hca = to_hca(ibdev);
	void *host;

	if (hca->bus)
		return hca->bus->dma(hca, address, buffer, len, to_host);
	host = bus_to_host(ibdev, address, len);
	if (!host)
		ibf_violation(ibdev, IBF_RULE_BAD_DMA, "%#llx is no DMA address", address);
	else if (to_host)
		memcpy(host, buffer, len);
	else
		memcpy(buffer, host, len);
	return host;
}

static bool copy_part(struct ib_pd *pd, const struct ib_sge *sge, u32 offset, void *buffer, u32 len,
		      bool to_host)
{
	struct ibf_range whole = { sge->addr, sge->lkey, sge->length };
	struct ibf_range part = { sge->addr + offset, sge->lkey, len };
	int access = to_host ? IB_ACCESS_LOCAL_WRITE : 0;

	if (sge->lkey == to_pd(pd)->dma_key)
		return ibf_dma_copy(pd->device, part.address, buffer, len, to_host);
	if (ibf_mr_allows(pd, &whole, access))
		return ibf_mr_copy(pd, &part, access, buffer);
	ibf_violation(pd->device, IBF_RULE_BAD_LKEY, "%#x gives this PD no such access", sge->lkey);
	return false;
}

static enum ib_wc_status transfer(struct ib_pd *pd, const struct ibf_sgl *sgl, u32 offset,
				  void *buffer, u32 len, bool to_host)
{
	for (const struct ib_sge *sge = sgl->sges; len; sge++) {
		u32 part;

		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		part = min(len, sge->length - offset);
		if (!copy_part(pd, sge, offset, buffer, part, to_host))
			return IB_WC_LOC_PROT_ERR;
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
