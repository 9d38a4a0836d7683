// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/delay.h>

#include "hca/ah.h"
#include "hca/cq.h"
#include "hca/device.h"
#include "hca/mcast.h"
#include "hca/qp.h"
#include "hca/srq.h"
#include "hca/ud.h"

#define MAX_TIMER	31
#define MAX_RETRIES	7
#define GRACE_PERIOD_MS	15
#define FLUSH_PERIOD_NS	(50 * NSEC_PER_MSEC)

struct ibf_qp *ibf_qp_find(struct ibf_hca *hca, u32 qpn)
{
	struct ibf_qp *qp;

	hash_for_each_possible(hca->qps_by_number, qp, hash, qpn)
		if (qp->ibqp.qp_num == qpn)
			return qp;
	return NULL;
}

void ibf_qp_violation(struct ibf_qp *qp, enum ibf_rule rule, const char *what)
{
	ibf_violation(qp->ibqp.device, rule, "QP %#x of %s: %s", qp->ibqp.qp_num, qp->owner->name,
		      what);
}

void ibf_qp_receive(struct ibf_qp *qp, const struct ibf_packet *pkt)
{
	if (qp->state < IB_QPS_RTR || qp->state == IB_QPS_ERR)
		ibf_qp_drop(qp, IBF_DROP_QP_STATE);
	else if (ibf_packet_is_datagram(pkt) != (qp->transport == &ibf_ud_transport) ||
		 qp->role > IBF_UNDERLAY)
		ibf_qp_drop(qp, IBF_DROP_NO_QP);
	else
		qp->transport->receive(qp, pkt);
}

static void flush(struct ibf_qp *qp)
{
	if (qp->transport->flush)
		qp->transport->flush(qp);
	ibf_rq_flush(qp);
	if (qp->reached_rts || !qp->hca->profile.flushes_after_rts)
		ibf_sq_flush(qp);
	/* Most cards have no doorbell for receives, and must still flush those that come later. */
	if (qp->own_rq.host)
		ibf_timer_start(&qp->flush_timer, FLUSH_PERIOD_NS);
}

static void flush_again(struct ibf_timer *timer)
{
	ibf_job_kick(&container_of(timer, struct ibf_qp, flush_timer)->job);
}

static unsigned int run_qp(struct ibf_job *job)
{
	struct ibf_qp *qp = container_of(job, struct ibf_qp, job);

	if (ibf_hca_is_frozen(qp->hca) || qp->state < IB_QPS_RTS)
		return 0;
	if (qp->state == IB_QPS_SQE)
		ibf_sq_flush(qp);
	if (qp->state == IB_QPS_ERR)
		flush(qp);
	if (qp->state != IB_QPS_RTS || (qp->nic->faults.stalled && !ibf_qp_is_mad(qp)))
		return 0;
	ibf_sq_fetch(qp);
	return qp->state == IB_QPS_RTS ? qp->transport->send(qp) : 0;
}

static void handle_irq(struct ibf_irq *irq, unsigned int cause)
{
	struct ib_qp *ibqp = &container_of(irq, struct ibf_qp, irq)->ibqp;
	struct ib_event event = { .device = ibqp->device, .element.qp = ibqp, .event = cause };

	if (ibqp->event_handler)
		ibqp->event_handler(&event, ibqp->qp_context);
}

/* Moves to ERR. The flush follows later, as it does on hardware, but for rdmavt's receives. */
void ibf_qp_fail(struct ibf_qp *qp)
{
	if (!ibf_qp_can_fail(qp))
		return;
	qp->state = IB_QPS_ERR;
	if (qp->hca->profile.software_queues)
		ibf_rq_flush(qp);
	/* A flush needs no room on the link, so it does not stay parked. */
	ibf_job_cancel(&qp->job);
	ibf_job_kick(&qp->job);
}

void ibf_qp_event(struct ibf_qp *qp, enum ib_event_type event)
{
	if (event == IB_EVENT_QP_FATAL || event == IB_EVENT_QP_REQ_ERR ||
	    event == IB_EVENT_QP_ACCESS_ERR)
		ibf_qp_fail(qp);
	ibf_hca_raise(qp->hca, &qp->irq, event);
}

