// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <rdma/ib_cache.h>

#include "ipoib.h"

/*
 * The qdisc lags behind the carrier, and switches and the SA behind a new LID,
 * so an announcement is repeated, at doubling gaps, for about four seconds.
 */
#define IPOIB_ANNOUNCEMENTS	8
#define IPOIB_ANNOUNCE_GAP	(HZ / 32)

/*
 * A port takes a moment to train and to be configured, which is no news. Once the
 * log knows of an outage, its next stage gets as long as an SM's usual sweep.
 */
#define IPOIB_FIRST_GRACE	(2 * HZ)
#define IPOIB_LATER_GRACE	(15 * HZ)

#define IPOIB_EVENTS_DOWN	(BIT(IB_EVENT_PORT_ERR) | BIT(IB_EVENT_DEVICE_FATAL))
#define IPOIB_EVENTS_REROUTED	(BIT(IB_EVENT_PORT_ACTIVE) | BIT(IB_EVENT_LID_CHANGE) | \
				 BIT(IB_EVENT_SM_CHANGE) | BIT(IB_EVENT_CLIENT_REREGISTER))

static void ipoib_link_event(struct ib_event_handler *handler, struct ib_event *event)
{
	struct ipoib_iface *iface = container_of(handler, typeof(*iface), link.handler);
	struct ipoib_link *link = &iface->link;
	unsigned long flags;

	if (event->event != IB_EVENT_DEVICE_FATAL && event->element.port_num != iface->hca.port)
		return;
	ipoib_note(iface, "port event: %s (%d)", ib_event_msg(event->event), event->event);

	spin_lock_irqsave(&link->event_lock, flags);
	link->events |= BIT(event->event);
	/* A bond should not have to wait for the reconciler. */
	if (link->events & IPOIB_EVENTS_DOWN)
		netif_carrier_off(iface->dev);
	spin_unlock_irqrestore(&link->event_lock, flags);
	ipoib_task_rush(&link->task);
}

static void ipoib_link_carrier_on(struct ipoib_iface *iface)
{
	spin_lock_irq(&iface->link.event_lock);
	if (!(iface->link.events & IPOIB_EVENTS_DOWN))
		netif_carrier_on(iface->dev);
	spin_unlock_irq(&iface->link.event_lock);
}

/* Taking the transmit lock waits out a packet that still saw the carrier. */
static void ipoib_link_carrier_off(struct ipoib_iface *iface)
{
	ipoib_tx_lock(iface);
	netif_carrier_off(iface->dev);
	ipoib_tx_unlock(iface);
}

static void ipoib_link_failed(struct ipoib_iface *iface, const char *action, int err)
{
	struct ipoib_link *link = &iface->link;

	ipoib_count(iface, IPOIB_VERB_FAILURES);
	link->failed_action = action;
	ipoib_backoff_fail(&link->backoff, err, 8, 2000);
	ipoib_task_at(&link->task, link->backoff.until);
	ipoib_log(iface, link->backoff.failures == 1 ? IPOIB_LEVEL_WARN : IPOIB_LEVEL_NOTE,
		  "cannot %s (%pe); retrying", action, ERR_PTR(err));
}

/* Ends all that uses the CQs, and keeps what the SA has told us. */
static void ipoib_link_disconnect(struct ipoib_iface *iface, const char *why)
{
	ipoib_peers_disconnect(iface, why);
	ipoib_listener_close(iface);
}

static void ipoib_link_halt(struct ipoib_iface *iface)
{
	int err;

	ipoib_link_carrier_off(iface);
	ipoib_task_cancel(&iface->link.announcer);
	ipoib_link_disconnect(iface, "the link is down");
	/* A dead HCA can take a minute to fail a command, so it is not asked again. */
	if (iface->link.hca_dead && iface->link.blocker <= IPOIB_BLOCKER_HCA)
		return;
	err = ipoib_udqp_stop(iface);
	if (err)
		ipoib_link_failed(iface, "reset the datagram QP", err);
}

/* Lets go of every packet and every address on the subnet. */
static void ipoib_link_suspend(struct ipoib_iface *iface)
{
	ipoib_link_carrier_off(iface);
	ipoib_peers_flush(iface);
	ipoib_groups_suspend(iface);
	ipoib_link_halt(iface);
	ipoib_sa_stop(iface);
	ipoib_pmtu_flush(iface);
}

