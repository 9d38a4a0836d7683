// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/rtnetlink.h>
#include <rdma/ib_cache.h>

#include "ipoib.h"

/*
 * The qdisc starts some time after the carrier, and switches and the SA learn a new LID late.
 * So gratuitous ARP and ND are repeated, at doubling intervals, for about four seconds.
 */
#define IPOIB_ANNOUNCEMENTS	8
#define IPOIB_ANNOUNCE_GAP	(HZ / 32)

#define IPOIB_EVENTS_DOWN	(BIT(IB_EVENT_PORT_ERR) | BIT(IB_EVENT_DEVICE_FATAL))
#define IPOIB_EVENTS_REROUTED	(BIT(IB_EVENT_PORT_ACTIVE) | BIT(IB_EVENT_LID_CHANGE) | \
				 BIT(IB_EVENT_SM_CHANGE) | BIT(IB_EVENT_CLIENT_REREGISTER))

static void ipoib_link_event(struct ib_event_handler *handler, struct ib_event *event)
{
	struct ipoib_iface *iface = container_of(handler, typeof(*iface), link.handler);
	struct ipoib_link *link = &iface->link;
	unsigned long flags;

	if (event->event != IB_EVENT_DEVICE_FATAL && event->element.port_num != iface->ctx.hca.port)
		return;
	ipoib_note(&iface->ctx, "port event: %s (%d)", ib_event_msg(event->event), event->event);

	spin_lock_irqsave(&link->event_lock, flags);
	link->events |= BIT(event->event);
	/* Drop the carrier here, so that a bond can fail over without waiting for the task. */
	if (link->events & IPOIB_EVENTS_DOWN) {
		WRITE_ONCE(link->interim, link->events & BIT(IB_EVENT_DEVICE_FATAL) ?
					  IPOIB_LINK_HCA_FAILED : IPOIB_LINK_PORT_DOWN);
		netif_carrier_off(iface->ctx.dev);
	}
	spin_unlock_irqrestore(&link->event_lock, flags);
	ipoib_task_kick_first(&link->task);
}

static void ipoib_link_carrier_on(struct ipoib_iface *iface)
{
	spin_lock_irq(&iface->link.event_lock);
	if (!(iface->link.events & IPOIB_EVENTS_DOWN)) {
		netif_carrier_on(iface->ctx.dev);
		WRITE_ONCE(iface->link.interim, IPOIB_LINK_STARTING);
	}
	spin_unlock_irq(&iface->link.event_lock);
}

/* Taking each transmit lock waits for any sender that still saw the carrier on. */
void ipoib_link_carrier_off(struct ipoib_iface *iface)
{
	struct net_device *dev = iface->ctx.dev;
	unsigned int i;

	netif_carrier_off(dev);
	for (i = 0; i < max(dev->real_num_tx_queues, iface->cm.channels.made); i++) {
		__netif_tx_lock_bh(netdev_get_tx_queue(dev, i));
		__netif_tx_unlock_bh(netdev_get_tx_queue(dev, i));
	}
}

static void ipoib_link_failed(struct ipoib_iface *iface, const char *action, int err)
{
	struct ipoib_link *link = &iface->link;

	ipoib_count(&iface->ctx, IPOIB_VERB_FAILURES);
	link->failed_action = action;
	ipoib_backoff_fail(&link->backoff, err, 8, 2000);
	ipoib_task_at(&link->task, link->backoff.until);
	ipoib_log(&iface->ctx, link->backoff.failures == 1 ? IPOIB_LEVEL_WARN : IPOIB_LEVEL_NOTE,
		  "cannot %s (%pe); retrying", action, ERR_PTR(err));
}

/* Closes all connections, but keeps paths and group memberships. */
static void ipoib_link_disconnect(struct ipoib_iface *iface, const char *why)
{
	ipoib_peers_disconnect(&iface->peers, why);
	ipoib_cm_stop(&iface->cm);
}

