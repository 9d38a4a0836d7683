/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Memory regions: a PD's own for all of memory, and those that work requests register. */
#ifndef IBF_MR_H
#define IBF_MR_H

#include "compat.h"
#include "hca/hca.h"

#define IBF_MAX_MR_PAGES 511

/* What a work request registers, besides the region's list of pages. */
struct ibf_registration {
	u32 key;
	int access;
	u64 iova;
	u64 length;
	u32 page_size;
};

u32 ibf_key_new(void); /* needs no lock */
bool ibf_mr_register(struct ib_pd *pd, const struct ibf_registration *registration);
bool ibf_mr_invalidate(struct ib_pd *pd, u32 key, bool remotely);
bool ibf_mr_allows(struct ib_pd *pd, const struct ibf_range *range, int access);
bool ibf_mr_copy(struct ib_pd *pd, const struct ibf_range *range, int access, void *buffer);

struct ib_mr *ibf_get_dma_mr(struct ib_pd *ibpd, int access);
struct ib_mr *ibf_reg_user_mr(struct ib_pd *ibpd, u64 start, u64 length, u64 iova, int access,
			      ibf_mr_udata *udata);
struct ib_mr *ibf_alloc_mr(struct ib_pd *ibpd, enum ib_mr_type type, u32 max_pages);
int ibf_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int count, unsigned int *offset);
int ibf_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata);

#endif