/* Forgets all work, finished or not. rdmavt keeps the receives, and fills them later. */
void ibf_qp_reset(struct ibf_qp *qp)
{
	if (qp->state != IB_QPS_RESET && qp->ibqp.qp_type == IB_QPT_UD)
		ibf_mcast_deafen(qp->hca, qp->ibqp.qp_num);
	qp->state = IB_QPS_RESET;
	qp->reached_rts = false;
	ibf_job_cancel(&qp->job);
	ibf_timer_stop(&qp->flush_timer);
	if (qp->transport->reset)
		qp->transport->reset(qp);
	ibf_cq_purge(to_cq(qp->ibqp.send_cq), qp);
	ibf_cq_purge(to_cq(qp->ibqp.recv_cq), qp);
	qp->sq.done = qp->sq.head;
	qp->sq.tail = qp->sq.head;
	if (!qp->hca->profile.software_queues)
		qp->own_rq.next = qp->own_rq.head;
	qp->own_rq.used = ibf_rq_ready(&qp->own_rq);
}

bool ibf_qp_values_are_valid(struct ibf_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	const struct {
		int bit;
		u32 value, min, max;
	} ranges[] = {
		{ IB_QP_PORT, attr->port_num, 1, qp->hca->node.num_ports },
		{ IB_QP_PKEY_INDEX, attr->pkey_index, 0, IBF_PKEYS - 1 },
		{ IB_QP_AV, rdma_ah_get_dlid(&attr->ah_attr), 1, IBF_MULTICAST_LID - 1 },
		{ IB_QP_PATH_MTU, attr->path_mtu, IB_MTU_256, qp->hca->node.mtu_cap },
		{ IB_QP_DEST_QPN, attr->dest_qp_num, 0, IBF_24_BITS },
		{ IB_QP_TIMEOUT, attr->timeout, 0, MAX_TIMER },
		{ IB_QP_MIN_RNR_TIMER, attr->min_rnr_timer, 0, MAX_TIMER },
		{ IB_QP_RETRY_CNT, attr->retry_cnt, 0, MAX_RETRIES },
		{ IB_QP_RNR_RETRY, attr->rnr_retry, 0, MAX_RETRIES },
		{ IB_QP_MAX_QP_RD_ATOMIC, attr->max_rd_atomic, 0, IBF_MAX_RD_ATOMIC },
		{ IB_QP_MAX_DEST_RD_ATOMIC, attr->max_dest_rd_atomic, 0, IBF_MAX_RD_ATOMIC },
	};

	for (int i = 0; i < ARRAY_SIZE(ranges); i++)
		if ((mask & ranges[i].bit) &&
		    (ranges[i].value < ranges[i].min || ranges[i].value > ranges[i].max))
			return false;
	return true;
}

static int check_transition(struct ibf_qp *qp, enum ib_qp_state from, enum ib_qp_state to,
			    const struct ib_qp_attr *attr, int mask)
{
	/* Harmless, and asked for by drivers that stop a QP which they never started. */
	if (from == IB_QPS_RESET && to == IB_QPS_ERR)
		return -EINVAL;
	if (from > IB_QPS_ERR || to > IB_QPS_ERR || !ibf_qp_values_are_valid(qp, attr, mask) ||
	    !ib_modify_qp_is_ok(from, to, qp->ibqp.qp_type, mask)) {
		ibf_violation(qp->ibqp.device, IBF_RULE_BAD_TRANSITION,
			      "QP %#x of %s: from state %d to %d with mask %#x", qp->ibqp.qp_num,
			      qp->owner->name, from, to, mask);
		return -EINVAL;
	}
	if (to == IB_QPS_RESET || to == IB_QPS_ERR)
		return 0;
	if (qp->hca->health == IBF_DEAD)
		return -EIO;
	if (from == qp->state)
		return 0;
	/* A QP can fail at any moment, so only that mismatch is not the consumer's fault. */
	if (qp->state != IB_QPS_ERR)
		ibf_qp_violation(qp, IBF_RULE_BAD_TRANSITION, "not in the state that was assumed");
	return -EINVAL;
}

