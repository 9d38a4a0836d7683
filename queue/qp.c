// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/delay.h>
#include <linux/sched/mm.h>

#include "queue/qp.h"

/*
 * Makes a QP with as many send SGEs as a packet can use, and leaves the number
 * in @attr. The advertised maximum may not fit beside a QP type's own segments.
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

/* Takes NULL too. If it fails for @patience jiffies, the HCA may still use the rings. */
int ipoib_qp_destroy(struct ib_qp *qp, unsigned long timeout)
{
	unsigned long give_up = jiffies + timeout;
	int err;

	if (!qp)
		return 0;
	/* mthca forgets a QP before it stops it, and a poll that meets the QP then fails. */
	ipoib_qp_move(qp, IB_QPS_RESET);
	while ((err = ib_destroy_qp(qp)) && time_before(jiffies, give_up))
		msleep(50);
	return err;
}

struct ipoib_reset {
	struct work_struct work;
	struct ib_qp *qp;
};

/* The reconciler waits for these works, and reclaim may be waiting for the reconciler. */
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

/*
 * Slow resets that run together share their grace periods, and destroying then takes
 * none. Without the memory for that, the reset is left to ipoib_qp_destroy().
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

int ipoib_qp_move(struct ib_qp *qp, enum ib_qp_state state)
{
	struct ib_qp_attr attr = { .qp_state = state };

	return ib_modify_qp(qp, &attr, IB_QP_STATE);
}

/* Providers act on the state that they last saw, so ask before any change. */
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

/* These leave the QP in the error state. */
bool ipoib_qp_event_is_fatal(enum ib_event_type event)
{
	return event == IB_EVENT_QP_FATAL || event == IB_EVENT_QP_REQ_ERR ||
	       event == IB_EVENT_QP_ACCESS_ERR;
}
