// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "hca/cq.h"
#include "hca/device.h"
#include "hca/qp.h"

/* An interrupt cause that is no ib_event_type. */
#define CAUSE_COMPLETION	31

/* Each makes IB_WC_RECV in the opcode say the opposite of the truth. */
#define SEND_POISON		0xa5
#define RECV_POISON		0x5a
#define VENDOR_ERROR_BASE	0x60

/* Sets the fields that every completion has, and poisons the rest. */
void ibf_cqe_init(struct ibf_cqe *cqe, struct ibf_qp *qp, bool is_send, u64 wr_id,
		  enum ib_wc_status status)
{
	memset(&cqe->wc, is_send ? SEND_POISON : RECV_POISON, sizeof(cqe->wc));
	cqe->wc.wr_id = wr_id;
	cqe->wc.status = status;
	cqe->wc.qp = &qp->ibqp;
	cqe->wc.vendor_err = status ? VENDOR_ERROR_BASE + status : 0;
	cqe->is_send = is_send;
	cqe->stale = false;
	cqe->solicited = status != IB_WC_SUCCESS;
}

static void handle_irq(struct ibf_irq *irq, unsigned int cause)
{
	struct ib_cq *ibcq = &container_of(irq, struct ibf_cq, irq)->ibcq;
	struct ib_event event = { .device = ibcq->device, .element.cq = ibcq, .event = cause };

	if (cause == CAUSE_COMPLETION && ibcq->comp_handler)
		ibcq->comp_handler(ibcq, ibcq->cq_context);
	else if (cause != CAUSE_COMPLETION && ibcq->event_handler)
		ibcq->event_handler(&event, ibcq->cq_context);
}

static void disarm(struct ibf_cq *cq)
{
	cq->armed = 0;
	cq->unannounced = 0;
	ibf_timer_stop(&cq->moderation_timer);
}

static void interrupt(struct ibf_cq *cq)
{
	struct ibf_hca *hca = cq->hca;

	if (ibf_hca_is_frozen(hca))
		return;
	disarm(cq);
	if ((!cq->owner->is_core || hca->faults.interrupt.detail) &&
	    ibf_fault_strikes_at(&hca->faults.interrupt, cq->number)) {
		hca->count.lost_interrupts++;
		return;
	}
	if (cq->nic)
		cq->nic->counters[IBF_INTERRUPTS]++;
	ibf_hca_raise(hca, &cq->irq, CAUSE_COMPLETION);
}

static void moderation_expired(struct ibf_timer *timer)
{
	interrupt(container_of(timer, struct ibf_cq, moderation_timer));
}

static void announce(struct ibf_cq *cq, bool solicited)
{
	if (!cq->armed || (cq->armed == IB_CQ_SOLICITED && !solicited))
		return;
	if (!cq->moderation_us || ++cq->unannounced >= cq->moderation_count)
		interrupt(cq);
	else if (!ibf_timer_running(&cq->moderation_timer))
		ibf_timer_start(&cq->moderation_timer, cq->moderation_us * NSEC_PER_USEC);
}

static void count_completion(struct ibf_cq *cq, const struct ibf_cqe *cqe)
{
	struct ibf_qp *qp = to_qp(cqe->wc.qp);

	if (ibf_qp_is_mad(qp))
		return;
	cq->nic = qp->nic;
	cq->nic->counters[cqe->is_send ? IBF_SEND_COMPLETIONS : IBF_RECV_COMPLETIONS]++;
	if (cqe->wc.status && cqe->wc.status != IB_WC_WR_FLUSH_ERR)
		cq->nic->counters[cqe->is_send ? IBF_SEND_ERRORS : IBF_RECV_ERRORS]++;
}

/* A receive keeps its slot until its completion has left the CQ, one way or another. */
static void discard(const struct ibf_cqe *cqe)
{
	if (!cqe->is_send && !cqe->stale)
		ibf_rq_release(to_qp(cqe->wc.qp)->rq);
}