static void store_attributes(struct ibf_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	if (mask & IB_QP_PORT)
		qp->nic = ibf_hca_nic(qp->hca, attr->port_num);
	if (mask & IB_QP_PKEY_INDEX)
		qp->attr.pkey_index = attr->pkey_index;
	if (mask & IB_QP_QKEY)
		qp->attr.qkey = attr->qkey;
	if (mask & IB_QP_SQ_PSN)
		qp->attr.sq_psn = attr->sq_psn;
	if (mask & IB_QP_RQ_PSN)
		qp->attr.rq_psn = attr->rq_psn;
	if (mask & IB_QP_ACCESS_FLAGS)
		qp->attr.qp_access_flags = attr->qp_access_flags;
	if (mask & IB_QP_PATH_MTU)
		qp->attr.path_mtu = attr->path_mtu;
	if (mask & IB_QP_DEST_QPN)
		qp->attr.dest_qp_num = attr->dest_qp_num;
	if (mask & IB_QP_TIMEOUT)
		qp->attr.timeout = attr->timeout;
	if (mask & IB_QP_RETRY_CNT)
		qp->attr.retry_cnt = attr->retry_cnt;
	if (mask & IB_QP_RNR_RETRY)
		qp->attr.rnr_retry = attr->rnr_retry;
	if (mask & IB_QP_MIN_RNR_TIMER)
		qp->attr.min_rnr_timer = attr->min_rnr_timer;
	if (mask & IB_QP_MAX_QP_RD_ATOMIC)
		qp->attr.max_rd_atomic = attr->max_rd_atomic;
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC)
		qp->attr.max_dest_rd_atomic = attr->max_dest_rd_atomic;
	if (mask & IB_QP_AV)
		ibf_address_copy(&qp->attr.ah_attr, &attr->ah_attr);
}

/* Makes a transition that has been checked. */
void ibf_qp_move(struct ibf_qp *qp, enum ib_qp_state to, const struct ib_qp_attr *attr, int mask)
{
	store_attributes(qp, attr, mask);
	qp->cached_state = to;
	if (to == IB_QPS_RESET) {
		ibf_qp_reset(qp);
	} else if (to == IB_QPS_ERR) {
		ibf_qp_fail(qp);
	} else {
		if (qp->state == IB_QPS_RTR && qp->transport->start)
			qp->transport->start(qp);
		qp->reached_rts |= to == IB_QPS_RTS;
		qp->state = to;
		ibf_job_kick(&qp->job);
	}
}

static int modify(struct ibf_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	enum ib_qp_state from = mask & IB_QP_CUR_STATE ? attr->cur_qp_state : qp->cached_state;
	enum ib_qp_state to = mask & IB_QP_STATE ? attr->qp_state : from;
	int err = check_transition(qp, from, to, attr, mask);

	if (!err)
		ibf_qp_move(qp, to, attr, mask);
	return err;
}

/* rdmavt takes a QP out of its table on the way to RESET, and waits for those who found it. */
static void await_readers(struct ibf_qp *qp)
{
	if (qp->hca->profile.software_queues && qp->ibqp.qp_type == IB_QPT_RC &&
	    READ_ONCE(qp->state) != IB_QPS_RESET)
		msleep(GRACE_PERIOD_MS);
}

int ibf_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	struct ibf_qp *qp = to_qp(ibqp);
	int err = ibf_verb_enter(qp->hca, IBF_MODIFY_QP, qp->owner);

	if (err)
		return err;
	if ((mask & (IB_QP_ALT_PATH | ~IB_QP_ATTR_STANDARD_BITS)) ||
	    ((mask & IB_QP_STATE) && attr->qp_state == IB_QPS_SQD))
		return -EOPNOTSUPP;
	if ((mask & IB_QP_STATE) && attr->qp_state == IB_QPS_RESET)
		await_readers(qp);
	spin_lock_irq(&ibf_lock);
	err = modify(qp, attr, mask);
	spin_unlock_irq(&ibf_lock);
	return err;
}

static struct ib_qp_cap granted(const struct ibf_qp *qp)
{
	return (struct ib_qp_cap) {
		.max_send_wr = qp->sq.size,
		.max_send_sge = qp->sq.max_sge,
		.max_recv_wr = qp->own_rq.size,
		.max_recv_sge = qp->own_rq.max_sge,
	};
}