/* The interface is about to be on another link altogether. */
static void ipoib_link_leave(struct ipoib_iface *iface)
{
	ipoib_link_suspend(iface);
	ipoib_groups_flush(iface);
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

	/* The port may be active again by now, but nothing has survived. */
	if (events & IPOIB_EVENTS_DOWN) {
		iface->port.state = IB_PORT_DOWN;
		ipoib_link_suspend(iface);
	}
	if (events & IPOIB_EVENTS_REROUTED) {
		ipoib_sa_port_event(iface);
		ipoib_paths_invalidate(iface);
	}
	ipoib_groups_retry(iface);
}

static bool ipoib_link_gids_have_changed(struct ipoib_iface *iface)
{
	union ib_gid first;

	if (ipoib_port_has_gid(&iface->hca, &iface->port.gid) != iface->port.has_gid)
		return true;
	return !rdma_query_gid(iface->hca.device, iface->hca.port, 0, &first) &&
	       first.global.subnet_prefix != iface->port.gid.global.subnet_prefix;
}

/* No event tells that a port has trained, or that an InfiniBand port's GIDs have changed. */
static bool ipoib_link_has_moved(struct ipoib_iface *iface)
{
	struct ib_port_attr attr;

	if (iface->port.state == IB_PORT_ACTIVE)
		return ipoib_link_gids_have_changed(iface);
	return !ib_query_port(iface->hca.device, iface->hca.port, &attr) &&
	       attr.state != iface->port.state;
}

/* An interface that is down still shows an address. Checking that costs the HCA nothing. */
static void ipoib_link_watch(struct ipoib_iface *iface)
{
	if (iface->link.hca_dead ||
	    (!iface->link.up && !iface->link.port_stale && iface->port.state != IB_PORT_ACTIVE))
		return;
	if (!iface->link.port_stale && ipoib_link_has_moved(iface))
		iface->link.port_stale = true;
	if (ipoib_groups_lost_gid(iface))
		ipoib_link_leave(iface);
	ipoib_task_after(&iface->link.task, iface->link.up ? HZ : 4 * HZ);
}

/* Between two limited members not even ARP gets through, so nothing else would tell. */
static void ipoib_link_read_membership(struct ipoib_iface *iface)
{
	const struct ipoib_port *port = &iface->port;
	bool limited;
	u16 pkey;

	if (!iface->link.up || port->state != IB_PORT_ACTIVE || port->pkey_index < 0 ||
	    ib_query_pkey(iface->hca.device, iface->hca.port, port->pkey_index, &pkey))
		return;
	limited = !(pkey & IPOIB_PKEY_FULL);
	if (limited && !iface->link.limited)
		ipoib_info(iface,
			   "the port is a limited member of partition %#06x, and reaches only its full members",
			   port->pkey);
	else if (!limited && iface->link.limited)
		ipoib_info(iface, "the port is now a full member of partition %#06x", port->pkey);
	iface->link.limited = limited;
}

static void ipoib_link_read_port(struct ipoib_iface *iface)
{
	struct ipoib_port port;
	int err;

	err = ipoib_port_read(&iface->hca, &iface->config, &port);
	if (err) {
		ipoib_link_failed(iface, "read the port's state", err);
		return;
	}
	iface->link.port_stale = false;
	ipoib_note(iface, "port is %s: LID %#x, MTU %u, GID %pI6c, P_Key %#06x at index %d",
		   ipoib_port_state_name(port.state), port.lid, port.mtu, &port.gid, port.pkey,
		   port.pkey_index);

	if (port.pkey != iface->port.pkey || memcmp(&port.gid, &iface->port.gid, sizeof(port.gid)))
		ipoib_link_leave(iface);
	else if (port.pkey_index != iface->port.pkey_index)
		ipoib_link_suspend(iface);
	iface->port = port;
	ipoib_link_read_membership(iface);
}

/* Consumes @hw. Paths and memberships belong to the port, so this needs no SA. */
static int ipoib_link_replace_qp(struct ipoib_iface *iface, struct ipoib_udhw *hw)
{
	int err;

	ipoib_link_disconnect(iface, "the datagram QP is being replaced");
	ipoib_listener_end(iface);
	err = ipoib_groups_release_qp(iface) ?: ipoib_udqp_replace(iface, hw);
	if (err) {
		ipoib_udhw_discard(iface, hw);
		return err;
	}
	ipoib_count(iface, IPOIB_QP_REBUILDS);
	ipoib_info(iface, "the datagram QP is now %#x", hw->qp->qp_num);
	return 0;
}

