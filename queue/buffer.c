// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "queue/buffer.h"

/* The most spare pages that the pool of order 0 keeps. Each other pool keeps a quarter as much. */
#define IPOIB_POOL_PAGES	4096U

/* Maps a new buffer for one use, or else frees it and returns -ENOMEM. */
int ipoib_buffer_map(struct ipoib_pools *pools, struct ipoib_buffer *buffer)
{
	buffer->dma = ib_dma_map_page(pools->device, buffer->page, buffer->offset,
				      ipoib_buffer_len(pools, buffer), DMA_FROM_DEVICE);
	if (!ib_dma_mapping_error(pools->device, buffer->dma))
		return 0;
	page_pool_put_full_page(pools->pools[buffer->order], buffer->page, false);
	buffer->page = NULL;
	return -ENOMEM;
}

void ipoib_buffer_free(struct ipoib_pools *pools, struct ipoib_buffer *buffer)
{
	if (buffer->page)
		page_pool_put_full_page(pools->pools[buffer->order],
					ipoib_buffer_take(pools, buffer), false);
}

static struct page_pool *ipoib_pool_create(const struct ipoib_pools *pools, unsigned int order,
					   unsigned int size)
{
	struct page_pool_params params = {
		.flags = IPOIB_POOL_FLAGS,
		.order = order,
		.pool_size = size,
		.nid = NUMA_NO_NODE,
	};

	if (pools->mapped) {
		params.flags |= PP_FLAG_DMA_MAP | PP_FLAG_DMA_SYNC_DEV;
		params.dev = pools->device->dma_device;
		params.dma_dir = DMA_FROM_DEVICE;
		params.max_len = PAGE_SIZE << order;
	}
	return page_pool_create(&params);
}

/**
 * ipoib_pools_create() - make the page pools of a ring
 * @pools: zeroed. Even after a failure, ipoib_pools_destroy() must follow.
 * @device: the HCA
 * @orders: how many sizes of buffers there are
 * @slots: the size of the ring
 * @slot_buffers: the buffers of order 0 that a slot has at most
 *
 * Context: May sleep.
 * Return: 0 or a negative errno.
 */
int ipoib_pools_create(struct ipoib_pools *pools, struct ib_device *device, unsigned int orders,
		       unsigned int slots, unsigned int slot_buffers)
{
	pools->device = device;
	pools->mapped = !ib_uses_virt_dma(device) && ipoib_pool_may_map(device->dma_device);
	for (; pools->orders < orders; pools->orders++) {
		unsigned int order = pools->orders;
		unsigned int size = order ? min(slots, IPOIB_POOL_PAGES / 4 >> order) :
					    min(slots * slot_buffers, IPOIB_POOL_PAGES);
		struct page_pool *pool = ipoib_pool_create(pools, order, size);

		if (IS_ERR(pool))
			return PTR_ERR(pool);
		pools->pools[order] = pool;
	}
	return 0;
}

void ipoib_pools_destroy(struct ipoib_pools *pools)
{
	while (pools->orders)
		page_pool_destroy(pools->pools[--pools->orders]);
}
