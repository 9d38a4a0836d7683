/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Receive buffers, and the page pools that they come from. The owner serialises allocation. */
#ifndef IPOIB_BUFFER_H
#define IPOIB_BUFFER_H

#include "lib/compat.h"

/* Buffers have up to PAGE_ALLOC_COSTLY_ORDER, which the kernel keeps ready for each CPU. */
#define IPOIB_POOL_ORDERS	(PAGE_ALLOC_COSTLY_ORDER + 1)

/**
 * struct ipoib_buffer - memory that is mapped for the HCA to write
 * @page: NULL if there is no buffer
 * @dma: its DMA address
 * @offset: where it begins in @page
 * @order: it takes the place of 1 << @order buffers of the ring's usual size
 * @headroom: it was posted with room to build an skb around its frame
 */
struct ipoib_buffer {
	struct page *page;
	u64 dma;
	unsigned int offset;
	u8 order;
	bool headroom;
};

/**
 * struct ipoib_pools - the source of a ring's buffers
 * @device: the HCA
 * @mapped: the pools keep their pages mapped. If not, each buffer is mapped for one use.
 * @buffer_size: the bytes in a buffer of order 0. Only whole pages have higher orders.
 * @orders: how many of @pools exist
 * @pools: one for each order
 */
struct ipoib_pools {
	struct ib_device *device;
	bool mapped;
	unsigned int buffer_size;
	unsigned int orders;
	struct page_pool *pools[IPOIB_POOL_ORDERS];
};

int ipoib_pools_create(struct ipoib_pools *pools, struct ib_device *device, unsigned int orders,
		       unsigned int slots, unsigned int slot_buffers);
void ipoib_pools_destroy(struct ipoib_pools *pools);
int ipoib_buffer_map(struct ipoib_pools *pools, struct ipoib_buffer *buffer);
void ipoib_buffer_free(struct ipoib_pools *pools, struct ipoib_buffer *buffer);

static inline unsigned int ipoib_buffer_len(const struct ipoib_pools *pools,
					    const struct ipoib_buffer *buffer)
{
	return pools->buffer_size << buffer->order;
}

static __always_inline int ipoib_buffer_alloc(struct ipoib_pools *pools,
					      struct ipoib_buffer *buffer, unsigned int order,
					      gfp_t gfp)
{
	buffer->order = order;
	buffer->page = ipoib_pool_alloc(pools->pools[order], &buffer->offset,
					pools->buffer_size << order, gfp | __GFP_NOWARN);
	if (unlikely(!buffer->page))
		return -ENOMEM;
	if (unlikely(!pools->mapped))
		return ipoib_buffer_map(pools, buffer);
	buffer->dma = page_pool_get_dma_addr(buffer->page) + buffer->offset;
	return 0;
}

/* Takes a buffer out of the ring. What the HCA wrote has been synced. */
static inline struct page *ipoib_buffer_take(struct ipoib_pools *pools, struct ipoib_buffer *buffer)
{
	struct page *page = buffer->page;

	if (unlikely(!pools->mapped) && !ib_uses_virt_dma(pools->device))
		dma_unmap_page_attrs(pools->device->dma_device, buffer->dma,
				     ipoib_buffer_len(pools, buffer), DMA_FROM_DEVICE,
				     DMA_ATTR_SKIP_CPU_SYNC);
	buffer->page = NULL;
	return page;
}

/* Copies out of a buffer that stays in the ring. */
static inline void ipoib_buffer_read(struct ipoib_pools *pools, const struct ipoib_buffer *buffer,
				     unsigned int offset, void *to, unsigned int len)
{
	ib_dma_sync_single_for_cpu(pools->device, buffer->dma + offset, len, DMA_FROM_DEVICE);
	memcpy(to, page_address(buffer->page) + buffer->offset + offset, len);
	ib_dma_sync_single_for_device(pools->device, buffer->dma + offset, len, DMA_FROM_DEVICE);
}

#endif
