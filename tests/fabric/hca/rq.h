/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Receive queues. */
#ifndef IBF_RQ_H
#define IBF_RQ_H

#include "hca/memory.h"

struct ibf_cqe;
struct ibf_work_queue;

struct ibf_recv {
	u64 wr_id;
	struct ibf_sgl sgl;
};

struct ibf_rq {
	struct ib_pd *pd;
	struct ibf_recv *ring;
	struct ib_sge *sges;
	u32 size;
	u32 max_sge;
	u32 head;	/* posted; runs free */
	u32 next;	/* taken by the HCA; runs free */
	u32 used;	/* posted and not yet polled */
	u32 count;	/* what rdmavt believes to be ready */

	/* Only on a card: the queue in host memory, its size, and what has yet to be fetched */
	struct ibf_work_queue *host;
	u32 host_size;
	u32 waiting;
};

static inline struct ibf_recv *ibf_rq_slot(const struct ibf_rq *rq, u32 index)
{
	return &rq->ring[index & (rq->size - 1)];
}

static inline u32 ibf_rq_ready(const struct ibf_rq *rq)
{
	return rq->head - rq->next;
}

static inline void ibf_rq_release(struct ibf_rq *rq)
{
	rq->used--;
}

int ibf_rq_init(struct ibf_rq *rq, struct ib_pd *pd, u32 size, u32 max_sge); /* sleeps */
void ibf_rq_free(struct ibf_rq *rq); /* sleeps */
int ibf_rq_post(struct ibf_rq *rq, struct ibf_fault *fault, const struct ib_recv_wr **wr);
int ibf_rq_add(struct ibf_rq *rq, const struct ib_recv_wr *wr);
u32 ibf_rq_fetch(struct ibf_rq *rq);
u32 ibf_rq_posted(struct ibf_rq *rq);
bool ibf_rq_miscounts(struct ibf_rq *rq);
struct ibf_recv *ibf_rq_take(struct ibf_rq *rq);
enum ib_wc_status ibf_rq_scatter(struct ibf_qp *qp, const struct ibf_recv *recv, u32 offset,
				 const struct ibf_packet *pkt);
void ibf_rq_success(struct ibf_cqe *cqe, struct ibf_qp *qp, const struct ibf_recv *recv,
		    const struct ibf_packet *pkt, u32 len);
void ibf_rq_fail(struct ibf_qp *qp, const struct ibf_recv *recv, enum ib_wc_status status);
void ibf_rq_flush(struct ibf_qp *qp);

int ibf_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad);

#endif
