/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Address handles, and the packet headers that come from them. */
#ifndef IBF_AH_H
#define IBF_AH_H

#include "hca/hca.h"

struct ibf_ah {
	struct ib_ah ibah;
	struct rdma_ah_attr attr;
	u32 mtu;	/* rdmavt's limit: the port's MTU when it was made, as a power of two */
};

static inline struct ibf_ah *to_ah(struct ib_ah *ibah)
{
	return container_of(ibah, struct ibf_ah, ibah);
}

void ibf_address_copy(struct rdma_ah_attr *to, const struct rdma_ah_attr *from);
void ibf_address_packet(struct ibf_packet *pkt, const struct ibf_port *port,
			const struct rdma_ah_attr *address);

int ibf_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init, struct ib_udata *udata);
int ibf_query_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr);
int ibf_destroy_ah(struct ib_ah *ibah, u32 flags);

#endif