static void ipoib_link_rebuild(struct ipoib_iface *iface)
{
	struct ipoib_udhw hw;
	int err;

	err = ipoib_udqp_prepare(iface, &hw, iface->udqp.hw.capacity) ?:
	      ipoib_link_replace_qp(iface, &hw);
	if (err)
		ipoib_link_failed(iface, "replace the datagram QP", err);
}

/* The longest frame on the link, or until that is known, that the port can do */
static unsigned int ipoib_link_mtu(const struct ipoib_iface *iface)
{
	const struct ipoib_hca *hca = &iface->hca;

	return min_t(unsigned int, hca->max_mtu,
		     rdma_mtu_enum_to_int(hca->device, hca->port, iface->groups.inherited.mtu));
}

static struct ipoib_addr ipoib_link_broadcast(const struct ipoib_iface *iface)
{
	struct ipoib_addr usual = ipoib_broadcast_addr(iface->port.pkey);
	struct ipoib_addr chosen = iface->link.broadcast;

	ipoib_mgid_adopt_pkey(chosen.gid, usual.gid);
	return ipoib_addr_is_broadcast(&chosen) ? chosen : usual;
}

static struct ipoib_identity ipoib_link_identity(const struct ipoib_iface *iface)
{
	struct ipoib_identity identity = {
		.addr.flags_qpn = cpu_to_be32(iface->udqp.hw.qp->qp_num),
		.broadcast = ipoib_link_broadcast(iface),
		.group_mtu = ipoib_link_mtu(iface) - IPOIB_ENCAP_LEN,
		.pkey = iface->port.pkey,
	};

	/* Other Linux hosts never fall back to datagrams, so promise only what is so. */
	if (iface->rc.max_inbound)
		identity.addr.flags_qpn |= cpu_to_be32(IPOIB_FLAG_RC);
	memcpy(identity.addr.gid, &iface->port.gid, sizeof(identity.addr.gid));
	return identity;
}

static enum ipoib_blocker ipoib_link_precondition(struct ipoib_iface *iface)
{
	struct ipoib_link_facts facts = {
		.up = iface->link.up,
		.hca_dead = iface->link.hca_dead,
		.trained = iface->port.state > IB_PORT_DOWN,
		.active = iface->port.state == IB_PORT_ACTIVE,
		.has_pkey = iface->port.pkey_index >= 0,
		.has_gid = iface->port.has_gid,
		.qp_lost = ipoib_udqp_is_lost(iface),
	};

	return ipoib_link_blocker(&facts);
}

static enum ipoib_blocker ipoib_link_bring_up(struct ipoib_iface *iface, bool may_retry)
{
	struct ipoib_udqp_config config = {
		.buffer_size = ipoib_buffer_size(iface->port.mtu),
		.mtu = min(ipoib_link_mtu(iface), iface->port.mtu),
		.qkey = be32_to_cpu(iface->groups.inherited.qkey),
		.pkey_index = iface->port.pkey_index,
	};
	struct ipoib_addr broadcast = ipoib_link_broadcast(iface);
	bool was_running = iface->udqp.started;
	int err;

	if (!may_retry && !was_running)
		return IPOIB_BLOCKER_QP;
	err = ipoib_udqp_reconcile(iface, &config);
	if (err) {
		ipoib_link_failed(iface, "start the datagram QP", err);
		return IPOIB_BLOCKER_QP;
	}
	iface->traffic_class = iface->groups.inherited.traffic_class;
	ipoib_listener_open(iface);
	if (!was_running)
		ipoib_groups_retry(iface);
	ipoib_groups_resume(iface, &broadcast);
	return ipoib_groups_can_broadcast(iface) ? IPOIB_BLOCKER_NONE : IPOIB_BLOCKER_BROADCAST;
}

/* Why the carrier is off */
const char *ipoib_link_explain(const struct ipoib_iface *iface)
{
	static const char * const text[] = {
		[IPOIB_BLOCKER_ADMIN_DOWN] = "the interface is down",
		[IPOIB_BLOCKER_HCA] =
			"the HCA has reported a fatal error; reset it or reload its driver",
		[IPOIB_BLOCKER_PORT] = "the port is down; check the cable and the switch",
		[IPOIB_BLOCKER_SM] =
			"the port has a link but is not active; check that an SM is running",
		[IPOIB_BLOCKER_PKEY] = "the port lacks the P_Key; check the SM's partitions",
		[IPOIB_BLOCKER_GID] = "the port lacks the address's GUID; check the SM's aliases",
		[IPOIB_BLOCKER_QP] = "the datagram QP is not running",
		[IPOIB_BLOCKER_BROADCAST] = "the broadcast group is not joined",
		[IPOIB_BLOCKER_SYNC] = "a new MTU or address is being applied",
	};

	return text[iface->link.blocker];
}

