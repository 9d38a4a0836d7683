// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "queue/gather.h"

void ipoib_gather_unmap(const struct ipoib_hca *hca, struct ipoib_gather *gather)
{
	struct ib_sge *sge = gather->sge, *end = sge + gather->count;

	if (gather->head_mapped) {
		ib_dma_unmap_single(hca->device, sge->addr, sge->length, DMA_TO_DEVICE);
		sge++;
	}
	for (; sge < end; sge++)
		ib_dma_unmap_page(hca->device, sge->addr, sge->length, DMA_TO_DEVICE);
}

static inline bool ipoib_gather_add(const struct ipoib_hca *hca, struct ipoib_gather *gather,
				    u64 addr, unsigned int length)
{
	if (unlikely(ib_dma_mapping_error(hca->device, addr)))
		return false;
	gather->sge[gather->count++] = (struct ib_sge){ addr, length, hca->pd->local_dma_lkey };
	return true;
}

static bool ipoib_gather_map_frags(const struct ipoib_hca *hca, struct ipoib_gather *gather,
				   const struct skb_shared_info *info)
{
	const skb_frag_t *frag;

	for (frag = info->frags; frag < info->frags + info->nr_frags; frag++) {
		unsigned int length = skb_frag_size(frag);
		u64 addr;

		if (unlikely(!length))
			continue;
		addr = ib_dma_map_page(hca->device, skb_frag_page(frag), skb_frag_off(frag),
				       length, DMA_TO_DEVICE);
		if (!ipoib_gather_add(hca, gather, addr, length)) {
			ipoib_gather_unmap(hca, gather);
			return false;
		}
	}
	return true;
}

/*
 * Maps all but the first @skip linear bytes of @skb, which is linearized if it needs more than
 * @most SGEs. Returns false, with nothing mapped, if memory or a mapping fails.
 */
bool ipoib_gather_map(const struct ipoib_hca *hca, struct ipoib_gather *gather,
		      struct sk_buff *skb, unsigned int skip, unsigned int most)
{
	unsigned int length;
	u64 addr;

	if (unlikely(ipoib_gather_count(skb, skip) > most && skb_linearize(skb)))
		return false;

	length = skb_headlen(skb) - skip;
	gather->count = 0;
	gather->head_mapped = length;
	if (length) {
		addr = ib_dma_map_single(hca->device, skb->data + skip, length, DMA_TO_DEVICE);
		if (!ipoib_gather_add(hca, gather, addr, length))
			return false;
	}
	return !skb_is_nonlinear(skb) || ipoib_gather_map_frags(hca, gather, skb_shinfo(skb));
}
