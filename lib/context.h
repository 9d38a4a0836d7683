/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What all parts of an interface share. Locks are taken in this order:
 *
 *   RTNL
 *    the netdev's instance lock, on kernels where mlx5 asks for it
 *     the mutex (scheduler.mutex): all control state; held while a task runs
 *       a CQ's lock: the consumer side of its rings
 *         a transmit lock (of a netdev queue): the producer side of its rings. The first queue's
 *         may be taken inside another queue's.
 *           a destination's lock (pending.lock): its pending packets and its connector
 *             a table's lock: insertion and removal, and the state of paths
 *               the locks of callbacks' results, relays, the scheduler and the journal
 *
 * Peers, groups, paths and address handles are found under RCU. The stack calls
 * ndo_start_xmit() with bottom halves off, which is an RCU read-side section, so
 * sending to a known destination takes no lock or reference of the driver's own.
 */
#ifndef IPOIB_CONTEXT_H
#define IPOIB_CONTEXT_H

#include <linux/module.h>
#include <linux/netdevice.h>

#include "lib/journal.h"
#include "lib/port.h"
#include "lib/stats.h"
#include "lib/task.h"
#include "lib/trace.h"

/**
 * struct ipoib_ctx - the context of an interface
 * @dev: the netdev
 * @hca: the HCA and port that it runs on
 * @connected: connected mode is on; changed under the RTNL and the mutex, read without them
 * @port: the port's attributes as last read; mutex, but the receive path reads the LID without it
 * @abandoned: an HCA object that points to the interface could not be destroyed, so the interface
 *	must never be freed once it is registered, and the module is kept loaded; mutex
 * @pending_memory: the memory taken by the pending packets of all destinations
 * @stats: counters
 * @scheduler: runs the interface's tasks, and contains the mutex
 * @journal: the recent events, for debugfs and the kernel log
 */
struct ipoib_ctx {
	struct net_device *dev;
	struct ipoib_hca hca;
	bool connected;
	struct ipoib_port port;
	bool abandoned;
	atomic_t pending_memory ____cacheline_aligned_in_smp;
	struct ipoib_stats stats;
	struct ipoib_scheduler scheduler;
	struct ipoib_journal journal;
};

static inline void ipoib_lock(struct ipoib_ctx *ctx)
{
	ipoib_scheduler_lock(&ctx->scheduler);
}

static inline void ipoib_unlock(struct ipoib_ctx *ctx)
{
	ipoib_scheduler_unlock(&ctx->scheduler);
}

#define ipoib_is_locked(ctx)	 lockdep_is_held(&(ctx)->scheduler.mutex)
#define ipoib_assert_locked(ctx) lockdep_assert_held(&(ctx)->scheduler.mutex)

/* The stack has no helper to assert a transmit queue's lock. */
#define ipoib_assert_tx_locked(txq) lockdep_assert_held(&(txq)->_xmit_lock)

static inline void ipoib_count(struct ipoib_ctx *ctx, enum ipoib_counter counter)
{
	trace_ipoib_count(ctx->dev, counter);
	atomic64_inc(&ctx->stats.counters[counter]);
}

static inline void ipoib_drop(struct ipoib_ctx *ctx, struct sk_buff *skb, enum ipoib_counter cause)
{
	ipoib_count(ctx, cause);
	ipoib_free_dropped(skb, cause);
}

/*
 * An object that the HCA refuses to destroy can still call back, so keep the interface's
 * memory and the module for good. This cannot keep a module that is already unloading, nor an
 * interface that fails to register. That has only datagram queues, which are disowned.
 */
static inline void ipoib_pin(struct ipoib_ctx *ctx)
{
	ipoib_assert_locked(ctx);
	if (!ctx->abandoned)
		try_module_get(THIS_MODULE);
	ctx->abandoned = true;
}

static inline void ipoib_abandon(struct ipoib_ctx *ctx, const char *what, int err)
{
	ipoib_warn(ctx, "the HCA will not destroy %s (%pe); abandoning it", what, ERR_PTR(err));
	ipoib_pin(ctx);
}

#endif