/* Whether the carrier is off because the SM's configuration does not match ours */
bool ipoib_link_is_mismatched(struct ipoib_iface *iface)
{
	const struct ipoib_group *broadcast;
	enum ipoib_blocker blocker;
	bool refused;

	ipoib_lock(iface);
	blocker = iface->link.blocker;
	broadcast = iface->groups.broadcast;
	refused = blocker == IPOIB_BLOCKER_BROADCAST && broadcast && ipoib_group_refused(broadcast);
	ipoib_unlock(iface);
	return refused || blocker == IPOIB_BLOCKER_PKEY || blocker == IPOIB_BLOCKER_GID;
}

/* The QP and the broadcast group log their own failures. */
static bool ipoib_blocker_is_news(enum ipoib_blocker blocker)
{
	return blocker >= IPOIB_BLOCKER_HCA && blocker <= IPOIB_BLOCKER_GID;
}

static void ipoib_link_tell(struct ipoib_iface *iface, enum ipoib_level level)
{
	if (iface->link.blocker == IPOIB_BLOCKER_PKEY)
		ipoib_log(iface, level, "no carrier on P_Key %#06x: %s", iface->port.pkey,
			  ipoib_link_explain(iface));
	else
		ipoib_log(iface, level, "no carrier: %s", ipoib_link_explain(iface));
}

/* The jiffies that @blocker may last without a word, if it follows the present one */
static unsigned long ipoib_link_grace(const struct ipoib_link *link, enum ipoib_blocker blocker)
{
	if (link->blocker == IPOIB_BLOCKER_NONE ||
	    (blocker != IPOIB_BLOCKER_PORT && blocker != IPOIB_BLOCKER_SM))
		return 0;
	return link->told ? IPOIB_LATER_GRACE : IPOIB_FIRST_GRACE;
}

/* The log gets each lasting cause of an outage once, and the journal every step. */
static void ipoib_link_report(struct ipoib_iface *iface, enum ipoib_blocker blocker)
{
	struct ipoib_link *link = &iface->link;
	bool changed = blocker != link->blocker;

	if (changed)
		link->tell_at = get_jiffies_64() + ipoib_link_grace(link, blocker);
	link->blocker = blocker;

	if (ipoib_blocker_is_news(blocker) && ipoib_is_due(link->tell_at) &&
	    !__test_and_set_bit(blocker, &link->told))
		ipoib_link_tell(iface, IPOIB_LEVEL_WARN);
	else if (changed && blocker == IPOIB_BLOCKER_NONE)
		ipoib_log(iface, link->told ? IPOIB_LEVEL_INFO : IPOIB_LEVEL_NOTE, "carrier on");
	else if (changed)
		ipoib_link_tell(iface, IPOIB_LEVEL_NOTE);
	if (blocker == IPOIB_BLOCKER_NONE || blocker == IPOIB_BLOCKER_ADMIN_DOWN)
		link->told = 0;
}

static void ipoib_link_announce(struct ipoib_task *task)
{
	struct ipoib_iface *iface = container_of(task, typeof(*iface), link.announcer);
	unsigned int done = iface->link.announcements++;

	ipoib_sync_notify_peers(iface);
	if (done + 1 < IPOIB_ANNOUNCEMENTS)
		ipoib_task_after(task, IPOIB_ANNOUNCE_GAP << done);
}

/* Peers get no event when our LID or QP number changes. */
static void ipoib_link_announce_changes(struct ipoib_iface *iface)
{
	struct ipoib_link *link = &iface->link;
	u32 qpn = iface->udqp.hw.qp->qp_num;

	if (link->known_lid && (link->known_lid != iface->port.lid || link->known_qpn != qpn)) {
		ipoib_note(iface, "announcing LID %#x and QP %#x to peers", iface->port.lid, qpn);
		link->announcements = 0;
		ipoib_task_kick(&link->announcer);
	}
	link->known_lid = iface->port.lid;
	link->known_qpn = qpn;
}

/* Returns whether the stack knows the link as it is. */
static bool ipoib_link_sync(struct ipoib_iface *iface)
{
	struct ipoib_identity identity = ipoib_link_identity(iface);

	return ipoib_sync_request(iface, &identity);
}

