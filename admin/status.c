// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The debugfs status file: an interface's state, and why it has no carrier. */
#include <linux/seq_file.h>

#include "admin/admin.h"

static void ipoib_status_carrier(struct ipoib_iface *iface, struct seq_file *seq)
{
	const struct ipoib_group *broadcast = iface->groups.broadcast;
	enum ipoib_blocker blocker = iface->link.blocker;
	char why[IPOIB_EXPLANATION_LEN];

	if (blocker == IPOIB_BLOCKER_NONE) {
		seq_puts(seq, "carrier: yes\n");
		return;
	}
	seq_printf(seq, "carrier: no, because %s", ipoib_link_explain(iface));
	if (blocker == IPOIB_BLOCKER_BROADCAST && broadcast)
		seq_printf(seq, ": %s", ipoib_group_explain(broadcast, why));
	else if (blocker != IPOIB_BLOCKER_ADMIN_DOWN && iface->link.backoff.failures)
		seq_printf(seq, "; cannot %s (%pe)", iface->link.failed_action,
			   ERR_PTR(iface->link.backoff.error));
	seq_putc(seq, '\n');
}

static void ipoib_status_port(struct ipoib_iface *iface, struct seq_file *seq)
{
	const struct ipoib_port *port = &iface->ctx.port;

	seq_printf(seq, "port: %s/%u, %s\n", dev_name(&iface->ctx.hca.device->dev),
		   iface->ctx.hca.port, ipoib_port_state_name(port->state));
	seq_printf(seq, "gid: %pI6c\n", &port->gid);
	seq_printf(seq, "lid: %#x\n", port->lid);
	seq_printf(seq, "sm_lid: %#x\n", port->sm_lid);
	seq_printf(seq, "sa: %s\n",
		   iface->sa.error ? ipoib_explain_sa_error(iface->sa.error) : "no trouble known");
	if (port->pkey_index < 0)
		seq_printf(seq, "pkey: %#06x, not in the port's table\n", port->pkey);
	else
		seq_printf(seq, "pkey: %#06x, at index %d\n", port->pkey, port->pkey_index);
	seq_printf(seq, "mode: %s\n", iface->ctx.connected ? "connected" : "datagram");
	seq_printf(seq, "mtu: %u, of which a datagram takes %u; the port's is %u\n",
		   READ_ONCE(iface->ctx.dev->mtu), iface->sync.applied.group_mtu, port->mtu);
}

/* Every outstanding work request reserves a CQ entry, whether or not it has completed yet. */
static void ipoib_status_cq(struct seq_file *seq, const char *name, unsigned int outstanding,
			    unsigned int entries, bool failed)
{
	seq_printf(seq, "%s: %u of %u reserved%s\n", name, outstanding, entries,
		   failed ? ", failed" : "");
}

/* The send CQs of all channels together */
static void ipoib_status_conn_cqs(struct ipoib_iface *iface, struct seq_file *seq)
{
	unsigned int outstanding = 0, entries = 0;
	struct ipoib_conn_channel *channel;
	bool failed = false;

	ipoib_for_each_channel(channel, &iface->cm) {
		u32 retired = READ_ONCE(channel->senders.retired);

		outstanding += READ_ONCE(channel->senders.staged) - retired;
		entries += channel->base.send_cq.entries;
		failed |= ipoib_cq_failed(&channel->base.send_cq);
	}
	ipoib_status_cq(seq, "conn_cq", outstanding, entries, failed);
}

static void ipoib_status_queues(struct ipoib_iface *iface, struct seq_file *seq)
{
	const struct ipoib_cq *send_cq = &iface->channel.send_cq;
	const struct ipoib_cq *recv_cq = &iface->channel.recv_cq;
	struct ipoib_ud *ud = iface->ud;
	struct ipoib_ud_usage usage = ud->ops->usage(ud);
	const char *idle = ipoib_ud_is_accelerated(ud) ? ", idle beside the provider's rings" : "";

	seq_printf(seq, "qp: %#x, %s\n", ud->qpn, usage.state);
	seq_printf(seq, "send_ring: %u of %u in use%s%s\n", usage.sends, ud->sizes.send,
		   netif_xmit_stopped(ud->txq) ? ", queue stopped" : "", idle);
	seq_printf(seq, "recv_ring: %u of %u posted%s\n", usage.receives, ud->sizes.recv, idle);
	ipoib_status_cq(seq, "send_cq", usage.sends, send_cq->entries, ipoib_cq_failed(send_cq));
	ipoib_status_cq(seq, "recv_cq", usage.receives, recv_cq->entries, ipoib_cq_failed(recv_cq));
	ipoib_status_conn_cqs(iface, seq);
}