u32 ibf_cq_used(struct ibf_cq *cq)
{
	if (cq->hca->bus)
		cq->hca->bus->look_at_cq(cq);
	return cq->head - cq->tail;
}

static void store(struct ibf_cq *cq, const struct ibf_cqe *cqe)
{
	if (cq->hca->bus) {
		cq->head += cq->hca->bus->complete(cq, cqe);
		discard(cqe);
	} else {
		cq->ring[cq->head++ & cq->mask] = *cqe;
	}
}

void ibf_cq_push(struct ibf_cq *cq, const struct ibf_cqe *cqe)
{
	if (!cq->dead && cq->head - cq->tail == cq->ibcq.cqe && ibf_cq_used(cq) == cq->ibcq.cqe) {
		ibf_violation(cq->ibcq.device, IBF_RULE_CQ_OVERRUN, "CQ %u of %s has %d entries",
			      cq->number, cq->owner->name, cq->ibcq.cqe);
		ibf_cq_kill(cq);
	}
	if (cq->dead) {
		discard(cqe);
		return;
	}
	store(cq, cqe);
	count_completion(cq, cqe);
	announce(cq, cqe->solicited);
}

/* Removes a QP's completions without a trace. rdmavt leaves them, dangling pointer and all. */
void ibf_cq_purge(struct ibf_cq *cq, struct ibf_qp *qp)
{
	u32 kept = cq->tail;

	/* A card's provider does this itself. */
	if (cq->hca->bus)
		return;
	for (u32 i = cq->tail; i != cq->head; i++) {
		struct ibf_cqe *cqe = &cq->ring[i & cq->mask];

		if (cqe->wc.qp == &qp->ibqp) {
			discard(cqe);
			cqe->stale = true;
		}
		if (!cqe->stale || cq->hca->profile.software_queues)
			cq->ring[kept++ & cq->mask] = *cqe;
	}
	cq->head = kept;
}

void ibf_cq_stop(struct ibf_cq *cq)
{
	cq->dead = true;
	disarm(cq);
}

/* The CQ yields nothing from now on, and takes the QPs that use it along. */
void ibf_cq_kill(struct ibf_cq *cq)
{
	struct ibf_qp *qp;

	if (cq->dead)
		return;
	ibf_cq_stop(cq);
	ibf_hca_raise(cq->hca, &cq->irq, IB_EVENT_CQ_ERR);
	list_for_each_entry(qp, &cq->hca->qps, list)
		if ((qp->ibqp.send_cq == &cq->ibcq || qp->ibqp.recv_cq == &cq->ibcq) &&
		    ibf_qp_can_fail(qp))
			ibf_qp_event(qp, IB_EVENT_QP_FATAL);
}

struct ibf_cq *ibf_cq_find(struct ibf_hca *hca, u32 number)
{
	struct ibf_cq *cq;

	list_for_each_entry(cq, &hca->cqs, list)
		if (cq->number == number)
			return cq;
	return NULL;
}

/* As in mthca, the completions that this poll has taken already are lost with the error. */
static bool poll_fails(struct ibf_cq *cq, const struct ibf_cqe *cqe)
{
	if ((cqe->stale || !to_qp(cqe->wc.qp)->forgotten) &&
	    !ibf_fault_strikes_at(&cq->hca->faults.poll, cq->number))
		return false;
	cq->hca->count.failed_polls++;
	return true;
}

int ibf_poll_cq(struct ib_cq *ibcq, int max, struct ib_wc *wc)
{
	struct ibf_cq *cq = to_cq(ibcq);
	unsigned long flags;
	int polled = 0;

	spin_lock_irqsave(&ibf_lock, flags);
	while (polled < max && cq->tail != cq->head && !cq->dead) {
		const struct ibf_cqe *cqe = &cq->ring[cq->tail++ & cq->mask];

		wc[polled++] = cqe->wc;
		if (cqe->is_send && !cqe->stale)
			to_qp(cqe->wc.qp)->sq.tail = cqe->sq_tail;
		discard(cqe);
		if (poll_fails(cq, cqe)) {
			polled = -EINVAL;
			break;
		}
	}
	spin_unlock_irqrestore(&ibf_lock, flags);
	return polled;
}