/* A carrier that is on does not fall for a new MTU or QP number. */
static void ipoib_link_settle(struct ipoib_iface *iface, enum ipoib_blocker blocker)
{
	if (!ipoib_link_sync(iface) && blocker == IPOIB_BLOCKER_NONE &&
	    !netif_carrier_ok(iface->dev))
		blocker = IPOIB_BLOCKER_SYNC;
	ipoib_link_report(iface, blocker);
	if (blocker != IPOIB_BLOCKER_NONE) {
		ipoib_link_carrier_off(iface);
		return;
	}
	ipoib_link_carrier_on(iface);
	ipoib_link_announce_changes(iface);
}

static void ipoib_link_run(struct ipoib_task *task)
{
	struct ipoib_iface *iface = container_of(task, typeof(*iface), link.task);
	struct ipoib_link *link = &iface->link;
	enum ipoib_blocker blocker;
	u64 retry_at;
	bool may_retry;

	ipoib_link_take_events(iface);
	ipoib_link_watch(iface);
	may_retry = !link->hca_dead && !ipoib_backoff_defers(&link->backoff, task);
	retry_at = link->backoff.until;
	if (may_retry && link->port_stale)
		ipoib_link_read_port(iface);
	if (may_retry && ipoib_udqp_is_lost(iface))
		ipoib_link_rebuild(iface);
	if (iface->rc.senders && ipoib_cq_failed(&iface->conn_cq))
		ipoib_peers_kick(iface);

	blocker = ipoib_link_precondition(iface);
	if (blocker == IPOIB_BLOCKER_NONE)
		blocker = ipoib_link_bring_up(iface, may_retry);
	else if (blocker == IPOIB_BLOCKER_QP)
		ipoib_link_halt(iface);
	else
		ipoib_link_suspend(iface);
	ipoib_link_settle(iface, blocker);

	if (may_retry && link->backoff.failures && link->backoff.until == retry_at) {
		ipoib_info(iface, "the HCA works again");
		ipoib_backoff_clear(&link->backoff);
	}
}

int ipoib_link_open(struct ipoib_iface *iface)
{
	struct ipoib_link *link = &iface->link;
	int err;

	ipoib_lock(iface);
	err = ipoib_udqp_open(iface);
	if (!err) {
		ipoib_note(iface, "interface up");
		link->up = true;
		link->hca_dead = false;
		link->port_stale = true;
		ipoib_backoff_clear(&link->backoff);
		ipoib_task_rush(&link->task);
	}
	ipoib_unlock(iface);
	return err;
}

void ipoib_link_close(struct ipoib_iface *iface)
{
	ipoib_lock(iface);
	iface->link.up = false;
	ipoib_link_report(iface, IPOIB_BLOCKER_ADMIN_DOWN);
	ipoib_link_leave(iface);
	ipoib_udqp_close(iface);
	ipoib_unlock(iface);
}

/* Under the RTNL. On return the netdev has the new address. */
void ipoib_link_set_guid(struct ipoib_iface *iface, __be64 guid)
{
	ipoib_lock(iface);
	ipoib_link_leave(iface);
	iface->config.guid = guid;
	iface->port.gid.global.interface_id = guid;
	iface->port.has_gid = false;
	iface->link.port_stale = true;
	ipoib_link_sync(iface);
	ipoib_unlock(iface);
	ipoib_sync_now(iface);
}

/*
 * Under the RTNL. The core writes a new broadcast address straight into the netdev.
 * The old one is put back first, so that the stack can withdraw the groups made from it.
 */
void ipoib_link_follow_broadcast(struct ipoib_iface *iface)
{
	const struct ipoib_addr *shown = &iface->sync.shown.broadcast;
	struct ipoib_addr chosen;

	memcpy(&chosen, iface->dev->broadcast, sizeof(chosen));
	if (ipoib_addr_equal(&chosen, shown))
		return;
	memcpy(iface->dev->broadcast, shown, sizeof(*shown));
	if (!ipoib_addr_is_broadcast(&chosen)) {
		ipoib_warn(iface, "broadcast address refused: it must start 00:ff:ff:ff:ff:1S:40:1b");
		return;
	}
	ipoib_mgid_adopt_pkey(chosen.gid, shown->gid);
	if (ipoib_addr_equal(&chosen, shown))
		return;

	ipoib_lock(iface);
	ipoib_link_leave(iface);
	iface->link.broadcast = chosen;
	ipoib_link_sync(iface);
	ipoib_unlock(iface);
	ipoib_sync_now(iface);
}

