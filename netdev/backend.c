// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/rtnetlink.h>

#include "lib/compat.h"
#include "netdev/netdev.h"

/* With the back-off, verbs take over after a quarter of a second. */
#define IPOIB_OPEN_ATTEMPTS	5
/* Receive buffers are for at least this IB MTU, so that most subnets never need others. */
#define IPOIB_USUAL_MTU		2048

enum ipoib_backend_step {
	IPOIB_BACKEND_DONE,
	IPOIB_BACKEND_SWITCH,
	IPOIB_BACKEND_CLOSE,
	IPOIB_BACKEND_RESIZE,
	IPOIB_BACKEND_OPEN,
};

/* Why the accelerated path cannot serve an interface that is up, or NULL if it can */
static const char *ipoib_backend_obstacle(const struct ipoib_iface *iface)
{
	const struct ib_sa_mcmember_rec *broadcast = &iface->groups.inherited;
	const struct ipoib_iface *parent = READ_ONCE(iface->parent);

	if (iface->backend.open_failures >= IPOIB_OPEN_ATTEMPTS)
		return "the HCA cannot make the accelerated queues";
	if (broadcast->mlid && be32_to_cpu(broadcast->qkey) != IPOIB_ACCEL_QKEY)
		return "the accelerated path works only with the Q_Key 0xb1b";
	if (parent && !READ_ONCE(parent->backend.serves))
		return "its parent, whose queues would receive for it, is down or on verbs";
	return NULL;
}

/* The MTU that a parent's buffers need, for itself and for its children */
static unsigned int ipoib_backend_family_mtu(const struct ipoib_iface *parent)
{
	unsigned int mtu = parent->backend.mtu;
	const struct ipoib_iface *iface;

	rcu_read_lock();
	list_for_each_entry_rcu(iface, &ipoib_ifaces, node)
		if (READ_ONCE(iface->parent) == parent)
			mtu = max(mtu, READ_ONCE(iface->backend.mtu));
	rcu_read_unlock();
	return mtu;
}

static void ipoib_backend_tell_children(const struct ipoib_iface *parent)
{
	struct ipoib_iface *iface;

	rcu_read_lock();
	list_for_each_entry_rcu(iface, &ipoib_ifaces, node)
		if (READ_ONCE(iface->parent) == parent)
			ipoib_task_kick(&iface->link.task);
	rcu_read_unlock();
}

/* Publishes what the interface's parent and children need to know. */
static void ipoib_backend_update(struct ipoib_iface *iface)
{
	bool serves = iface->link.up && !ipoib_backend_obstacle(iface);
	struct ipoib_backend *backend = &iface->backend;
	unsigned int mtu = IPOIB_USUAL_MTU;

	if (iface->groups.inherited.mlid)
		mtu = max(mtu, ipoib_link_mtu(iface));
	WRITE_ONCE(backend->mtu, serves ? mtu - IPOIB_ENCAP_LEN : 0);
	if (serves == backend->serves)
		return;
	WRITE_ONCE(backend->serves, serves);
	ipoib_backend_tell_children(iface);
}

/* A parent's queues are open even without its P_Key, for its children's sake. */
static int ipoib_backend_pkey_index(const struct ipoib_iface *iface)
{
	return READ_ONCE(iface->parent) ? iface->ctx.port.pkey_index :
					  max(iface->ctx.port.pkey_index, 0);
}

/* Changing the buffers interrupts traffic, so open queues get new ones only if they must. */
static bool ipoib_backend_needs_buffers(const struct ipoib_iface *iface)
{
	unsigned int mtu;

	if (READ_ONCE(iface->parent))
		return false;
	mtu = ipoib_backend_family_mtu(iface);
	return iface->accel->open ? iface->accel->mtu < mtu : iface->accel->mtu != mtu;
}

static enum ipoib_backend_step ipoib_backend_next(struct ipoib_iface *iface)
{
	int pkey_index = ipoib_backend_pkey_index(iface);
	const struct ipoib_accel *accel = iface->accel;

