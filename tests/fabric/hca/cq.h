/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Completion queues and their interrupts. */
#ifndef IBF_CQ_H
#define IBF_CQ_H

#include "compat.h"
#include "hca/hca.h"

struct ibf_cqe {
	struct ib_wc wc;
	bool is_send;
	bool solicited;
	bool stale;	/* its QP has been reset or destroyed since */
	u32 sq_tail;	/* where the send queue's tail goes when this is polled */
};

struct ibf_cq {
	struct ib_cq ibcq;
	struct ibf_hca *hca;
	struct ibf_owner *owner;
	struct list_head list;
	u32 number;
	u32 vector;
	bool dead;

	struct ibf_cqe *ring;	/* a card's is in host memory instead */
	u32 mask;
	u32 head;
	u32 tail;

	enum ib_cq_notify_flags armed;	/* 0, IB_CQ_SOLICITED or IB_CQ_NEXT_COMP */
	u32 unannounced;		/* completions that moderation is holding back */
	u16 moderation_count;
	u16 moderation_us;
	struct ibf_timer moderation_timer;
	struct ibf_irq irq;
	struct ibf_nic *nic;		/* of the latest completion: it is charged for interrupts */
};

static inline struct ibf_cq *to_cq(struct ib_cq *ibcq)
{
	return container_of(ibcq, struct ibf_cq, ibcq);
}

void ibf_cqe_init(struct ibf_cqe *cqe, struct ibf_qp *qp, bool is_send, u64 wr_id,
		  enum ib_wc_status status);
void ibf_cq_push(struct ibf_cq *cq, const struct ibf_cqe *cqe);
u32 ibf_cq_used(struct ibf_cq *cq);
bool ibf_cq_arm(struct ibf_cq *cq, enum ib_cq_notify_flags notify, u32 polled);
void ibf_cq_purge(struct ibf_cq *cq, struct ibf_qp *qp);
void ibf_cq_stop(struct ibf_cq *cq);
void ibf_cq_kill(struct ibf_cq *cq);
struct ibf_cq *ibf_cq_find(struct ibf_hca *hca, u32 number);

int ibf_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
		  struct ibf_cq_udata *udata);
int ibf_modify_cq(struct ib_cq *ibcq, u16 count, u16 period);
int ibf_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata);
int ibf_poll_cq(struct ib_cq *ibcq, int max, struct ib_wc *wc);
int ibf_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags notify);

#endif
