// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The accelerated back end's operations, its watchdog, and the change to and from verbs. */
#include <linux/rtnetlink.h>

#include "lib/compat.h"
#include "queue/channel.h"
#include "queue/qp.h"
#include "ud/accel.h"

/* The provider cannot recover from this itself. Safe in any context. */
static void ipoib_accel_stalled(struct ipoib_ud *ud)
{
	ipoib_count(ud->ctx, IPOIB_TX_STALLS);
	ipoib_warn_fault(ud->ctx, &ud->accel->stall_fault,
			 "the HCA has stopped completing datagram sends; resetting the QP");
	WRITE_ONCE(ud->accel->stalled, true);
	ipoib_task_kick_first(ud->owner);
}

/* We see no completions, but the provider reports them to the queue's byte limit. */
static bool ipoib_accel_has_moved(struct ipoib_accel *accel, struct ipoib_accel_queue *queue)
{
	unsigned int before = queue->completed;

	queue->completed = ipoib_txq_completed(queue->txq);
	if (queue->completed != before || !ipoib_txq_is_busy(queue->txq))
		queue->stalled_checks = 0;
	else if (++queue->stalled_checks == IPOIB_STALL_CHECKS)
		ipoib_accel_stalled(accel->ud);
	return queue->completed != before;
}

static void ipoib_accel_watch(struct ipoib_task *task)
{
	struct ipoib_accel *accel = container_of(task, typeof(*accel), watch);
	bool moved = false, stuck = READ_ONCE(accel->stalled);
	unsigned int i;

	ipoib_accel_listen(accel, true, accel->ud->ctx->connected);

	for (i = 0; i < accel->dev->real_num_tx_queues; i++) {
		moved |= ipoib_accel_has_moved(accel, &accel->queues[i]);
		stuck |= accel->queues[i].stalled_checks;
	}
	if (moved && !stuck && ipoib_fault_end(&accel->stall_fault))
		ipoib_info(accel->ud->ctx, "datagram sends work again");
	ipoib_task_after(task, IPOIB_WATCH_INTERVAL);
}

/* Opening the provider's queues needs the RTNL, so the link has that done apart. */
static int ipoib_accel_start(struct ipoib_ud *ud, const struct ipoib_ud_config *config)
{
	struct ipoib_accel *accel = ud->accel;
	unsigned int i;

	if (!accel->open || accel->pkey_index != config->pkey_index)
		return -EINPROGRESS;
	WRITE_ONCE(ud->mtu, config->mtu);
	if (ud->started)
		return 0;

	for (i = 0; i < accel->num_queues; i++) {
		accel->queues[i].completed = ipoib_txq_completed(accel->queues[i].txq);
		accel->queues[i].stalled_checks = 0;
	}
	ud->started = true;
	ud->mute_until = 0;
	ipoib_accel_resume(accel);
	ipoib_accel_listen(accel, true, ud->ctx->connected);
	ipoib_task_kick(&accel->watch);
	return 0;
}

/* The provider's queues stay open, because a parent's also receive for its children. */
int ipoib_accel_stop(struct ipoib_ud *ud)
{
	struct ipoib_accel *accel = ud->accel;

	if (ud->started || atomic_read(&accel->waiting))
		ipoib_accel_purge(accel);
	ud->started = false;
	ipoib_accel_listen(accel, false, false);
	ipoib_task_cancel(&accel->watch);
	ipoib_task_cancel(&accel->drain);
	return 0;
}

/* This also gives the provider the Q_Key that it sends with. */
static int ipoib_accel_attach(struct ipoib_ud *ud, union ib_gid *mgid, u16 mlid)
{
	struct rdma_netdev *rn = netdev_priv(ud->ctx->dev);

	return rn->attach_mcast(ud->ctx->dev, rn->hca, mgid, mlid, true, IPOIB_ACCEL_QKEY);
}

static int ipoib_accel_detach(struct ipoib_ud *ud, union ib_gid *mgid, u16 mlid)
{
	struct rdma_netdev *rn = netdev_priv(ud->ctx->dev);

	return rn->detach_mcast(ud->ctx->dev, rn->hca, mgid, mlid);
}

static int ipoib_accel_open_op(struct ipoib_ud *ud)
{
	return 0;
}

static void ipoib_accel_close_op(struct ipoib_ud *ud)
{
	ipoib_accel_close(ud->accel);
}

/* The rest concern the idle verbs back end, which takes @ud->started for its own. */
static bool ipoib_accel_is_lost(struct ipoib_ud *ud)
{
	return ud->accel->verbs->is_lost(ud);
}