	ipoib_backend_update(iface);
	if (!iface->link.up || iface->link.hca_dead)
		return IPOIB_BACKEND_DONE;
	if (iface->backend.serves != ipoib_ud_is_accelerated(iface->ud))
		return IPOIB_BACKEND_SWITCH;
	if (accel->open && (READ_ONCE(accel->stalled) || accel->pkey_index != pkey_index))
		return IPOIB_BACKEND_CLOSE;
	if (!iface->backend.serves || pkey_index < 0)
		return IPOIB_BACKEND_DONE;
	if (ipoib_backend_needs_buffers(iface))
		return IPOIB_BACKEND_RESIZE;
	return accel->open ? IPOIB_BACKEND_DONE : IPOIB_BACKEND_OPEN;
}

/* The QP number changes, so this is like the replacement of a QP. */
static int ipoib_backend_switch(struct ipoib_iface *iface)
{
	const char *reason = ipoib_backend_obstacle(iface);
	struct ipoib_ud *ud = iface->ud;
	int err;

	/* The parent may have changed its mind since. */
	if (!reason == ipoib_ud_is_accelerated(ud))
		return 0;
	ipoib_link_carrier_off(iface);
	err = ud->client->release_qp(ud) ?: ipoib_accel_switch(iface->accel, !reason);
	/* Wait for senders that have chosen their locks for the old back end. */
	ipoib_link_carrier_off(iface);
	if (err)
		return err;
	iface->backend.reason = reason;
	if (reason)
		ipoib_info(&iface->ctx, "using plain verbs, because %s", reason);
	else
		ipoib_info(&iface->ctx, "using the accelerated path again");
	return 0;
}

static void ipoib_backend_close(struct ipoib_iface *iface)
{
	if (READ_ONCE(iface->accel->stalled))
		ipoib_count(&iface->ctx, IPOIB_QP_RESETS);
	ipoib_link_carrier_off(iface);
	ipoib_accel_close(iface->accel);
}

static int ipoib_backend_take(struct ipoib_iface *iface, enum ipoib_backend_step step)
{
	int err;

	if (step == IPOIB_BACKEND_SWITCH)
		return ipoib_backend_switch(iface);
	if (step == IPOIB_BACKEND_CLOSE) {
		ipoib_backend_close(iface);
		return 0;
	}
	if (step == IPOIB_BACKEND_RESIZE)
		err = ipoib_accel_set_mtu(iface->accel, ipoib_backend_family_mtu(iface));
	else
		err = ipoib_accel_open(iface->accel, ipoib_backend_pkey_index(iface));
	if (err)
		iface->backend.open_failures++;
	else if (iface->accel->open)
		iface->backend.open_failures = 0;
	ipoib_backend_tell_children(iface);
	return err;
}

static void ipoib_backend_advance(struct ipoib_iface *iface)
{
	struct ipoib_backend *backend = &iface->backend;
	enum ipoib_backend_step step;
	int err = 0;

	while (!err && (step = ipoib_backend_next(iface)) != IPOIB_BACKEND_DONE)
		err = ipoib_backend_take(iface, step);
	if (!err) {
		ipoib_backoff_clear(&backend->backoff);
		if (ipoib_fault_end(&backend->fault) && iface->accel->open)
			ipoib_info(&iface->ctx, "the HCA works again");
		return;
	}
	ipoib_count(&iface->ctx, IPOIB_VERB_FAILURES);
	ipoib_backoff_fail(&backend->backoff, err, 8, 2000);
	ipoib_warn_fault(&iface->ctx, &backend->fault, "cannot %s (%pe); retrying",
			 step == IPOIB_BACKEND_SWITCH ? "change the datagram path" :
							"make the accelerated queues",
			 ERR_PTR(err));
}

/*
 * The provider saves and restores the carrier when it replaces its queues, so it is called under
 * the mutex. The link runs before the RTNL is dropped, so that the stack misses a brief loss.
 */
static void ipoib_backend_work(struct work_struct *work)
{
	struct ipoib_iface *iface = container_of(work, typeof(*iface), backend.work);
	struct net_device *dev = iface->ctx.dev;

	rtnl_lock();
	if (dev->reg_state == NETREG_REGISTERED) {
		netdev_lock_ops(dev);
		ipoib_lock(&iface->ctx);
		ipoib_backend_advance(iface);
		ipoib_link_reconcile(iface);
		ipoib_unlock(&iface->ctx);
		netdev_update_features(dev);
		ipoib_sync_now(&iface->sync);
		netdev_unlock_ops(dev);
	}
	rtnl_unlock();
}

