// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The entry points of cm/: setting connected mode up, and stopping it. */
#include "cm/cm.h"
#include "lib/policy.h"
#include "queue/qp.h"

/* With fewer connections than this, QPs are reset one by one, which needs no workqueue. */
#define IPOIB_RC_PARALLEL_RESETS	8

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

/* Resetting QPs in parallel pays only on HCAs where each reset waits for an RCU grace period. */
bool ipoib_cm_resets_in_parallel(const struct ipoib_cm *cm, unsigned int qps)
{
	return cm->ctx->hca.slow_resets && qps >= IPOIB_RC_PARALLEL_RESETS;
}

/**
 * ipoib_cm_why_outdated() - check whether a connection is still as a new one would be
 * @terms: the connection's
 *
 * Context: the mutex.
 * Return: NULL if it is, or else why it has to be made anew.
 */
const char *ipoib_cm_why_outdated(const struct ipoib_terms *terms)
{
	if (terms->channel != terms->binding->channel)
		return "the peer has moved to another channel";
	if (terms->offered != terms->channel->cm->trust_icrc)
		return "trust-icrc has changed";
	return NULL;
}

/* Sets the terms for a new connection with @addr. Returns 0 or -ENOMEM. */
int ipoib_terms_get(struct ipoib_cm *cm, struct ipoib_terms *terms, const struct ipoib_addr *addr)
{
	terms->binding = ipoib_binding_get(cm, addr);
	if (!terms->binding)
		return -ENOMEM;
	terms->channel = terms->binding->channel;
	terms->offered = cm->trust_icrc;
	return 0;
}

/**
 * ipoib_cm_reset_senders() - reset the QPs of all outgoing connections, if that is quicker
 * @cm: connected mode, all of whose outgoing connections the caller is about to close
 *
 * Context: the mutex. May sleep.
 */
void ipoib_cm_reset_senders(struct ipoib_cm *cm)
{
	struct ipoib_conn_channel *channel;

	ipoib_assert_locked(cm->ctx);
	if (!ipoib_cm_resets_in_parallel(cm, cm->outgoing))
		return;
	ipoib_for_each_channel(channel, cm)
		ipoib_senders_begin_resets(channel);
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
	struct ipoib_conn_channel *channel;

	ipoib_assert_locked(cm->ctx);
	ipoib_listener_close(cm);
	if (ipoib_cm_resets_in_parallel(cm, cm->inbounds.count)) {
		ipoib_for_each_channel(channel, cm)
			ipoib_srq_begin_resets(channel);
		ipoib_qp_await_resets();
	}
	ipoib_for_each_channel(channel, cm) {
		ipoib_srq_destroy(channel);
		ipoib_senders_stop(channel);
	}
}

/* Creates no HCA resources and no channel. Those are added once the link has been set up. */
void ipoib_cm_init(struct ipoib_cm *cm, struct ipoib_ud *ud, struct ipoib_paths *paths,
		   struct ipoib_pmtu *pmtu)
{
	cm->ud = ud;
	cm->paths = paths;
	cm->pmtu = pmtu;
	cm->limits = ipoib_conn_limits(&cm->ctx->hca, ud->sizes.send, ud->sizes.recv);
	ipoib_listener_init(cm);
}