/* Turns the carrier off, closes all connections and resets the QP. Peers and groups are kept. */
static void ipoib_link_halt(struct ipoib_iface *iface)
{
	int err;

	ipoib_link_carrier_off(iface);
	ipoib_task_cancel(&iface->link.announcer);
	ipoib_link_disconnect(iface, "the link is down");
	/*
	 * A dead HCA can take a minute to fail a command. If the last run was already blocked
	 * by it, or by the interface being down, the QP is not stopped again.
	 */
	if (iface->link.hca_dead && iface->link.blocker <= IPOIB_BLOCKER_HCA)
		return;
	err = iface->ud->ops->stop(iface->ud);
	if (err)
		ipoib_link_failed(iface, "reset the datagram QP", err);
}

/* Drops all packets, peers and address handles, and stops the QP. Groups are kept. */
static void ipoib_link_suspend(struct ipoib_iface *iface)
{
	ipoib_link_carrier_off(iface);
	ipoib_peers_free_all(&iface->peers);
	ipoib_groups_suspend(&iface->groups);
	ipoib_link_halt(iface);
	ipoib_sa_stop(&iface->sa);
	ipoib_pmtu_flush(&iface->pmtu);
}

/* Suspends the link and leaves all groups: at close, or for a new GID, P_Key or broadcast group. */
static void ipoib_link_leave(struct ipoib_iface *iface)
{
	ipoib_link_suspend(iface);
	ipoib_groups_leave_all(&iface->groups);
}

static void ipoib_link_take_events(struct ipoib_iface *iface)
{
	struct ipoib_link *link = &iface->link;
	unsigned long events;

	spin_lock_irq(&link->event_lock);
	events = link->events;
	link->events = 0;
	spin_unlock_irq(&link->event_lock);
	if (!events)
		return;

	link->port_stale = true;
	ipoib_backoff_clear(&link->backoff);
	if (events & BIT(IB_EVENT_DEVICE_FATAL))
		link->hca_dead = true;
	else if (events & BIT(IB_EVENT_PORT_ACTIVE))
		link->hca_dead = false;

	/* The port may be active again by now, but the subnet's old state is no longer valid. */
	if (events & IPOIB_EVENTS_DOWN) {
		iface->ctx.port.state = IB_PORT_DOWN;
		ipoib_link_suspend(iface);
	}
	if (events & IPOIB_EVENTS_REROUTED) {
		ipoib_sa_port_event(&iface->sa);
		ipoib_paths_invalidate(&iface->paths);
	}
	ipoib_groups_retry(&iface->groups);
}

static bool ipoib_link_gids_have_changed(struct ipoib_iface *iface)
{
	struct ipoib_ctx *ctx = &iface->ctx;
	union ib_gid first;

	if (ipoib_port_has_gid(&ctx->hca, &ctx->port.gid) != ctx->port.has_gid)
		return true;
	return !rdma_query_gid(ctx->hca.device, ctx->hca.port, 0, &first) &&
	       first.global.subnet_prefix != ctx->port.gid.global.subnet_prefix;
}

/* No event reports that a port has trained or that an InfiniBand port's GIDs have changed. */
static bool ipoib_link_port_has_changed(struct ipoib_iface *iface)
{
	struct ipoib_ctx *ctx = &iface->ctx;
	struct ib_port_attr attr;

	if (ctx->port.state == IB_PORT_ACTIVE)
		return ipoib_link_gids_have_changed(iface);
	return !ib_query_port(ctx->hca.device, ctx->hca.port, &attr) &&
	       attr.state != ctx->port.state;
}

/*
 * Polls for changes that raise no event. An interface that is down still shows an address, so
 * an active port's GIDs are checked then too; that reads only ib_core's cache.
 */
static void ipoib_link_poll_port(struct ipoib_iface *iface)
{
	struct ipoib_link *link = &iface->link;

	if (link->hca_dead ||
	    (!link->up && !link->port_stale && iface->ctx.port.state != IB_PORT_ACTIVE))
		return;
	if (!link->port_stale && ipoib_link_port_has_changed(iface))
		link->port_stale = true;
	if (ipoib_groups_lost_gid(&iface->groups))
		ipoib_link_leave(iface);
	ipoib_task_after(&link->task, link->up ? HZ : 4 * HZ);
}

