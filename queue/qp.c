// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/delay.h>
#include <linux/sched/mm.h>

#include "queue/qp.h"

/**
 * ipoib_qp_create() - create a QP with as many send SGEs as the HCA accepts
 * @hca: the HCA
 * @attr: the attributes; cap.max_send_sge is lowered to the number that was accepted
 *
 * The advertised maximum may not fit in a WQE beside the segments that a QP type needs.
 *
 * Context: May sleep.
 * Return: the QP or an error pointer.
 */
struct ib_qp *ipoib_qp_create(const struct ipoib_hca *hca, struct ib_qp_init_attr *attr)
{
	u32 sges = min_t(u32, attr->cap.max_send_sge, hca->device->attrs.max_send_sge);
	struct ib_qp_init_attr attempt;
	struct ib_qp *qp;

	attr->sq_sig_type = IB_SIGNAL_REQ_WR;
	do {
		attr->cap.max_send_sge = sges;
		attempt = *attr;
		qp = ib_create_qp(hca->pd, &attempt);
	} while (PTR_ERR_OR_ZERO(qp) == -EINVAL && sges-- > 1);
	return qp;
}

/**
 * ipoib_qp_destroy() - reset and destroy a QP
 * @qp: the QP, or NULL
 * @timeout: how long to keep retrying, in jiffies
 *
 * Context: May sleep.
 * Return: 0, or a negative errno, after which the HCA may still use the QP's buffers.
 */
int ipoib_qp_destroy(struct ib_qp *qp, unsigned long timeout)
{
	unsigned long deadline = jiffies + timeout;
	int err;

	if (!qp)
		return 0;
	/* mthca unlists a QP before it stops it, and a poll then fails on its completions. */
	ipoib_qp_move(qp, IB_QPS_RESET);
	while ((err = ib_destroy_qp(qp)) && time_before(jiffies, deadline))
		msleep(50);
	return err;
}

struct ipoib_reset {
	struct work_struct work;
	struct ib_qp *qp;
};

/* Tasks flush this workqueue, and reclaim may be waiting for a task, so it needs a rescuer. */
static struct workqueue_struct *ipoib_reset_wq;

int ipoib_resets_register(void)
{
	ipoib_reset_wq = alloc_workqueue("ipoib_reset", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	return ipoib_reset_wq ? 0 : -ENOMEM;
}

void ipoib_resets_unregister(void)
{
	destroy_workqueue(ipoib_reset_wq);
}

static void ipoib_reset_work(struct work_struct *work)
{
	struct ipoib_reset *reset = container_of(work, struct ipoib_reset, work);
	unsigned int noio = memalloc_noio_save();

	ipoib_qp_move(reset->qp, IB_QPS_RESET);
	memalloc_noio_restore(noio);
	kfree(reset);
}

/**
 * ipoib_qp_begin_reset() - start resetting a QP in the background
 * @qp: the QP, which must not be destroyed before ipoib_qp_await_resets()
 *
 * Where a reset waits for an RCU grace period, parallel resets share one, and destroying the
 * QPs then needs none. If memory is short, the reset is left to ipoib_qp_destroy().
 *
 * Context: May sleep.
 */
void ipoib_qp_begin_reset(struct ib_qp *qp)
{
	struct ipoib_reset *reset = kmalloc(sizeof(*reset), GFP_KERNEL | __GFP_NOWARN);

	if (!reset)
		return;
	reset->qp = qp;
	INIT_WORK(&reset->work, ipoib_reset_work);
	queue_work(ipoib_reset_wq, &reset->work);
}

void ipoib_qp_await_resets(void)
{
	flush_workqueue(ipoib_reset_wq);
}

/* Makes a state transition that needs no other attribute. May sleep. */
int ipoib_qp_move(struct ib_qp *qp, enum ib_qp_state state)
{
	struct ib_qp_attr attr = { .qp_state = state };

	return ib_modify_qp(qp, &attr, IB_QP_STATE);
}

/*
 * Queries the state, and returns IB_QPS_ERR if that fails. Providers check a transition
 * against the state that they last saw, so call this first if the QP may have failed.
 */
enum ib_qp_state ipoib_qp_state(struct ib_qp *qp)
{
	struct ib_qp_init_attr init_attr;
	struct ib_qp_attr attr;

	return ib_query_qp(qp, &attr, IB_QP_STATE, &init_attr) ? IB_QPS_ERR : attr.qp_state;
}

const char *ipoib_qp_state_name(enum ib_qp_state state)
{
	static const char * const names[] = {
		[IB_QPS_RESET] = "reset",
		[IB_QPS_INIT] = "initialized",
		[IB_QPS_RTR] = "ready to receive",
		[IB_QPS_RTS] = "ready to send",
		[IB_QPS_SQD] = "send queue drained",
		[IB_QPS_SQE] = "send queue error",
	};

	return (unsigned int)state < ARRAY_SIZE(names) ? names[state] : "error";
}

/* Whether @event means that the QP has entered the error state */
bool ipoib_qp_event_is_fatal(enum ib_event_type event)
{
	return event == IB_EVENT_QP_FATAL || event == IB_EVENT_QP_REQ_ERR ||
	       event == IB_EVENT_QP_ACCESS_ERR;
}
