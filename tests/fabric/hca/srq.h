/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Shared receive queues. */
#ifndef IBF_SRQ_H
#define IBF_SRQ_H

#include "hca/rq.h"

struct ibf_srq {
	struct ib_srq ibsrq;
	struct ibf_hca *hca;
	struct ibf_owner *owner;
	struct list_head list;
	u32 number;
	u32 limit;	/* 0 while the limit event is not armed */
	bool dead;
	struct ibf_rq rq;
	struct ibf_irq irq;
};

static inline struct ibf_srq *to_srq(struct ib_srq *ibsrq)
{
	return container_of(ibsrq, struct ibf_srq, ibsrq);
}

struct ibf_srq *ibf_srq_find(struct ibf_hca *hca, u32 number);
struct ibf_recv *ibf_srq_take(struct ibf_srq *srq);
void ibf_srq_event(struct ibf_srq *srq, enum ib_event_type event);

int ibf_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init, struct ib_udata *udata);
int ibf_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
		   struct ib_udata *udata);
int ibf_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr);
int ibf_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata);
int ibf_post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
		      const struct ib_recv_wr **bad);

#endif