/* Logs limited membership. Not even ARP passes between limited members, so it is hard to spot. */
static void ipoib_link_read_membership(struct ipoib_iface *iface)
{
	struct ipoib_ctx *ctx = &iface->ctx;
	const struct ipoib_port *port = &ctx->port;
	bool limited;
	u16 pkey;

	if (!iface->link.up || port->state != IB_PORT_ACTIVE || port->pkey_index < 0 ||
	    ib_query_pkey(ctx->hca.device, ctx->hca.port, port->pkey_index, &pkey))
		return;
	limited = !(pkey & IPOIB_PKEY_FULL);
	if (limited && !ctx->port.limited)
		ipoib_info(ctx,
			   "the port is a limited member of partition %#06x, and reaches only its full members",
			   port->pkey);
	else if (!limited && ctx->port.limited)
		ipoib_info(ctx, "the port is now a full member of partition %#06x", port->pkey);
	ctx->port.limited = limited;
}

static void ipoib_link_read_port(struct ipoib_iface *iface)
{
	struct ipoib_ctx *ctx = &iface->ctx;
	struct ipoib_port port;
	int err;

	err = ipoib_port_read(&ctx->hca, &iface->config, &port);
	if (err) {
		ipoib_link_failed(iface, "read the port's state", err);
		return;
	}
	iface->link.port_stale = false;
	ipoib_note(ctx, "port is %s: LID %#x, MTU %u, GID %pI6c, P_Key %#06x at index %d",
		   ipoib_port_state_name(port.state), port.lid, port.mtu, &port.gid, port.pkey,
		   port.pkey_index);

	if (port.pkey != ctx->port.pkey || memcmp(&port.gid, &ctx->port.gid, sizeof(port.gid)))
		ipoib_link_leave(iface);
	else if (port.pkey_index != ctx->port.pkey_index)
		ipoib_link_suspend(iface);
	port.limited = ctx->port.limited;
	ctx->port = port;
	ipoib_link_read_membership(iface);
}

/* Paths and memberships belong to the port and are kept, so a new QP needs no SA. */
static int ipoib_link_release_qp(struct ipoib_ud *ud)
{
	struct ipoib_iface *iface = ipoib_priv(ud->ctx->dev);

	ipoib_link_disconnect(iface, "the datagram QP is being replaced");
	ipoib_listener_end(&iface->cm);
	return ipoib_groups_park(&iface->groups);
}

static void ipoib_link_leave_qp(struct ipoib_ud *ud)
{
	struct ipoib_iface *iface = ipoib_priv(ud->ctx->dev);

	ipoib_groups_park(&iface->groups);
}

static void ipoib_link_heard(struct ipoib_ud *ud, const struct ipoib_addr *sender, u16 lid,
			     bool answer)
{
	struct ipoib_iface *iface = ipoib_priv(ud->ctx->dev);

	ipoib_peers_heard(&iface->peers, sender, lid, answer);
}

static void ipoib_link_announced(struct ipoib_ud *ud, const struct ipoib_addr *sender)
{
	union ib_gid gid;

	memcpy(&gid, sender->gid, sizeof(gid));
	ipoib_path_doubt(&ipoib_priv(ud->ctx->dev)->paths, &gid);
}

static const struct ipoib_ud_client ipoib_link_ud_client = {
	.heard = ipoib_link_heard,
	.announced = ipoib_link_announced,
	.leave_qp = ipoib_link_leave_qp,
	.release_qp = ipoib_link_release_qp,
};

static void ipoib_link_rebuild(struct ipoib_iface *iface)
{
	int err = iface->ud->ops->rebuild(iface->ud);

	if (err)
		ipoib_link_failed(iface, "replace the datagram QP", err);
}