static int ipoib_accel_rebuild(struct ipoib_ud *ud)
{
	return ipoib_accel_stop(ud) ?: ud->accel->verbs->rebuild(ud);
}

static int ipoib_accel_resize(struct ipoib_ud *ud, struct ipoib_ring_sizes sizes)
{
	return ipoib_accel_stop(ud) ?: ud->accel->verbs->resize(ud, sizes);
}

static struct ipoib_ring_sizes ipoib_accel_largest(struct ipoib_ud *ud, bool may_ask)
{
	return ud->accel->verbs->largest(ud, may_ask);
}

static struct ipoib_ud_usage ipoib_accel_usage(struct ipoib_ud *ud)
{
	enum ib_qp_state state = ud->accel->open ? IB_QPS_RTS : IB_QPS_RESET;

	return (struct ipoib_ud_usage){ .state = ipoib_qp_state_name(state) };
}

static void ipoib_accel_destroy_op(struct ipoib_ud *ud)
{
	ipoib_accel_stop(ud);
	ipoib_ah_reap_now(ud);
	WRITE_ONCE(ud->ops, ud->accel->verbs);
	ud->ops->destroy(ud);
}

const struct ipoib_ud_ops ipoib_accel_ops = {
	.flush		= ipoib_accel_flush,
	.congested	= ipoib_accel_congested,
	.can_segment	= ipoib_accel_can_segment,
	.timeout	= ipoib_accel_stalled,
	.open		= ipoib_accel_open_op,
	.close		= ipoib_accel_close_op,
	.start		= ipoib_accel_start,
	.stop		= ipoib_accel_stop,
	.attach		= ipoib_accel_attach,
	.detach		= ipoib_accel_detach,
	.mark		= ipoib_accel_mark,
	.passed		= ipoib_accel_passed,
	.is_lost	= ipoib_accel_is_lost,
	.rebuild	= ipoib_accel_rebuild,
	.resize		= ipoib_accel_resize,
	.largest	= ipoib_accel_largest,
	.usage		= ipoib_accel_usage,
	.destroy	= ipoib_accel_destroy_op,
};

static void ipoib_accel_take_over(struct ipoib_accel *accel)
{
	accel->ud->qpn = accel->provider.qpn;
	WRITE_ONCE(accel->ud->ops, &ipoib_accel_ops);
}

/**
 * ipoib_accel_switch() - change the back end of an interface that is up
 * @accel: the accelerated back end
 * @on: whether it is to take over, or to leave the work to verbs
 *
 * Context: The RTNL and the mutex, with the carrier off and no group attached. May sleep.
 * Return: 0, or a negative errno, in which case the old back end stays, stopped.
 */
int ipoib_accel_switch(struct ipoib_accel *accel, bool on)
{
	struct ipoib_ud *ud = accel->ud;
	int err = ud->ops->stop(ud);

	if (err)
		return err;
	if (on) {
		accel->verbs->close(ud);
		ipoib_accel_take_over(accel);
		return 0;
	}
	err = accel->verbs->open(ud);
	if (err)
		return err;
	ipoib_accel_close(accel);
	WRITE_ONCE(ud->ops, accel->verbs);
	/* The stack's watchdog would take the queues that the provider has stopped for stuck. */
	netdev_tx_reset_queue(ud->txq);
	netif_tx_start_all_queues(accel->dev);
	return 0;
}

/* Puts @accel in charge of @ud, which is a new verbs back end. */
void ipoib_accel_init(struct ipoib_accel *accel, struct ipoib_ud *ud, struct ipoib_channel *channel,
		      struct ipoib_pmtu *pmtu)
{
	unsigned int i;

	accel->ud = ud;
	accel->verbs = ud->ops;
	accel->pmtu = pmtu;
	channel->send_cq.consequence = ", which on plain verbs changes the link address";
	channel->recv_cq.consequence = channel->send_cq.consequence;
	for (i = 0; i < accel->num_queues; i++) {
		accel->queues[i].txq = netdev_get_tx_queue(accel->dev, i);
		skb_queue_head_init(&accel->queues[i].backlog);
	}
	ipoib_task_init(&accel->drain, &ud->ctx->scheduler, ipoib_accel_drain);
	ipoib_task_init(&accel->watch, &ud->ctx->scheduler, ipoib_accel_watch);
	ud->accel = accel;
	ipoib_accel_take_over(accel);
}