int ibf_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		 struct ib_qp_init_attr *init)
{
	struct ibf_qp *qp = to_qp(ibqp);
	int err = ibf_verb_enter(qp->hca, IBF_QUERY_QP, qp->owner);

	if (err)
		return err;
	spin_lock_irq(&ibf_lock);
	qp->cached_state = qp->state;
	*attr = qp->attr;
	attr->qp_state = qp->state;
	attr->cur_qp_state = qp->state;
	attr->port_num = qp->nic ? qp->nic->port->number : 0;
	spin_unlock_irq(&ibf_lock);
	attr->sq_psn &= IBF_24_BITS;
	attr->rq_psn &= IBF_24_BITS;
	attr->cap = granted(qp);
	*init = (struct ib_qp_init_attr) {
		.cap = attr->cap,
		.qp_type = ibqp->qp_type,
		.create_flags = qp->create_flags,
		.sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
	};
	return 0;
}

static u32 max_send_sge(const struct ibf_profile *profile, const struct ib_qp_init_attr *init)
{
	if (init->qp_type == IB_QPT_RC)
		return profile->max_sge;
	if (init->qp_type != IB_QPT_UD)
		return IBF_MAD_SGES;
	if (init->create_flags & IB_QP_CREATE_IPOIB_UD_LSO)
		return min(profile->max_sge, profile->max_lso_sge);
	return min(profile->max_sge, profile->max_ud_sge);
}

/* As mlx5 lays a request out: its own segments, then 16 bytes for each SGE */
static u32 send_blocks(const struct ib_qp_init_attr *init)
{
	u32 own = init->qp_type == IB_QPT_RC ? 192 :
		  init->create_flags & IB_QP_CREATE_IPOIB_UD_LSO ? 96 : 64;

	return init->cap.max_send_wr * DIV_ROUND_UP(own + 16 * init->cap.max_send_sge, 64);
}

static int check_request(struct ibf_qp *qp, const struct ib_qp_init_attr *init)
{
	const struct ibf_profile *profile = &qp->hca->profile;
	const struct ib_qp_cap *cap = &init->cap;

	if (init->qp_type != IB_QPT_UD && init->qp_type != IB_QPT_RC && !ibf_qp_is_mad(qp))
		return -EOPNOTSUPP;
	if (init->create_flags & ~(init->qp_type == IB_QPT_UD ? profile->create_flags : 0))
		return -EOPNOTSUPP;
	if (init->srq && init->qp_type != IB_QPT_RC)
		return -EOPNOTSUPP;
	if (!init->send_cq || !init->recv_cq || cap->max_inline_data ||
	    cap->max_send_wr > profile->max_wr || cap->max_recv_wr > profile->max_wr ||
	    cap->max_send_sge > max_send_sge(profile, init) || cap->max_recv_sge > profile->max_sge)
		return -EINVAL;
	if (ibf_qp_is_mad(qp) && !rdma_is_port_valid(qp->ibqp.device, init->port_num))
		return -EINVAL;
	if ((profile->counts_blocks && send_blocks(init) > profile->max_wr) ||
	    !ibf_hca_grants(qp->hca, qp->owner, max(cap->max_send_wr, cap->max_recv_wr)))
		return -ENOMEM;
	return 0;
}

/* Numbers come round again only after all have been used, so a stale one finds nobody. */
static u32 unused_qpn(struct ibf_hca *hca)
{
	u32 qpn;

	do {
		qpn = hca->next_qpn++ & IBF_24_BITS;
	} while (qpn <= IBF_QPN_GSI || qpn == IB_MULTICAST_QPN || ibf_qp_find(hca, qpn));
	return qpn;
}

