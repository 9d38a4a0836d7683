// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/bitfield.h>

#include "card/card.h"
#include "card/memory.h"
#include "card/puppeteer.h"

#define CARD_PAGE_SHIFT	12
#define MTT_PRESENT	1
#define MTT_FLAGS	7
#define MPT_PHYSICAL	BIT(9)
#define START_PADDING	BIT(31)	/* a hint that mlx5 puts in the length of a receive */
#define LOG_ENTRIES	GENMASK(6, 3)
#define LOG_SEGMENTS	GENMASK(2, 0)

struct icm_run {
	__be64 icm;
	__be64 bus;	/* its low bits are the logarithm of the pages */
};

struct mtt_run {
	__be64 first;
	__be64 reserved;
	__be64 entries[];
};

struct mpt {
	__be32 flags;
	__be32 page_shift;	/* InfiniHost's, less 12 */
	__be32 key;
	__be32 pd;
	__be64 start;
	__be64 length;
	__be32 reserved[3];
	__be64 mtt;		/* InfiniHost's */
} __packed;

/* With an IOMMU, this fails outside a live mapping and against its direction. */
bool ibf_card_dma(struct ibf_hca *hca, u64 address, void *buffer, u32 len, bool to_host)
{
	enum puppet_op op = to_host ? PUPPET_DMA_WRITE : PUPPET_DMA_READ;

	if (ibf_card_is_resetting(hca->card))
		return false;
	if (address >= PAGE_SIZE && ibf_puppet_call(hca->card->slot, op, address, buffer, len))
		return true;
	ibf_violation(&hca->ibdev, IBF_RULE_BAD_DMA, "the card cannot %s %u bytes at %#llx",
		      to_host ? "write" : "read", len, address);
	return false;
}

static u64 look_up_page(struct xarray *table, unsigned long index)
{
	void *page = xa_load(table, index);

	return page ? (u64)xa_to_value(page) << CARD_PAGE_SHIFT : 0;
}

static int store_page(struct xarray *table, unsigned long index, u64 address)
{
	return xa_err(xa_store(table, index, xa_mk_value(address >> CARD_PAGE_SHIFT), GFP_KERNEL));
}

/* The bus address behind an address in context memory, or 0 if it has none */
u64 ibf_icm_address(struct ibf_card *card, u64 address)
{
	u64 page = look_up_page(&card->icm, address >> CARD_PAGE_SHIFT);

	return page ? page + address % BIT(CARD_PAGE_SHIFT) : 0;
}

/* The bus address of a byte in a ring, or 0. No entry of any queue crosses a page. */
u64 ibf_ring_address(struct ibf_card *card, const struct ibf_ring *ring, u32 offset)
{
	u64 mtt = ring->mtt + sizeof(__be64) * (offset >> ring->page_shift);
	u64 page = look_up_page(&card->mtts, mtt / sizeof(__be64));
	__be64 entry;

	if (!page &&
	    ibf_card_dma(card->hca, ibf_icm_address(card, mtt), &entry, sizeof(entry), false) &&
	    be64_to_cpu(entry) & MTT_PRESENT)
		page = be64_to_cpu(entry) & ~(u64)MTT_FLAGS;
	return page ? page + offset % BIT_ULL(ring->page_shift) : 0;
}

/* Makes a ring of the pages that a command has listed. */
int ibf_ring_create(struct ibf_card *card, struct ibf_ring *ring, const __be64 *pages, u32 count,
		    u8 page_shift)
{
	int err = 0;

	*ring = (struct ibf_ring) { card->next_mtt * sizeof(*pages), page_shift, true, count };
	for (u32 i = 0; i < count && !err; i++)
		err = store_page(&card->mtts, card->next_mtt + i, be64_to_cpu(pages[i]));
	card->next_mtt += count;
	return err;
}

/* Does nothing to a ring that was made otherwise, or has been destroyed already. */
void ibf_ring_destroy(struct ibf_card *card, const struct ibf_ring *ring)
{
	for (u32 i = 0; i < ring->pages; i++)
		xa_erase(&card->mtts, ring->mtt / sizeof(__be64) + i);
}

/* From the byte in a QP's context that holds the logarithms of its entries and their segments */
struct ibf_work_queue ibf_work_queue_of(const struct ibf_ring *ring, u8 size_stride)
{
	return (struct ibf_work_queue) {
		.ring = *ring,
		.size = BIT(FIELD_GET(LOG_ENTRIES, size_stride)),
		.shift = ilog2(sizeof(struct mlx4_wqe_data_seg)) +
			 FIELD_GET(LOG_SEGMENTS, size_stride),
	};
}