/* The broadcast group's MTU, capped by the port's maximum; before the first join, that maximum */
unsigned int ipoib_link_mtu(const struct ipoib_iface *iface)
{
	const struct ipoib_hca *hca = &iface->ctx.hca;

	return min_t(unsigned int, hca->max_mtu,
		     rdma_mtu_enum_to_int(hca->device, hca->port, iface->groups.inherited.mtu));
}

static struct ipoib_addr ipoib_link_broadcast(const struct ipoib_iface *iface)
{
	struct ipoib_addr usual = ipoib_broadcast_addr(iface->ctx.port.pkey);
	struct ipoib_addr chosen = iface->link.broadcast;

	ipoib_mgid_adopt_pkey(chosen.gid, usual.gid);
	return ipoib_addr_is_broadcast(&chosen) ? chosen : usual;
}

static struct ipoib_identity ipoib_link_identity(const struct ipoib_iface *iface)
{
	struct ipoib_identity identity = {
		.addr.flags_qpn = cpu_to_be32(iface->ud->qpn),
		.broadcast = ipoib_link_broadcast(iface),
		.group_mtu = ipoib_link_mtu(iface) - IPOIB_ENCAP_LEN,
		.pkey = iface->ctx.port.pkey,
	};

	/* Other Linux hosts never fall back to datagrams, so set the RC flag only if we accept. */
	if (iface->cm.limits.max_inbound)
		identity.addr.flags_qpn |= cpu_to_be32(IPOIB_FLAG_RC);
	memcpy(identity.addr.gid, &iface->ctx.port.gid, sizeof(identity.addr.gid));
	return identity;
}

static enum ipoib_blocker ipoib_link_precondition(struct ipoib_iface *iface)
{
	struct ipoib_link_facts facts = {
		.up = iface->link.up,
		.hca_dead = iface->link.hca_dead,
		.trained = iface->ctx.port.state > IB_PORT_DOWN,
		.active = iface->ctx.port.state == IB_PORT_ACTIVE,
		.has_pkey = iface->ctx.port.pkey_index >= 0,
		.has_gid = iface->ctx.port.has_gid,
		.qp_lost = iface->ud->ops->is_lost(iface->ud),
	};

	return ipoib_link_blocker(&facts);
}

static enum ipoib_blocker ipoib_link_bring_up(struct ipoib_iface *iface, bool may_retry)
{
	struct ipoib_ud_config config = {
		.port_mtu = iface->ctx.port.mtu,
		.mtu = min(ipoib_link_mtu(iface), iface->ctx.port.mtu),
		.qkey = be32_to_cpu(iface->groups.inherited.qkey),
		.pkey_index = iface->ctx.port.pkey_index,
	};
	struct ipoib_addr broadcast = ipoib_link_broadcast(iface);
	bool was_running = iface->ud->started;
	int err;

	if (!may_retry && !was_running)
		return IPOIB_BLOCKER_QP;
	err = iface->ud->ops->start(iface->ud, &config);
	if (err && err != -EINPROGRESS)
		ipoib_link_failed(iface, "start the datagram QP", err);
	if (err)
		return IPOIB_BLOCKER_QP;
	iface->paths.traffic_class = iface->groups.inherited.traffic_class;
	ipoib_listener_open(&iface->cm);
	if (!was_running)
		ipoib_groups_retry(&iface->groups);
	ipoib_groups_resume(&iface->groups, &broadcast);
	return ipoib_groups_can_broadcast(&iface->groups) ? IPOIB_BLOCKER_NONE :
							    IPOIB_BLOCKER_BROADCAST;
}

static void ipoib_link_announce(struct ipoib_task *task)
{
	struct ipoib_iface *iface = container_of(task, typeof(*iface), link.announcer);
	unsigned int done = iface->link.announcements++;

	ipoib_sync_notify_peers(&iface->sync);
	if (done + 1 < IPOIB_ANNOUNCEMENTS)
		ipoib_task_after(task, IPOIB_ANNOUNCE_GAP << done);
}

