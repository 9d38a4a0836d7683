// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "hca/cq.h"
#include "hca/qp.h"

#define RECOUNT_BELOW	16

int ibf_rq_init(struct ibf_rq *rq, struct ib_pd *pd, u32 size, u32 max_sge)
{
	rq->pd = pd;
	rq->size = size ? roundup_pow_of_two(size) : 0;
	rq->max_sge = max_sge;
	rq->ring = kvcalloc(rq->size, sizeof(*rq->ring), GFP_KERNEL);
	rq->sges = kvcalloc(rq->size, max_sge * sizeof(*rq->sges), GFP_KERNEL);
	if (!rq->ring || !rq->sges)
		return -ENOMEM;
	for (u32 i = 0; i < rq->size; i++)
		rq->ring[i].sgl.sges = &rq->sges[i * max_sge];
	return 0;
}

/* Also for a queue that ibf_rq_init() could not finish. */
void ibf_rq_free(struct ibf_rq *rq)
{
	kvfree(rq->ring);
	kvfree(rq->sges);
}

/*
 * For each packet. rdmavt counts the ready receives only when it believes that few are left,
 * and a flush does not correct it. Returns whether it would now fill a buffer that is long gone.
 */
bool ibf_rq_miscounts(struct ibf_rq *rq)
{
	if (rq->count < RECOUNT_BELOW)
		rq->count = ibf_rq_ready(rq);
	if (!rq->count)
		return false;
	rq->count--;
	return !ibf_rq_ready(rq);
}

/* Has a card fetch the receives that there is room for. Returns how many are ready. */
u32 ibf_rq_fetch(struct ibf_rq *rq)
{
	const struct ibf_bus_ops *bus = to_hca(rq->pd->device)->bus;

	if (rq->host && !rq->waiting)
		bus->look_at_rq(rq);
	while (rq->waiting && ibf_rq_ready(rq) < rq->size)
		bus->fetch_recv(rq);
	return ibf_rq_ready(rq);
}

/* The receives that are ready, with those that a card has yet to fetch */
u32 ibf_rq_posted(struct ibf_rq *rq)
{
	if (rq->host)
		to_hca(rq->pd->device)->bus->look_at_rq(rq);
	return ibf_rq_ready(rq) + rq->waiting;
}

/* The next buffer to fill, if any. The pointer is good until the lock is dropped. */
struct ibf_recv *ibf_rq_take(struct ibf_rq *rq)
{
	return ibf_rq_fetch(rq) ? ibf_rq_slot(rq, rq->next++) : NULL;
}

enum ib_wc_status ibf_rq_scatter(struct ibf_qp *qp, const struct ibf_recv *recv, u32 offset,
				 const struct ibf_packet *pkt)
{
	if ((u64)offset + pkt->len > recv->sgl.length) {
		ibf_qp_violation(qp, IBF_RULE_RECV_TOO_SHORT, "a message overflows its buffer");
		return IB_WC_LOC_LEN_ERR;
	}
	ibf_qp_count_arrival(qp, pkt);
	return ibf_sgl_write(qp->rq->pd, &recv->sgl, offset, pkt->data, pkt->len);
}

/* Prepares the completion of a message whose last packet is pkt. */
void ibf_rq_success(struct ibf_cqe *cqe, struct ibf_qp *qp, const struct ibf_recv *recv,
		    const struct ibf_packet *pkt, u32 len)
{
	ibf_cqe_init(cqe, qp, false, recv->wr_id, IB_WC_SUCCESS);
	cqe->solicited = pkt->solicited;
	cqe->wc.opcode = IB_WC_RECV;
	cqe->wc.byte_len = len;
	cqe->wc.wc_flags = 0;
	cqe->wc.slid = pkt->slid;
	cqe->wc.sl = pkt->sl;
	cqe->wc.port_num = qp->nic->port->number;
}

void ibf_rq_fail(struct ibf_qp *qp, const struct ibf_recv *recv, enum ib_wc_status status)
{
	struct ibf_cqe cqe;

	ibf_cqe_init(&cqe, qp, false, recv->wr_id, status);
	ibf_cq_push(to_cq(qp->ibqp.recv_cq), &cqe);
}

void ibf_rq_flush(struct ibf_qp *qp)
{
	struct ibf_recv *recv;

	while ((recv = ibf_rq_take(&qp->own_rq)))
		ibf_rq_fail(qp, recv, IB_WC_WR_FLUSH_ERR);
}

/* For a queue that has a free slot. */
int ibf_rq_add(struct ibf_rq *rq, const struct ib_recv_wr *wr)
{
	struct ibf_recv *recv = ibf_rq_slot(rq, rq->head);
	int err = ibf_sgl_fill(rq->pd->device, &recv->sgl, rq->max_sge, wr->sg_list, wr->num_sge);

	if (err)
		return err;
	recv->wr_id = wr->wr_id;
	rq->head++;
	rq->used++;
	return 0;
}

static int post_one(struct ibf_rq *rq, const struct ib_recv_wr *wr)
{
	if (rq->used < rq->size)
		return ibf_rq_add(rq, wr);
	ibf_violation(rq->pd->device, IBF_RULE_RQ_FULL, "all %u slots of %s are in use", rq->size,
		      to_pd(rq->pd)->owner->name);
	return -ENOMEM;
}

/* Leaves *wr at the first request that it did not take. fault may be NULL. */
int ibf_rq_post(struct ibf_rq *rq, struct ibf_fault *fault, const struct ib_recv_wr **wr)
{
	if (to_hca(rq->pd->device)->health == IBF_DEAD)
		return -EIO;
	for (int position = 0; *wr; *wr = (*wr)->next, position++) {
		int err = fault ? ibf_fault_refusal(fault, position) : 0;

		err = err ?: post_one(rq, *wr);
		if (err)
			return err;
	}
	return 0;
}

static int post_to_qp(struct ibf_qp *qp, const struct ib_recv_wr **wr)
{
	struct ibf_rq *rq = &qp->own_rq;
	u32 head = rq->head;
	int err;

	if (qp->state == IB_QPS_RESET) {
		if (qp->hca->health == IBF_DEAD)
			return -EIO;
		ibf_qp_violation(qp, IBF_RULE_POST_STATE, "a receive in RESET");
		return -EINVAL;
	}
	err = ibf_rq_post(rq, ibf_qp_is_mad(qp) ? NULL : &qp->nic->faults.post_recv, wr);
	ibf_qp_count(qp, IBF_RECV_POSTS, rq->head != head);
	ibf_qp_count(qp, IBF_RECV_WRS, rq->head - head);
	if (qp->state == IB_QPS_ERR)
		ibf_job_kick(&qp->job);
	return err;
}

int ibf_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	unsigned long flags;
	int err;

	spin_lock_irqsave(&ibf_lock, flags);
	err = post_to_qp(to_qp(ibqp), &wr);
	spin_unlock_irqrestore(&ibf_lock, flags);
	if (err)
		*bad = wr;
	return err;
}
