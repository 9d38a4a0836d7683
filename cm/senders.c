// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The send CQ that a channel's outgoing connections share. */
#include "cm/cm.h"
#include "lib/policy.h"
#include "queue/qp.h"

static void ipoib_senders_release_cq(struct ipoib_conn_channel *channel)
{
	ipoib_cq_destroy(&channel->base.send_cq, channel->base.send_cq.cq);
}

static void ipoib_senders_watch(struct ipoib_conn_channel *channel)
{
	struct ipoib_cq *cq = &channel->base.send_cq;
	struct ipoib_rc_tx *tx;

	/* A CQ whose interrupt was lost stays disarmed until it is polled. */
	ipoib_cq_poll_now(cq);
	ipoib_cq_poll_soon(cq);
	if (!ipoib_cq_failed(cq))
		return;
	/* Each connection closes on seeing the failure, and the next one creates a new CQ. */
	list_for_each_entry(tx, &channel->senders.txs, node)
		ipoib_task_kick(tx->sendq.owner);
}

static void ipoib_senders_run(struct ipoib_task *task)
{
	struct ipoib_conn_channel *channel = container_of(task, typeof(*channel), senders.task);

	if (channel->senders.count) {
		ipoib_senders_watch(channel);
		ipoib_task_after(task, HZ);
	} else if (ipoib_is_due(channel->senders.kept_until)) {
		ipoib_senders_release_cq(channel);
	} else {
		ipoib_task_at(task, channel->senders.kept_until);
	}
}

static int ipoib_senders_create_cq(struct ipoib_conn_channel *channel)
{
	unsigned int *credits = &channel->senders.credits;
	struct ipoib_cm *cm = channel->cm;
	struct ib_cq *made;
	int err;

	*credits = cm->limits.max_credits;
	do {
		err = ipoib_cq_create(&channel->base.send_cq, *credits, &made);
	} while (ipoib_try_smaller(err, credits, IPOIB_MIN_CREDITS));
	if (err)
		return err;
	ipoib_cq_install(&channel->base.send_cq, made);
	ipoib_cm_report_size(cm, "the connections' completion queue", cm->limits.max_credits,
			     *credits);
	return 0;
}

/* Takes a reference on the send CQ. A failed CQ is replaced once it has no users. */
int ipoib_senders_get(struct ipoib_conn_channel *channel)
{
	struct ipoib_senders *senders = &channel->senders;
	struct ipoib_cq *cq = &channel->base.send_cq;
	int err;

	ipoib_assert_locked(channel->cm->ctx);
	if (ipoib_cq_failed(cq)) {
		if (senders->count)
			return -EIO;
		ipoib_senders_release_cq(channel);
	}
	err = cq->cq ? 0 : ipoib_senders_create_cq(channel);
	if (err)
		return err;
	if (!senders->count++)
		ipoib_cq_poll_soon(cq);
	WRITE_ONCE(channel->cm->outgoing, channel->cm->outgoing + 1);
	ipoib_task_after(&senders->task, HZ);
	return 0;
}

void ipoib_senders_put(struct ipoib_conn_channel *channel)
{
	struct ipoib_senders *senders = &channel->senders;

	WRITE_ONCE(channel->cm->outgoing, channel->cm->outgoing - 1);
	if (--senders->count)
		return;
	senders->kept_until = get_jiffies_64() + IPOIB_RC_LINGER;
	/* An abandoned QP that could not be reset has not returned its credits. */
	spin_lock_bh(&channel->base.send_cq.lock);
	WRITE_ONCE(senders->retired, READ_ONCE(senders->staged));
	spin_unlock_bh(&channel->base.send_cq.lock);
}

/* Fails every connection, and starts resetting its QP. ipoib_qp_await_resets() must follow. */
void ipoib_senders_begin_resets(struct ipoib_conn_channel *channel)
{
	struct ipoib_rc_tx *tx;

	list_for_each_entry(tx, &channel->senders.txs, node) {
		ipoib_channel_lock(&channel->base);
		WRITE_ONCE(tx->sendq.post_error, -ENETDOWN);
		ipoib_channel_unlock(&channel->base);
		ipoib_qp_begin_reset(tx->sendq.qp);
	}
}

/* Destroys the CQ at once. All the connections have been closed. */
void ipoib_senders_stop(struct ipoib_conn_channel *channel)
{
	ipoib_senders_release_cq(channel);
	ipoib_task_cancel(&channel->senders.task);
}

void ipoib_senders_init(struct ipoib_conn_channel *channel)
{
	INIT_LIST_HEAD(&channel->senders.txs);
	ipoib_task_init(&channel->senders.task, &channel->cm->ctx->scheduler, ipoib_senders_run);
	channel->base.send_cq.owner = &channel->senders.task;
}