/* Peers get no event when our LID or QP number changes. */
static void ipoib_link_announce_changes(struct ipoib_iface *iface)
{
	struct ipoib_link *link = &iface->link;
	u32 qpn = iface->ud->qpn;

	if (link->known_lid && (link->known_lid != iface->ctx.port.lid || link->known_qpn != qpn)) {
		ipoib_note(&iface->ctx, "announcing LID %#x and QP %#x to peers",
			   iface->ctx.port.lid, qpn);
		link->announcements = 0;
		ipoib_task_kick(&link->announcer);
	}
	link->known_lid = iface->ctx.port.lid;
	link->known_qpn = qpn;
}

/* Asks for the netdev's addresses and MTU to be updated. Returns whether they are current. */
static bool ipoib_link_sync(struct ipoib_iface *iface)
{
	struct ipoib_identity identity = ipoib_link_identity(iface);

	iface->groups.list_current = ipoib_sync_request(&iface->sync, &identity);
	return iface->groups.list_current;
}

/* The carrier comes on only when the netdev is current, but stays on for a new MTU or QP number. */
static void ipoib_link_update_carrier(struct ipoib_iface *iface, enum ipoib_blocker blocker)
{
	bool ready = ipoib_backend_check(iface);

	ready &= ipoib_link_sync(iface);
	if (!ready && blocker == IPOIB_BLOCKER_NONE && !netif_carrier_ok(iface->ctx.dev))
		blocker = IPOIB_BLOCKER_SYNC;
	ipoib_link_set_blocker(iface, blocker);
	if (blocker != IPOIB_BLOCKER_NONE) {
		ipoib_link_carrier_off(iface);
		return;
	}
	ipoib_link_carrier_on(iface);
	ipoib_link_announce_changes(iface);
}

/* Does the work of the link's task at once. */
void ipoib_link_reconcile(struct ipoib_iface *iface)
{
	struct ipoib_link *link = &iface->link;
	enum ipoib_blocker blocker;
	u64 retry_at;
	bool may_retry;

	ipoib_link_take_events(iface);
	ipoib_link_poll_port(iface);
	may_retry = !link->hca_dead && !ipoib_backoff_defers(&link->backoff, &link->task);
	retry_at = link->backoff.until;
	if (may_retry && link->port_stale)
		ipoib_link_read_port(iface);
	if (may_retry && iface->ud->ops->is_lost(iface->ud))
		ipoib_link_rebuild(iface);

	blocker = ipoib_link_precondition(iface);
	if (blocker == IPOIB_BLOCKER_NONE)
		blocker = ipoib_link_bring_up(iface, may_retry);
	else if (blocker == IPOIB_BLOCKER_QP)
		ipoib_link_halt(iface);
	else
		ipoib_link_suspend(iface);
	ipoib_link_update_carrier(iface, blocker);

	if (may_retry && link->backoff.failures && link->backoff.until == retry_at) {
		ipoib_info(&iface->ctx, "the HCA works again");
		ipoib_backoff_clear(&link->backoff);
	}
}

static void ipoib_link_run(struct ipoib_task *task)
{
	ipoib_link_reconcile(container_of(task, struct ipoib_iface, link.task));
}

int ipoib_link_open(struct ipoib_iface *iface)
{
	struct ipoib_link *link = &iface->link;
	int err;

	ipoib_lock(&iface->ctx);
	err = iface->ud->ops->open(iface->ud);
	if (!err) {
		ipoib_note(&iface->ctx, "interface up");
		link->up = true;
		link->hca_dead = false;
		link->port_stale = true;
		ipoib_backoff_clear(&link->backoff);
		ipoib_backend_restart(iface);
		/*
		 * The task reports only when its run ends, which a slow HCA can put off. Until then
		 * monitoring sees what the port last lacked, or else that the QP has yet to start.
		 */
		ipoib_link_publish_state(iface, min_t(int, ipoib_link_precondition(iface),
						      IPOIB_BLOCKER_QP));
		ipoib_task_kick_first(&link->task);
	}
	ipoib_unlock(&iface->ctx);
	return err;
}

