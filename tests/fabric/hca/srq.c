// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "hca/qp.h"
#include "hca/srq.h"

struct ibf_srq *ibf_srq_find(struct ibf_hca *hca, u32 number)
{
	struct ibf_srq *srq;

	list_for_each_entry(srq, &hca->srqs, list)
		if (srq->number == number)
			return srq;
	return NULL;
}

/*
 * Buffers come back out of order whenever the messages of two QPs overlap. Swapping
 * every pair shows that to a consumer even in a test with a single connection.
 */
struct ibf_recv *ibf_srq_take(struct ibf_srq *srq)
{
	struct ibf_rq *rq = &srq->rq;

	if (srq->dead)
		return NULL;
	if (rq->next % 2 == 0 && ibf_rq_fetch(rq) > 1)
		swap(*ibf_rq_slot(rq, rq->next), *ibf_rq_slot(rq, rq->next + 1));
	if (srq->limit && ibf_rq_ready(rq) <= srq->limit)
		ibf_srq_event(srq, IB_EVENT_SRQ_LIMIT_REACHED);
	return ibf_rq_take(rq);
}

void ibf_srq_event(struct ibf_srq *srq, enum ib_event_type event)
{
	struct ibf_qp *qp;

	srq->limit = 0;
	ibf_hca_raise(srq->hca, &srq->irq, event);
	if (event != IB_EVENT_SRQ_ERR)
		return;
	srq->dead = true;
	list_for_each_entry(qp, &srq->hca->qps, list)
		if (qp->ibqp.srq == &srq->ibsrq && ibf_qp_can_fail(qp))
			ibf_qp_event(qp, IB_EVENT_QP_FATAL);
}

static void handle_irq(struct ibf_irq *irq, unsigned int cause)
{
	struct ib_srq *ibsrq = &container_of(irq, struct ibf_srq, irq)->ibsrq;
	struct ib_event event = { .device = ibsrq->device, .element.srq = ibsrq, .event = cause };

	if (ibsrq->event_handler)
		ibsrq->event_handler(&event, ibsrq->srq_context);
}

int ibf_post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
		      const struct ib_recv_wr **bad)
{
	struct ibf_srq *srq = to_srq(ibsrq);
	struct ibf_hca *hca = srq->hca;
	unsigned long flags;
	u32 head;
	int err;

	spin_lock_irqsave(&ibf_lock, flags);
	head = srq->rq.head;
	err = ibf_rq_post(&srq->rq, &hca->faults.post_srq, &wr);
	hca->count.srq_posts += srq->rq.head != head;
	hca->count.srq_wrs += srq->rq.head - head;
	spin_unlock_irqrestore(&ibf_lock, flags);
	if (err)
		*bad = wr;
	return err;
}

int ibf_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init, struct ib_udata *udata)
{
	struct ibf_hca *hca = to_hca(ibsrq->device);
	struct ib_srq_attr *attr = &init->attr;
	struct ibf_srq *srq = to_srq(ibsrq);
	int err;

	srq->hca = hca;
	srq->owner = to_pd(ibsrq->pd)->owner;
	err = ibf_verb_enter(hca, IBF_CREATE_SRQ, srq->owner);
	if (err || init->srq_type != IB_SRQT_BASIC)
		return err ?: -EOPNOTSUPP;
	if (!attr->max_wr || attr->max_wr > hca->profile.max_wr ||
	    attr->max_sge > hca->profile.max_srq_sge)
		return -EINVAL;
	if (!ibf_hca_grants(hca, srq->owner, attr->max_wr))
		return -ENOMEM;
	err = ibf_rq_init(&srq->rq, ibsrq->pd, attr->max_wr, attr->max_sge);
	if (err) {
		ibf_rq_free(&srq->rq);
		return err;
	}
	attr->max_wr = srq->rq.size;
	ibf_irq_init(&srq->irq, handle_irq);

	spin_lock_irq(&ibf_lock);
	srq->number = srq->number ?: ++hca->last_srqn;
	list_add_tail(&srq->list, &hca->srqs);
	spin_unlock_irq(&ibf_lock);
	ibf_object_created(srq->owner, IBF_OBJ_SRQ);
	return 0;
}

int ibf_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
		   struct ib_udata *udata)
{
	struct ibf_srq *srq = to_srq(ibsrq);
	int err = ibf_verb_enter(srq->hca, IBF_MODIFY_SRQ, srq->owner);

	if (err || mask != IB_SRQ_LIMIT || attr->srq_limit > srq->rq.size)
		return err ?: -EINVAL;
	spin_lock_irq(&ibf_lock);
	srq->limit = attr->srq_limit;
	spin_unlock_irq(&ibf_lock);
	return 0;
}

int ibf_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr)
{
	struct ibf_srq *srq = to_srq(ibsrq);
	int err = ibf_verb_enter(srq->hca, IBF_QUERY_SRQ, srq->owner);

	if (err)
		return err;
	spin_lock_irq(&ibf_lock);
	*attr = (struct ib_srq_attr) { srq->rq.size, srq->rq.max_sge, srq->limit };
	spin_unlock_irq(&ibf_lock);
	return 0;
}

int ibf_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	struct ibf_srq *srq = to_srq(ibsrq);
	int err = ibf_verb_enter(srq->hca, IBF_DESTROY_SRQ, srq->owner);

	if (err)
		return err;
	spin_lock_irq(&ibf_lock);
	list_del(&srq->list);
	spin_unlock_irq(&ibf_lock);
	ibf_irq_sync(&srq->irq);
	ibf_rq_free(&srq->rq);
	ibf_object_destroyed(srq->owner, IBF_OBJ_SRQ);
	return 0;
}
