/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An outgoing packet's memory, mapped for the HCA to read. */
#ifndef IPOIB_GATHER_H
#define IPOIB_GATHER_H

#include <linux/skbuff.h>

#include "lib/port.h"

#define IPOIB_SEND_SGES	(MAX_SKB_FRAGS + 1)

/**
 * struct ipoib_gather - a packet's mappings
 * @count: how many entries of @sge there are
 * @head_mapped: @sge[0] is the linear part, not a page
 * @sge: the gather list. No entry is empty: to an HCA, a length of 0 means 2 GiB.
 */
struct ipoib_gather {
	u16 count;
	bool head_mapped;
	struct ib_sge sge[IPOIB_SEND_SGES];
};

/* The most SGEs that @skb needs without its first @skip bytes */
static inline unsigned int ipoib_gather_count(const struct sk_buff *skb, unsigned int skip)
{
	return skb_shinfo(skb)->nr_frags + (skb_headlen(skb) > skip);
}

bool ipoib_gather_map(const struct ipoib_hca *hca, struct ipoib_gather *gather,
		      struct sk_buff *skb, unsigned int skip, unsigned int most);
void ipoib_gather_unmap(const struct ipoib_hca *hca, struct ipoib_gather *gather);

#endif