void ipoib_link_close(struct ipoib_iface *iface)
{
	ipoib_lock(&iface->ctx);
	iface->link.up = false;
	ipoib_backend_restart(iface);
	ipoib_link_set_blocker(iface, IPOIB_BLOCKER_ADMIN_DOWN);
	ipoib_link_leave(iface);
	iface->ud->ops->close(iface->ud);
	ipoib_unlock(&iface->ctx);
}

/* Changes the interface's GUID. On return the netdev has the new address. */
void ipoib_link_set_guid(struct ipoib_iface *iface, __be64 guid)
{
	ASSERT_RTNL();
	ipoib_lock(&iface->ctx);
	ipoib_link_leave(iface);
	iface->config.guid = guid;
	iface->ctx.port.gid.global.interface_id = guid;
	iface->ctx.port.has_gid = false;
	iface->link.port_stale = true;
	ipoib_link_sync(iface);
	ipoib_unlock(&iface->ctx);
	ipoib_sync_now(&iface->sync);
}

/*
 * Adopts a broadcast address that the administrator has set. The net core writes it straight
 * into the netdev, so the old one is restored first; ipoib_sync_now() then changes it
 * together with the multicast addresses that were derived from it.
 */
void ipoib_link_follow_broadcast(struct ipoib_iface *iface)
{
	const struct ipoib_addr *applied = &iface->sync.applied.broadcast;
	struct ipoib_addr chosen;

	ASSERT_RTNL();
	memcpy(&chosen, iface->ctx.dev->broadcast, sizeof(chosen));
	if (ipoib_addr_equal(&chosen, applied))
		return;
	memcpy(iface->ctx.dev->broadcast, applied, sizeof(*applied));
	if (!ipoib_addr_is_broadcast(&chosen)) {
		ipoib_warn(&iface->ctx,
			   "broadcast address refused: it must start 00:ff:ff:ff:ff:1S:40:1b");
		return;
	}
	ipoib_mgid_adopt_pkey(chosen.gid, applied->gid);
	if (ipoib_addr_equal(&chosen, applied))
		return;

	ipoib_lock(&iface->ctx);
	ipoib_link_leave(iface);
	iface->link.broadcast = chosen;
	ipoib_link_sync(iface);
	ipoib_unlock(&iface->ctx);
	ipoib_sync_now(&iface->sync);
}

/**
 * ipoib_link_resize() - change the sizes of the datagram rings
 * @iface: the interface
 * @sizes: the new sizes
 *
 * Context: the RTNL. Takes the mutex.
 * Return: 0, or a negative errno, in which case the old rings are kept.
 */
int ipoib_link_resize(struct ipoib_iface *iface, struct ipoib_ring_sizes sizes)
{
	int err;

	ASSERT_RTNL();
	ipoib_lock(&iface->ctx);
	err = iface->ud->ops->resize(iface->ud, sizes);
	if (!err)
		ipoib_note(&iface->ctx, "rings of %u sends and %u receives", sizes.send,
			   sizes.recv);
	ipoib_link_reconcile(iface);
	ipoib_unlock(&iface->ctx);
	ipoib_sync_now(&iface->sync);
	return err;
}

static int ipoib_link_init_tables(struct ipoib_iface *iface)
{
	int err;

	err = ipoib_sources_init(&iface->sources, &iface->channel.recv_cq);
	if (err)
		return err;
	err = ipoib_paths_init(&iface->paths, &iface->sa, iface->ud);
	if (err)
		goto clean_sources;
	err = ipoib_peers_init(&iface->peers, iface->ud, &iface->cm, &iface->paths);
	if (err)
		goto clean_paths;
	err = ipoib_groups_init(&iface->groups, &iface->sa, iface->ud, &iface->link.task);
	if (!err)
		return 0;

	ipoib_peers_cleanup(&iface->peers);
clean_paths:
	ipoib_paths_cleanup(&iface->paths);
clean_sources:
	ipoib_sources_cleanup(&iface->sources);
	return err;
}

