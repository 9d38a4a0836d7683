// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The upper 24 bits of a key find the region. The rest is the consumer's, and has to match. */

#include "hca/memory.h"
#include "hca/mr.h"

#define INDEX_SHIFT	8
#define WRITE_ACCESS	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE)
#define REMOTE_ACCESS	(IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE)

struct ibf_mr {
	struct ib_mr ibmr;
	struct hlist_node hash;		/* unused by the region for all of memory */
	struct ib_pd *pd;
	u32 index;
	bool valid;
	struct ibf_registration now;	/* while valid */

	u32 max_pages;
	u32 num_mapped;
	u64 *mapped;			/* the list that the next registration will take */
	u64 pages[];
};

static struct ibf_mr *to_mr(struct ib_mr *ibmr)
{
	return container_of(ibmr, struct ibf_mr, ibmr);
}

/* Differs for every PD and every region, on whichever HCA. */
u32 ibf_key_new(void)
{
	static atomic_t last_index;

	return (u32)atomic_inc_return(&last_index) << INDEX_SHIFT;
}

static struct ibf_mr *find(struct ib_pd *pd, u32 key)
{
	u32 index = key >> INDEX_SHIFT;
	struct ibf_mr *mr;

	hash_for_each_possible(to_hca(pd->device)->mrs, mr, hash, index)
		if (mr->index == index && mr->pd == pd)
			return mr;
	return NULL;
}

static bool pages_cover(const struct ibf_mr *mr, const struct ibf_registration *reg)
{
	return is_power_of_2(reg->page_size) && reg->page_size >= PAGE_SIZE &&
	       (reg->iova & (reg->page_size - 1)) + reg->length <=
	       (u64)mr->num_mapped * reg->page_size;
}

bool ibf_mr_register(struct ib_pd *pd, const struct ibf_registration *reg)
{
	struct ibf_mr *mr = find(pd, reg->key);

	if (!mr || mr->valid || !pages_cover(mr, reg) ||
	    (reg->access & WRITE_ACCESS) == IB_ACCESS_REMOTE_WRITE)
		return false;
	memcpy(mr->pages, mr->mapped, mr->num_mapped * sizeof(*mr->pages));
	mr->now = *reg;
	mr->valid = true;
	return true;
}

/* Its owner may invalidate a region twice. A peer needs one that is open to it. */
bool ibf_mr_invalidate(struct ib_pd *pd, u32 key, bool remotely)
{
	struct ibf_mr *mr = find(pd, key);

	if (!mr || (mr->valid && mr->now.key != key))
		return false;
	if (remotely && !(mr->valid && (mr->now.access & REMOTE_ACCESS)))
		return false;
	mr->valid = false;
	return true;
}

static struct ibf_mr *check(struct ib_pd *pd, const struct ibf_range *range, int access)
{
	struct ibf_mr *mr = find(pd, range->key);

	if (!mr || !mr->valid || mr->now.key != range->key || (access & ~mr->now.access))
		return NULL;
	if (range->address < mr->now.iova || range->length > mr->now.length ||
	    range->address - mr->now.iova > mr->now.length - range->length)
		return NULL;
	return mr;
}

/* No bytes need no key. access is 0 for a local read. */
bool ibf_mr_allows(struct ib_pd *pd, const struct ibf_range *range, int access)
{
	return !range->length || check(pd, range, access);
}

/* Into the region if access is a kind of write, and otherwise out of it. */
bool ibf_mr_copy(struct ib_pd *pd, const struct ibf_range *range, int access, void *buffer)
{
	const struct ibf_mr *mr = check(pd, range, access);
	u32 left = range->length;
	u64 at;

	if (!mr)
		return !left;
	at = range->address - round_down(mr->now.iova, mr->now.page_size);
	while (left) {
		u32 offset = at & (mr->now.page_size - 1);
		u32 part = min(left, mr->now.page_size - offset);
		u64 page = mr->pages[at >> ilog2(mr->now.page_size)];

		if (!ibf_dma_copy(pd->device, page + offset, buffer, part, access & WRITE_ACCESS))
			return false;
		buffer += part;
		at += part;
		left -= part;
	}
	return true;
}

static struct ibf_mr *create(struct ib_pd *ibpd, enum ibf_verb verb, u32 max_pages)
{
	struct ibf_owner *owner = to_pd(ibpd)->owner;
	int err = ibf_verb_enter(to_hca(ibpd->device), verb, owner);
	struct ibf_mr *mr;

	if (err)
		return ERR_PTR(err);
	mr = kzalloc(struct_size(mr, pages, 2 * max_pages), GFP_KERNEL);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->pd = ibpd;
	mr->max_pages = max_pages;
	mr->mapped = mr->pages + max_pages;
	ibf_object_created(owner, IBF_OBJ_MR);
	return mr;
}

struct ib_mr *ibf_get_dma_mr(struct ib_pd *ibpd, int access)
{
	struct ibf_mr *mr = create(ibpd, IBF_GET_DMA_MR, 0);

	if (IS_ERR(mr))
		return ERR_CAST(mr);
	mr->ibmr.lkey = to_pd(ibpd)->dma_key;
	return &mr->ibmr;
}

/* There are no user verbs, but without this one ib_core hides the HCA from kernel clients. */
struct ib_mr *ibf_reg_user_mr(struct ib_pd *ibpd, u64 start, u64 length, u64 iova, int access,
			      ibf_mr_udata *udata)
{
	return ERR_PTR(-EOPNOTSUPP);
}

struct ib_mr *ibf_alloc_mr(struct ib_pd *ibpd, enum ib_mr_type type, u32 max_pages)
{
	struct ibf_mr *mr;

	if (type != IB_MR_TYPE_MEM_REG || max_pages > IBF_MAX_MR_PAGES)
		return ERR_PTR(-EINVAL);
	mr = create(ibpd, IBF_ALLOC_MR, max_pages);
	if (IS_ERR(mr))
		return ERR_CAST(mr);
	mr->ibmr.lkey = ibf_key_new();
	mr->ibmr.rkey = mr->ibmr.lkey;
	mr->index = mr->ibmr.lkey >> INDEX_SHIFT;
	spin_lock_irq(&ibf_lock);
	hash_add(to_hca(ibpd->device)->mrs, &mr->hash, mr->index);
	spin_unlock_irq(&ibf_lock);
	return &mr->ibmr;
}

static int add_page(struct ib_mr *ibmr, u64 address)
{
	struct ibf_mr *mr = to_mr(ibmr);

	if (mr->num_mapped == mr->max_pages)
		return -ENOMEM;
	mr->mapped[mr->num_mapped++] = address;
	return 0;
}

int ibf_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int count, unsigned int *offset)
{
	unsigned long flags;
	int taken;

	spin_lock_irqsave(&ibf_lock, flags);
	to_mr(ibmr)->num_mapped = 0;
	taken = ib_sg_to_pages(ibmr, sg, count, offset, add_page);
	spin_unlock_irqrestore(&ibf_lock, flags);
	return taken;
}

int ibf_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct ibf_mr *mr = to_mr(ibmr);
	struct ibf_owner *owner = to_pd(mr->pd)->owner;
	int err = ibf_verb_enter(to_hca(ibmr->device), IBF_DEREG_MR, owner);

	if (err)
		return err;
	spin_lock_irq(&ibf_lock);
	hash_del(&mr->hash);
	spin_unlock_irq(&ibf_lock);
	ibf_object_destroyed(owner, IBF_OBJ_MR);
	kfree(mr);
	return 0;
}
