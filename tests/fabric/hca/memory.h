/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Protection domains, and the HCA's access to host memory. */
#ifndef IBF_MEMORY_H
#define IBF_MEMORY_H

#include "hca/hca.h"

struct ibf_pd {
	struct ib_pd ibpd;
	struct ibf_owner *owner;
	u32 dma_key;	/* differs for every PD */
};

/* The scatter or gather list of a posted work request. */
struct ibf_sgl {
	struct ib_sge *sges;
	u32 count;
	u64 length;
};

static inline struct ibf_pd *to_pd(struct ib_pd *ibpd)
{
	return container_of(ibpd, struct ibf_pd, ibpd);
}

bool ibf_dma_copy(struct ib_device *ibdev, u64 address, void *buffer, u32 len, bool to_host);
int ibf_sgl_fill(struct ib_device *ibdev, struct ibf_sgl *sgl, u32 room, const struct ib_sge *sges,
		 int count);
enum ib_wc_status ibf_sgl_read(struct ib_pd *pd, const struct ibf_sgl *sgl, u32 offset, void *to,
			       u32 len);
enum ib_wc_status ibf_sgl_write(struct ib_pd *pd, const struct ibf_sgl *sgl, u32 offset, void *from,
				u32 len);

int ibf_alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata);
int ibf_dealloc_pd(struct ib_pd *ibpd, struct ib_udata *udata);

#endif