/**
 * ipoib_backend_check() - see whether the back end is as the link needs it
 * @iface: the interface
 *
 * Context: the mutex.
 * Return: true if it is. If not, the change is scheduled, and the link's task runs after it.
 */
bool ipoib_backend_check(struct ipoib_iface *iface)
{
	struct ipoib_iface *parent = READ_ONCE(iface->parent);

	ipoib_assert_locked(&iface->ctx);
	if (!iface->accel)
		return true;
	if (ipoib_backend_next(iface) != IPOIB_BACKEND_DONE) {
		if (!ipoib_backoff_defers(&iface->backend.backoff, &iface->link.task))
			queue_work(system_dfl_wq, &iface->backend.work);
		return false;
	}
	if (!parent || !iface->backend.serves)
		return true;
	if (READ_ONCE(parent->accel->open) && READ_ONCE(parent->accel->mtu) >= iface->backend.mtu)
		return true;
	ipoib_task_kick(&parent->link.task);
	return false;
}

/* The interface has gone up or down, which forgives the provider's failures. Needs the mutex. */
void ipoib_backend_restart(struct ipoib_iface *iface)
{
	iface->backend.open_failures = 0;
	ipoib_backoff_clear(&iface->backend.backoff);
	if (iface->accel)
		ipoib_backend_update(iface);
}

static const char ipoib_too_few_queues[] = "it was made with fewer queues than its parent has";

/* Why a child cannot ever use the accelerated path that its parent has, or NULL if it can */
static const char *ipoib_backend_misfit(const struct net_device *dev,
					const struct net_device *parent)
{
	if (!net_eq(dev_net(dev), dev_net(parent)))
		return "it was made in another namespace than its parent's";
	/* The provider may set a transmit queue aside for timestamps. */
	if (min(dev->num_tx_queues - 1, dev->num_rx_queues) < parent->real_num_rx_queues)
		return ipoib_too_few_queues;
	return NULL;
}

static struct ipoib_accel *ipoib_backend_create(struct ipoib_iface *iface)
{
	struct net_device *parent = iface->parent ? iface->parent->ctx.dev : NULL;
	struct net_device *dev = iface->ctx.dev;
	struct ipoib_accel *accel;

	if (parent ? !iface->parent->accel : !iface->may_accelerate)
		return NULL;
	if (parent)
		iface->backend.reason = ipoib_backend_misfit(dev, parent);
	if (iface->backend.reason)
		return NULL;
	accel = ipoib_accel_create(dev, parent, &iface->ctx.hca);
	if (IS_ERR(accel)) {
		iface->backend.reason = "the HCA could not set up the accelerated path";
		return NULL;
	}
	/* The provider counts a child's packets by the number of the parent's queue, unchecked. */
	if (!parent || dev->real_num_rx_queues >= parent->real_num_rx_queues)
		return accel;
	ipoib_accel_release(accel);
	ipoib_accel_destroy(accel);
	ipoib_waive_ops_lock(dev);
	iface->backend.reason = ipoib_too_few_queues;
	return NULL;
}

/* Sets up the accelerated path of a netdev that is being registered, if it can have one. */
void ipoib_backend_init(struct ipoib_iface *iface)
{
	INIT_WORK(&iface->backend.work, ipoib_backend_work);
	iface->accel = ipoib_backend_create(iface);
}

/* Releases the provider's part, once the link has been cleaned up. Needs the RTNL. */
void ipoib_backend_release(struct ipoib_iface *iface)
{
	iface->backend.released = iface->accel;
	WRITE_ONCE(iface->accel, NULL);
	if (iface->backend.released)
		ipoib_accel_release(iface->backend.released);
}

/* The work takes the RTNL, so call this without it, unless the netdev was never registered. */
void ipoib_backend_cleanup(struct ipoib_iface *iface)
{
	cancel_work_sync(&iface->backend.work);
	if (iface->backend.released)
		ipoib_accel_destroy(iface->backend.released);
}