static void ipoib_status_channel(struct ipoib_conn_channel *channel, struct seq_file *seq)
{
	seq_printf(seq, "channel%u: vector %u, %u peers, %u outgoing, %u accepted, %u slots posted\n",
		   channel->index, channel->base.recv_cq.vector, channel->peers,
		   channel->senders.count, channel->srq.count, ipoib_srq_posted(channel));
}

/* A channel that has been taken out of use is listed until its connections have moved. */
static void ipoib_status_channels(struct ipoib_iface *iface, struct seq_file *seq)
{
	unsigned int outgoing = 0, accepted = 0;
	struct ipoib_conn_channel *channel;
	struct ipoib_inbound *in;
	struct ipoib_rc_tx *tx;

	ipoib_for_each_channel(channel, &iface->cm) {
		if (channel->index < iface->cm.channels.count || channel->senders.count ||
		    channel->srq.count)
			ipoib_status_channel(channel, seq);
		list_for_each_entry(tx, &channel->senders.txs, node)
			outgoing += tx->trusts_icrc;
		list_for_each_entry(in, &channel->srq.inbounds, node)
			accepted += in->rx.trusts_icrc;
	}
	seq_printf(seq, "trust_icrc: %s, in effect on %u outgoing and %u accepted connections\n",
		   str_on_off(iface->cm.trust_icrc), outgoing, accepted);
}

/**
 * struct ipoib_retry - the earliest of the retries seen so far
 * @left: the time until that retry, in jiffies
 * @what: the action to be retried, or NULL if none has been seen
 * @gid: the group or port that it concerns, or NULL
 */
struct ipoib_retry {
	unsigned long left;
	const char *what;
	const void *gid;
};

static void ipoib_retry_consider(struct ipoib_retry *first, const struct ipoib_backoff *backoff,
				 const char *what, const void *gid)
{
	unsigned long left = ipoib_backoff_left(backoff);

	if (backoff->failures && left && (!first->what || left < first->left))
		*first = (struct ipoib_retry){ left, what, gid };
}

static void ipoib_status_retry(struct ipoib_iface *iface, struct seq_file *seq)
{
	struct ipoib_backoff probe = { .until = iface->sa.next_probe };
	struct ipoib_retry first = {};
	struct ipoib_group *group;
	struct ipoib_path *path;
	struct ipoib_peer *peer;
	struct ipoib_walk walk;

	probe.failures = iface->sa.error && !list_empty(&iface->sa.waiting);
	ipoib_retry_consider(&first, &probe, "probe the SA", NULL);
	ipoib_retry_consider(&first, &iface->link.backoff, iface->link.failed_action, NULL);
	ipoib_retry_consider(&first, &iface->cm.listener.backoff, "listen for connections", NULL);
	for (walk = ipoib_walk(&iface->groups.table); (group = ipoib_walk_next(&walk));)
		ipoib_retry_consider(&first, &group->backoff, ipoib_group_failed_action(group),
				     &group->mgid);
	for (walk = ipoib_walk(&iface->paths.table); (path = ipoib_walk_next(&walk));)
		ipoib_retry_consider(&first, &path->backoff, "find a path to", &path->gid);
	for (walk = ipoib_walk(&iface->peers.table); (peer = ipoib_walk_next(&walk));)
		ipoib_retry_consider(&first, &peer->connector.backoff, "connect to",
				     peer->addr.gid);

	if (!first.what) {
		seq_puts(seq, "next_retry: none\n");
		return;
	}
	seq_printf(seq, "next_retry: in %u ms, to %s", jiffies_to_msecs(first.left), first.what);
	if (first.gid)
		seq_printf(seq, " %pI6c", first.gid);
	seq_putc(seq, '\n');
}

static void ipoib_status_backend(struct ipoib_iface *iface, struct seq_file *seq)
{
	if (ipoib_ud_is_accelerated(iface->ud))
		seq_printf(seq, "backend: accelerated, with %u queues\n",
			   iface->ctx.dev->real_num_tx_queues);
	else if (iface->backend.reason)
		seq_printf(seq, "backend: verbs, because %s\n", iface->backend.reason);
	else
		seq_puts(seq, "backend: verbs\n");
}

void ipoib_status_write(struct ipoib_iface *iface, struct seq_file *seq)
{
	ipoib_lock(&iface->ctx);
	ipoib_status_carrier(iface, seq);
	ipoib_status_port(iface, seq);
	ipoib_status_queues(iface, seq);
	seq_printf(seq, "tables: %u groups, %u peers, %u paths, %u accepted connections\n",
		   READ_ONCE(iface->groups.table.count), READ_ONCE(iface->peers.table.count),
		   READ_ONCE(iface->paths.table.count), iface->cm.inbounds.count);
	ipoib_status_retry(iface, seq);
	ipoib_status_backend(iface, seq);
	ipoib_status_channels(iface, seq);
	ipoib_unlock(&iface->ctx);
}