static int publish(struct ibf_qp *qp, u32 port)
{
	struct ibf_hca *hca = qp->hca;

	if (ibf_qp_is_mad(qp)) {
		qp->ibqp.qp_num = qp->ibqp.qp_type == IB_QPT_SMI ? IBF_QPN_SMI : IBF_QPN_GSI;
		qp->nic = ibf_hca_nic(hca, port);
		if (qp->nic->mad_qps[qp->ibqp.qp_num])
			return -EBUSY;
		qp->nic->mad_qps[qp->ibqp.qp_num] = qp;
	} else {
		qp->ibqp.qp_num = qp->ibqp.qp_num ?: unused_qpn(hca);
		hash_add(hca->qps_by_number, &qp->hash, qp->ibqp.qp_num);
	}
	list_add_tail(&qp->list, &hca->qps);
	return 0;
}

static void free_queues(struct ibf_qp *qp)
{
	if (qp->transport->free)
		qp->transport->free(qp);
	ibf_sq_free(&qp->sq);
	ibf_rq_free(&qp->own_rq);
}

static int init_qp(struct ibf_qp *qp, const struct ib_qp_init_attr *init)
{
	const struct ib_qp_cap *cap = &init->cap;
	int err;

	qp->transport = init->qp_type == IB_QPT_RC ? &ibf_rc_transport : &ibf_ud_transport;
	qp->create_flags = init->create_flags;
	qp->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	qp->rq = init->srq ? &to_srq(init->srq)->rq : &qp->own_rq;
	ibf_job_init(&qp->job, run_qp);
	ibf_timer_init(&qp->flush_timer, flush_again);
	ibf_irq_init(&qp->irq, handle_irq);
	err = ibf_sq_init(&qp->sq, cap->max_send_wr, cap->max_send_sge) ?:
	      ibf_rq_init(&qp->own_rq, qp->ibqp.pd, init->srq ? 0 : cap->max_recv_wr,
			  init->srq ? 0 : cap->max_recv_sge);
	return err || !qp->transport->init ? err : qp->transport->init(qp);
}

int ibf_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct ibf_qp *qp = to_qp(ibqp);
	int err;

	qp->hca = to_hca(ibqp->device);
	qp->owner = to_pd(ibqp->pd)->owner;
	err = ibf_verb_enter(qp->hca, IBF_CREATE_QP, qp->owner) ?: check_request(qp, init);
	if (err)
		return err;
	err = init_qp(qp, init);
	if (!err) {
		spin_lock_irq(&ibf_lock);
		err = publish(qp, init->port_num);
		spin_unlock_irq(&ibf_lock);
	}
	if (err) {
		free_queues(qp);
		return err;
	}
	init->cap = granted(qp);
	ibf_object_created(qp->owner, IBF_OBJ_QP);
	return 0;
}

static void forget(struct ibf_qp *qp, bool forgotten)
{
	spin_lock_irq(&ibf_lock);
	qp->forgotten = forgotten && qp->hca->profile.forgets_qp_first && !ibf_qp_is_mad(qp);
	spin_unlock_irq(&ibf_lock);
}

/*
 * ib_core frees a port's MAD QPs before it cancels their CQ's work, although a handler that is
 * running still posts to them. Nor may an interrupt start the work again after that.
 */
static void await_mad_handlers(struct ib_cq *cq)
{
	ibf_irq_sync(&to_cq(cq)->irq);
	/* A card's CQs belong to its firmware, and have no work. */
	if (cq->poll_ctx == IB_POLL_UNBOUND_WORKQUEUE)
		flush_work(&cq->work);
}

int ibf_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct ibf_qp *qp = to_qp(ibqp);
	int err;

	/* The QP works on for as long as the verb takes, which a fault can draw out. */
	forget(qp, true);
	err = ibf_verb_enter(qp->hca, IBF_DESTROY_QP, qp->owner);
	if (err) {
		forget(qp, false);
		return err;
	}
	await_readers(qp);
	spin_lock_irq(&ibf_lock);
	ibf_qp_reset(qp);
	list_del(&qp->list);
	if (ibf_qp_is_mad(qp))
		qp->nic->mad_qps[ibqp->qp_num] = NULL;
	else
		hash_del(&qp->hash);
	spin_unlock_irq(&ibf_lock);

	ibf_irq_sync(&qp->irq);
	if (ibf_qp_is_mad(qp))
		await_mad_handlers(ibqp->recv_cq);
	free_queues(qp);
	ibf_object_destroyed(qp->owner, IBF_OBJ_QP);
	return 0;
}