/* polled is how far the consumer has come. Returns whether it must poll again. */
bool ibf_cq_arm(struct ibf_cq *cq, enum ib_cq_notify_flags notify, u32 polled)
{
	if (cq->dead)
		return false;
	if (cq->armed != IB_CQ_NEXT_COMP)
		cq->armed = notify & IB_CQ_NEXT_COMP ? IB_CQ_NEXT_COMP : IB_CQ_SOLICITED;
	if (cq->hca->profile.reports_missed_events)
		return (notify & IB_CQ_REPORT_MISSED_EVENTS) && polled != cq->head;

	/* The others treat what is still in the queue as though it had just arrived. */
	cq->unannounced = 0;
	for (u32 i = polled; i != cq->head && cq->armed; i++)
		announce(cq, cq->ring && cq->ring[i & cq->mask].solicited);
	return false;
}

int ibf_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags notify)
{
	struct ibf_cq *cq = to_cq(ibcq);
	unsigned long flags;
	int missed;

	spin_lock_irqsave(&ibf_lock, flags);
	missed = ibf_cq_arm(cq, notify, cq->tail);
	spin_unlock_irqrestore(&ibf_lock, flags);
	return missed;
}

int ibf_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
		  struct ibf_cq_udata *udata)
{
	struct ibf_hca *hca = to_hca(ibcq->device);
	struct ibf_cq *cq = to_cq(ibcq);
	int err;

	cq->owner = ibf_owner_get(ibcq->res.kern_name);
	if (!cq->owner)
		return -ENOMEM;
	err = ibf_verb_enter(hca, IBF_CREATE_CQ, cq->owner);
	if (err || attr->flags)
		return err ?: -EOPNOTSUPP;
	if (!attr->cqe || attr->cqe > IBF_MAX_CQE || attr->comp_vector >= hca->profile.comp_vectors)
		return -EINVAL;
	if (!ibf_hca_grants(hca, cq->owner, attr->cqe))
		return -ENOMEM;

	cq->mask = roundup_pow_of_two(attr->cqe + 1) - 1;
	if (!hca->bus) {
		cq->ring = kvmalloc_array(cq->mask + 1, sizeof(*cq->ring), GFP_KERNEL);
		if (!cq->ring)
			return -ENOMEM;
	}
	ibcq->cqe = hca->profile.software_queues ? attr->cqe : cq->mask;
	cq->vector = attr->comp_vector;
	cq->hca = hca;
	ibf_timer_init(&cq->moderation_timer, moderation_expired);
	ibf_irq_init(&cq->irq, handle_irq);

	spin_lock_irq(&ibf_lock);
	cq->number = cq->number ?: ++hca->last_cqn;
	list_add_tail(&cq->list, &hca->cqs);
	spin_unlock_irq(&ibf_lock);
	ibf_object_created(cq->owner, IBF_OBJ_CQ);
	return 0;
}

int ibf_modify_cq(struct ib_cq *ibcq, u16 count, u16 period)
{
	struct ibf_cq *cq = to_cq(ibcq);
	int err = ibf_verb_enter(cq->hca, IBF_MODIFY_CQ, cq->owner);

	if (err)
		return err;
	spin_lock_irq(&ibf_lock);
	cq->moderation_count = count;
	cq->moderation_us = period;
	spin_unlock_irq(&ibf_lock);
	return 0;
}

int ibf_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	struct ibf_cq *cq = to_cq(ibcq);
	int err = ibf_verb_enter(cq->hca, IBF_DESTROY_CQ, cq->owner);

	if (err)
		return err;
	spin_lock_irq(&ibf_lock);
	ibf_cq_stop(cq);
	list_del(&cq->list);
	spin_unlock_irq(&ibf_lock);
	ibf_irq_sync(&cq->irq);
	kvfree(cq->ring);
	ibf_object_destroyed(cq->owner, IBF_OBJ_CQ);
	return 0;
}