static int ipoib_link_make_room(struct ipoib_iface *iface, struct ipoib_ring_sizes sizes)
{
	struct ipoib_ring_sizes capacity = iface->udqp.hw.capacity;
	struct ipoib_udhw hw;

	if (ipoib_udqp_fits(iface, sizes))
		return 0;
	capacity.send = max(capacity.send, sizes.send);
	capacity.recv = max(capacity.recv, sizes.recv);
	return ipoib_udqp_prepare(iface, &hw, capacity) ?: ipoib_link_replace_qp(iface, &hw);
}

/* Under the RTNL. All that is new is made first, so a failure keeps the old rings. */
int ipoib_link_resize(struct ipoib_iface *iface, struct ipoib_ring_sizes sizes)
{
	struct ipoib_ud_rings *rings = NULL;
	int err;

	if (netif_running(iface->dev)) {
		rings = ipoib_ud_rings_alloc(iface, sizes.send, sizes.recv);
		if (!rings)
			return -ENOMEM;
	}

	ipoib_lock(iface);
	err = ipoib_link_make_room(iface, sizes) ?: ipoib_udqp_resize(iface, sizes, rings);
	if (err)
		ipoib_ud_rings_free(rings);
	else
		ipoib_note(iface, "rings of %u sends and %u receives", sizes.send, sizes.recv);
	ipoib_link_run(&iface->link.task);
	ipoib_unlock(iface);
	ipoib_sync_now(iface);
	return err;
}

static int ipoib_link_init_locked(struct ipoib_iface *iface)
{
	struct ipoib_task *task = &iface->link.task;
	struct ipoib_identity identity;
	int err;

	ipoib_ah_reaper_init(iface);
	ipoib_sa_init(iface);
	ipoib_pmtu_init(iface);
	ipoib_listener_init(iface);
	err = ipoib_port_read(&iface->hca, &iface->config, &iface->port) ?:
	      ipoib_peers_init(iface);
	if (err)
		return err;
	err = ipoib_groups_init(iface, task);
	if (err)
		goto clean_peers;
	err = ipoib_udqp_init(iface, task);
	if (err)
		goto clean_groups;

	identity = ipoib_link_identity(iface);
	ipoib_sync_init(iface, task, &identity);
	return 0;

clean_groups:
	ipoib_groups_cleanup(iface);
clean_peers:
	ipoib_peers_cleanup(iface);
	return err;
}

/* Makes everything below the link, and gives the netdev its addresses. */
int ipoib_link_init(struct ipoib_iface *iface)
{
	struct ipoib_link *link = &iface->link;
	int err;

	ipoib_scheduler_init(&iface->scheduler);
	ipoib_task_init(&link->task, &iface->scheduler, ipoib_link_run);
	ipoib_task_init(&link->announcer, &iface->scheduler, ipoib_link_announce);
	spin_lock_init(&link->event_lock);
	memcpy(&link->broadcast, iface->dev->broadcast, sizeof(link->broadcast));
	INIT_IB_EVENT_HANDLER(&link->handler, iface->hca.device, ipoib_link_event);
	netif_carrier_off(iface->dev);

	ipoib_lock(iface);
	err = ipoib_link_init_locked(iface);
	ipoib_unlock(iface);
	return err;
}

/* Starts following the port, once the netdev is registered and can be changed. */
void ipoib_link_start(struct ipoib_iface *iface)
{
	ib_register_event_handler(&iface->link.handler);
	ipoib_lock(iface);
	iface->link.port_stale = true;
	ipoib_unlock(iface);
	ipoib_task_rush(&iface->link.task);
}

/* The interface is down. */
void ipoib_link_cleanup(struct ipoib_iface *iface)
{
	ib_unregister_event_handler(&iface->link.handler);

	ipoib_lock(iface);
	ipoib_scheduler_close(&iface->scheduler);
	ipoib_listener_end(iface);
	ipoib_groups_cleanup(iface);
	ipoib_peers_cleanup(iface);
	ipoib_sa_stop(iface);
	ipoib_udqp_cleanup(iface);
	ipoib_ah_reaper_cleanup(iface);
	ipoib_task_cancel(&iface->link.task);
	ipoib_unlock(iface);
	ipoib_scheduler_cleanup(&iface->scheduler);
}
