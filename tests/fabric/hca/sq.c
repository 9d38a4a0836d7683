// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "hca/cq.h"
#include "hca/qp.h"

int ibf_sq_init(struct ibf_sq *sq, u32 size, u32 max_sge)
{
	sq->size = size ? roundup_pow_of_two(size) : 0;
	sq->max_sge = max_sge;
	sq->ring = kvcalloc(sq->size, sizeof(*sq->ring), GFP_KERNEL);
	sq->sges = kvcalloc(sq->size, max_sge * sizeof(*sq->sges), GFP_KERNEL);
	if (!sq->ring || !sq->sges)
		return -ENOMEM;
	for (u32 i = 0; i < sq->size; i++)
		sq->ring[i].sgl.sges = &sq->sges[i * max_sge];
	return 0;
}

/* Also for a queue that ibf_sq_init() could not finish. */
void ibf_sq_free(struct ibf_sq *sq)
{
	kvfree(sq->ring);
	kvfree(sq->sges);
}

static enum ib_wc_opcode completion_opcode(enum ib_wr_opcode opcode)
{
	switch (opcode) {
	case IB_WR_LSO:
		return IB_WC_LSO;
	case IB_WR_RDMA_WRITE:
		return IB_WC_RDMA_WRITE;
	case IB_WR_RDMA_READ:
		return IB_WC_RDMA_READ;
	case IB_WR_REG_MR:
		return IB_WC_REG_MR;
	case IB_WR_LOCAL_INV:
		return IB_WC_LOCAL_INV;
	default:
		return IB_WC_SEND;
	}
}

/* Has a card fetch the sends that there is room for. Returns whether any is unfinished. */
bool ibf_sq_fetch(struct ibf_qp *qp)
{
	struct ibf_sq *sq = &qp->sq;

	while (sq->waiting && sq->head - sq->done < sq->size)
		qp->hca->bus->fetch_send(qp);
	return sq->done != sq->head;
}

/* Finishes the oldest unfinished send. One that fails is reported even if unsignalled. */
void ibf_sq_complete(struct ibf_qp *qp, enum ib_wc_status status)
{
	const struct ibf_send *send = ibf_sq_slot(&qp->sq, qp->sq.done++);
	struct ibf_cqe cqe;

	if (qp->hca->bus)
		qp->sq.tail = qp->sq.done;
	if (qp->sq.waiting)
		ibf_job_kick(&qp->job);
	if (!status && !qp->signal_all && !(send->flags & IB_SEND_SIGNALED))
		return;
	ibf_cqe_init(&cqe, qp, true, send->wr_id, status);
	cqe.sq_tail = qp->sq.done;
	if (!status) {
		cqe.wc.opcode = completion_opcode(send->opcode);
		cqe.wc.wc_flags = 0;
		if (send->opcode == IB_WR_RDMA_READ)
			cqe.wc.byte_len = send->sgl.length;
	}
	ibf_cq_push(to_cq(qp->ibqp.send_cq), &cqe);
}

void ibf_sq_flush(struct ibf_qp *qp)
{
	while (ibf_sq_fetch(qp))
		ibf_sq_complete(qp, IB_WC_WR_FLUSH_ERR);
}

int ibf_sq_add(struct ibf_qp *qp, const struct ib_send_wr *wr)
{
	struct ibf_sq *sq = &qp->sq;
	struct ibf_send *send;
	int err;

	if (sq->head - sq->tail == sq->size) {
		ibf_qp_violation(qp, IBF_RULE_SQ_FULL, "a send with no slot retired by a poll");
		return -ENOMEM;
	}
	if (wr->send_flags & IB_SEND_INLINE) {
		ibf_qp_violation(qp, IBF_RULE_INLINE_SEND, "kernel QPs have no inline data");
		return -EINVAL;
	}
	send = ibf_sq_slot(sq, sq->head);
	send->wr_id = wr->wr_id;
	send->opcode = wr->opcode;
	send->flags = wr->send_flags;
	err = ibf_sgl_fill(qp->ibqp.device, &send->sgl, sq->max_sge, wr->sg_list, wr->num_sge) ?:
	      qp->transport->prepare(qp, send, wr);
	if (!err)
		sq->head++;
	return err;
}

/* Leaves *wr at the first request that it did not take. */
static int post_chain(struct ibf_qp *qp, const struct ib_send_wr **wr)
{
	if (qp->hca->health == IBF_DEAD)
		return -EIO;
	if (qp->state < IB_QPS_RTS) {
		ibf_qp_violation(qp, IBF_RULE_POST_STATE, "a send before RTS");
		return -EINVAL;
	}
	for (int position = 0; *wr; *wr = (*wr)->next, position++) {
		int err = 0;

		if (!ibf_qp_is_mad(qp))
			err = ibf_fault_refusal(&qp->nic->faults.post_send, position);
		err = err ?: ibf_sq_add(qp, *wr);
		if (err)
			return err;
	}
	return 0;
}

int ibf_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct ibf_qp *qp = to_qp(ibqp);
	unsigned long flags;
	u32 head;
	int err;

	spin_lock_irqsave(&ibf_lock, flags);
	head = qp->sq.head;
	err = post_chain(qp, &wr);
	if (qp->sq.head != head) {
		ibf_qp_count(qp, IBF_DOORBELLS, 1);
		ibf_qp_count(qp, IBF_SEND_WRS, qp->sq.head - head);
		ibf_job_kick(&qp->job);
	}
	spin_unlock_irqrestore(&ibf_lock, flags);
	if (err)
		*bad = wr;
	return err;
}
