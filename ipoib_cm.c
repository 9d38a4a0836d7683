// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Connected mode: setup, teardown, and the send CQ that outgoing connections share. */
#include "cm/cm.h"
#include "lib/policy.h"
#include "queue/qp.h"

unsigned int ipoib_cm_max_mtu(const struct ipoib_cm *cm)
{
	return ipoib_slot_mtu(cm->limits.slot_buffers, PAGE_SIZE, IPOIB_MAX_MTU);
}

/* Warns that the HCA refused a queue size; only once, since every connection may hit it. */
void ipoib_cm_report_size(struct ipoib_cm *cm, const char *what, unsigned int asked,
			  unsigned int got)
{
	if (got < asked)
		ipoib_warn_fault(cm->ctx, &cm->size_fault,
				 "the HCA does not take %u entries for %s; using %u",
				 asked, what, got);
}

static void ipoib_cm_cq_release(struct ipoib_cm *cm)
{
	ipoib_cq_destroy(&cm->channel->conn_cq, cm->channel->conn_cq.cq);
}

static void ipoib_cm_cq_watch(struct ipoib_cm *cm)
{
	struct ipoib_cq *cq = &cm->channel->conn_cq;
	struct ipoib_rc_tx *tx;

	/* A CQ whose interrupt was lost stays disarmed until it is polled. */
	ipoib_cq_poll_now(cq);
	ipoib_cq_poll_soon(cq);
	if (!ipoib_cq_failed(cq))
		return;
	/* Each connection closes on seeing the failure, and the next one creates a new CQ. */
	list_for_each_entry(tx, &cm->txs, node)
		ipoib_task_kick(tx->sendq.owner);
}

static void ipoib_cm_cq_run(struct ipoib_task *task)
{
	struct ipoib_cm *cm = container_of(task, struct ipoib_cm, cq_task);

	if (cm->senders) {
		ipoib_cm_cq_watch(cm);
		ipoib_task_after(task, HZ);
	} else if (ipoib_is_due(cm->cq_kept_until)) {
		ipoib_cm_cq_release(cm);
	} else {
		ipoib_task_at(task, cm->cq_kept_until);
	}
}

static int ipoib_cm_cq_create(struct ipoib_cm *cm)
{
	struct ib_cq *made;
	int err;

	cm->credits = cm->limits.max_credits;
	do {
		err = ipoib_cq_create(&cm->channel->conn_cq, cm->credits, &made);
	} while (ipoib_try_smaller(err, &cm->credits, IPOIB_MIN_CREDITS));
	if (err)
		return err;
	ipoib_cq_install(&cm->channel->conn_cq, made);
	ipoib_cm_report_size(cm, "the connections' completion queue", cm->limits.max_credits,
			     cm->credits);
	return 0;
}

/* Takes a reference on the shared send CQ. A failed CQ is replaced once it has no users. */
int ipoib_cm_cq_get(struct ipoib_cm *cm)
{
	struct ipoib_cq *cq = &cm->channel->conn_cq;
	int err;

	ipoib_assert_locked(cm->ctx);
	if (ipoib_cq_failed(cq)) {
		if (cm->senders)
			return -EIO;
		ipoib_cm_cq_release(cm);
	}
	err = cq->cq ? 0 : ipoib_cm_cq_create(cm);
	if (err)
		return err;
	if (!cm->senders++)
		ipoib_cq_poll_soon(cq);
	ipoib_task_after(&cm->cq_task, HZ);
	return 0;
}

void ipoib_cm_cq_put(struct ipoib_cm *cm)
{
	if (--cm->senders)
		return;
	cm->cq_kept_until = get_jiffies_64() + IPOIB_RC_LINGER;
	/* An abandoned QP that could not be reset has not returned its credits. */
	spin_lock_bh(&cm->channel->conn_cq.lock);
	WRITE_ONCE(cm->retired, READ_ONCE(cm->staged));
	spin_unlock_bh(&cm->channel->conn_cq.lock);
}

/**
 * ipoib_cm_reset_senders() - reset the QPs of all outgoing connections in parallel
 * @cm: connected mode, all of whose outgoing connections the caller is about to close
 *
 * This is only an optimisation, for HCAs on which each reset waits for an RCU grace period.
 *
 * Context: the mutex. May sleep.
 */
void ipoib_cm_reset_senders(struct ipoib_cm *cm)
{
	struct ipoib_rc_tx *tx;

	ipoib_assert_locked(cm->ctx);
	if (!cm->ctx->hca.slow_resets || cm->senders < IPOIB_RC_PARALLEL_RESETS)
		return;
	list_for_each_entry(tx, &cm->txs, node) {
		ipoib_channel_lock(cm->channel);
		WRITE_ONCE(tx->sendq.post_error, -ENETDOWN);
		ipoib_channel_unlock(cm->channel);
		ipoib_qp_begin_reset(tx->sendq.qp);
	}
	ipoib_qp_await_resets();
}

/**
 * ipoib_cm_stop() - end the accepted connections, and refuse new ones
 * @cm: connected mode, whose outgoing connections have been closed by their owners
 *
 * Context: the mutex. May sleep.
 */
void ipoib_cm_stop(struct ipoib_cm *cm)
{
	ipoib_assert_locked(cm->ctx);
	ipoib_listener_close(cm);
	ipoib_cm_cq_release(cm);
	ipoib_task_cancel(&cm->cq_task);
}

/* Creates no HCA resources; those come with ipoib_listener_open() or the first connection. */
void ipoib_cm_init(struct ipoib_cm *cm, struct ipoib_channel *channel, struct ipoib_ud *ud,
		   struct ipoib_paths *paths, struct ipoib_pmtu *pmtu)
{
	cm->ctx = channel->ctx;
	cm->channel = channel;
	cm->ud = ud;
	cm->paths = paths;
	cm->pmtu = pmtu;
	cm->limits = ipoib_conn_limits(&cm->ctx->hca, ud->sizes.send, ud->sizes.recv);
	INIT_LIST_HEAD(&cm->txs);
	ipoib_task_init(&cm->cq_task, &cm->ctx->scheduler, ipoib_cm_cq_run);
	channel->conn_cq.owner = &cm->cq_task;
	ipoib_listener_init(cm);
}