/* Copies a request into the card's buffer. One that cannot be read is all zeros. */
void ibf_work_queue_read(struct ibf_card *card, const struct ibf_work_queue *queue, u32 offset,
			 u32 len)
{
	u64 address = ibf_ring_address(card, &queue->ring, queue->start + offset);

	if (!ibf_card_dma(card->hca, address, card->wqe, min(len, 1U << queue->shift), false))
		memset(card->wqe, 0, sizeof(card->wqe));
}

/* The HCA knows one key. Any other makes it fail the request. */
struct ib_sge ibf_card_sge(struct ibf_card *card, const struct mlx4_wqe_data_seg *segment)
{
	u32 key = be32_to_cpu(segment->lkey);
	const struct ibf_region *region = xa_load(&card->regions, key);

	return (struct ib_sge) {
		.addr = be64_to_cpu(segment->addr),
		.length = be32_to_cpu(segment->byte_count) & ~START_PADDING,
		.lkey = region && region->physical ? IBF_CARD_DMA_KEY : key,
	};
}

enum ibf_status ibf_card_map_icm(struct ibf_card *card, struct ibf_command *command)
{
	const struct icm_run *runs = command->box;
	int err = 0;

	if (command->number > MLX4_MAILBOX_SIZE / sizeof(*runs))
		return IBF_BAD_PARAM;
	for (u32 i = 0; i < command->number; i++) {
		u64 first = be64_to_cpu(runs[i].icm) >> CARD_PAGE_SHIFT;
		u64 bus = be64_to_cpu(runs[i].bus);

		for (u64 page = 0; page < BIT(bus & 0x1f) && !err; page++)
			err = store_page(&card->icm, first + page, bus + (page << CARD_PAGE_SHIFT));
	}
	return ibf_status_of(err);
}

enum ibf_status ibf_card_unmap_icm(struct ibf_card *card, struct ibf_command *command)
{
	for (u32 page = 0; page < command->number; page++)
		xa_erase(&card->icm, (command->in >> CARD_PAGE_SHIFT) + page);
	return IBF_OK;
}

enum ibf_status ibf_card_write_mtt(struct ibf_card *card, struct ibf_command *command)
{
	const struct mtt_run *run = command->box;
	int err = 0;

	if (struct_size(run, entries, command->number) > MLX4_MAILBOX_SIZE)
		return IBF_BAD_PARAM;
	for (u32 i = 0; i < command->number && !err; i++)
		if (be64_to_cpu(run->entries[i]) & MTT_PRESENT)
			err = store_page(&card->mtts, be64_to_cpu(run->first) / sizeof(__be64) + i,
					 be64_to_cpu(run->entries[i]));
	return ibf_status_of(err);
}

enum ibf_status ibf_card_add_region(struct ibf_card *card, struct ibf_command *command)
{
	struct ibf_region *region = kmalloc(sizeof(*region), GFP_KERNEL);
	const struct mpt *mpt = command->box;
	u32 key = be32_to_cpu(mpt->key);
	int err;

	if (!region)
		return IBF_INTERNAL_ERROR;
	*region = (struct ibf_region) {
		.ring.mtt = be64_to_cpu(mpt->mtt),
		.ring.page_shift = CARD_PAGE_SHIFT + (be32_to_cpu(mpt->page_shift) & 0x1f),
		.length = be64_to_cpu(mpt->length),
		.index = command->number,
		.physical = be32_to_cpu(mpt->flags) & MPT_PHYSICAL,
	};
	err = xa_insert(&card->regions, card->model->plain_keys ? key : rol32(key, 8), region,
			GFP_KERNEL);
	if (err)
		kfree(region);
	return ibf_status_of(err);
}

enum ibf_status ibf_card_drop_region(struct ibf_card *card, struct ibf_command *command)
{
	struct ibf_region *region;
	unsigned long key;

	xa_for_each(&card->regions, key, region) {
		if (region->index == command->number) {
			xa_erase(&card->regions, key);
			kfree_rcu(region, rcu);
			return IBF_OK;
		}
	}
	return IBF_BAD_STATE;
}

/* For a card that has no queues left. */
void ibf_card_forget_memory(struct ibf_card *card)
{
	ibf_table_empty(&card->regions);
	xa_destroy(&card->mtts);
	xa_destroy(&card->icm);
}