static int ipoib_link_init_locked(struct ipoib_iface *iface)
{
	struct ipoib_task *task = &iface->link.task;
	struct ipoib_identity identity;
	struct ipoib_ud *ud;
	int err;

	err = ipoib_port_read(&iface->ctx.hca, &iface->config, &iface->ctx.port);
	if (err)
		return err;
	ud = ipoib_ud_create(&iface->channel, &iface->sources, &iface->pmtu, &ipoib_link_ud_client,
			     task);
	if (IS_ERR(ud))
		return PTR_ERR(ud);
	iface->ud = ud;
	if (iface->accel)
		ipoib_accel_init(iface->accel, ud, &iface->channel, &iface->pmtu);
	ipoib_sa_init(&iface->sa, &iface->ctx);
	ipoib_pmtu_init(&iface->pmtu, &iface->ctx);
	ipoib_cm_init(&iface->cm, ud, &iface->paths, &iface->pmtu);
	err = ipoib_link_init_tables(iface);
	if (err) {
		ud->ops->destroy(ud);
		return err;
	}

	identity = ipoib_link_identity(iface);
	ipoib_sync_init(&iface->sync, &iface->ctx, task, &identity);
	return 0;
}

/* Initialises the link and all layers below it, and gives the netdev its addresses. */
int ipoib_link_init(struct ipoib_iface *iface)
{
	struct ipoib_link *link = &iface->link;
	int err;

	ipoib_task_init(&link->task, &iface->ctx.scheduler, ipoib_link_run);
	ipoib_task_init(&link->announcer, &iface->ctx.scheduler, ipoib_link_announce);
	spin_lock_init(&link->event_lock);
	link->state = IPOIB_LINK_DOWN;
	memcpy(&link->broadcast, iface->ctx.dev->broadcast, sizeof(link->broadcast));
	INIT_IB_EVENT_HANDLER(&link->handler, iface->ctx.hca.device, ipoib_link_event);
	netif_carrier_off(iface->ctx.dev);

	ipoib_lock(&iface->ctx);
	err = ipoib_link_init_locked(iface);
	if (err) {
		/* An event of the QP or its CQs may have scheduled the task. */
		ipoib_scheduler_close(&iface->ctx.scheduler);
		ipoib_task_cancel(&link->task);
	}
	ipoib_unlock(&iface->ctx);
	if (err)
		ipoib_scheduler_cleanup(&iface->ctx.scheduler);
	return err;
}

/* Starts following the port, once the netdev is registered and can be changed. */
void ipoib_link_start(struct ipoib_iface *iface)
{
	if (iface->backend.reason)
		ipoib_info(&iface->ctx, "using plain verbs, because %s", iface->backend.reason);
	ib_register_event_handler(&iface->link.handler);
	ipoib_lock(&iface->ctx);
	iface->link.port_stale = true;
	ipoib_unlock(&iface->ctx);
	ipoib_task_kick_first(&iface->link.task);
}

/* Undoes ipoib_link_init() and ipoib_link_start(). The interface must be down. */
void ipoib_link_cleanup(struct ipoib_iface *iface)
{
	ib_unregister_event_handler(&iface->link.handler);

	ipoib_lock(&iface->ctx);
	ipoib_scheduler_close(&iface->ctx.scheduler);
	ipoib_listener_end(&iface->cm);
	ipoib_groups_cleanup(&iface->groups);
	ipoib_peers_cleanup(&iface->peers);
	ipoib_paths_cleanup(&iface->paths);
	ipoib_sa_stop(&iface->sa);
	iface->ud->ops->destroy(iface->ud);
	ipoib_sources_cleanup(&iface->sources);
	ipoib_task_cancel(&iface->link.task);
	ipoib_unlock(&iface->ctx);
	ipoib_scheduler_cleanup(&iface->ctx.scheduler);
}
