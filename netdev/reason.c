// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Explains why the carrier is off, and decides when to log it. */
#include "ipoib.h"

/*
 * A port normally takes a moment to train and be configured, so that is not logged at once.
 * After an outage has been logged, its next stage may last for an SM's usual sweep first.
 */
#define IPOIB_FIRST_GRACE	(2 * HZ)
#define IPOIB_LATER_GRACE	(15 * HZ)

/* Describes why the carrier is off. Must not be called for IPOIB_BLOCKER_NONE. */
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

	ipoib_assert_locked(&iface->ctx);
	return text[iface->link.blocker];
}

const char *ipoib_link_state_name(enum ipoib_link_state state)
{
	static const char * const words[] = {
		[IPOIB_LINK_OK] = "ok",
		[IPOIB_LINK_DOWN] = "down",
		[IPOIB_LINK_HCA_FAILED] = "hca-failed",
		[IPOIB_LINK_PORT_DOWN] = "port-down",
		[IPOIB_LINK_NO_SM] = "no-sm",
		[IPOIB_LINK_NO_PKEY] = "no-pkey",
		[IPOIB_LINK_NO_GUID] = "no-guid",
		[IPOIB_LINK_NO_QP] = "no-qp",
		[IPOIB_LINK_NO_SA] = "no-sa",
		[IPOIB_LINK_JOIN_REFUSED] = "join-refused",
		[IPOIB_LINK_STARTING] = "starting",
	};

	return words[state];
}

static enum ipoib_link_state ipoib_link_find_state(const struct ipoib_iface *iface,
						   enum ipoib_blocker blocker)
{
	static const enum ipoib_link_state states[] = {
		[IPOIB_BLOCKER_ADMIN_DOWN] = IPOIB_LINK_DOWN,
		[IPOIB_BLOCKER_HCA] = IPOIB_LINK_HCA_FAILED,
		[IPOIB_BLOCKER_PORT] = IPOIB_LINK_PORT_DOWN,
		[IPOIB_BLOCKER_SM] = IPOIB_LINK_NO_SM,
		[IPOIB_BLOCKER_PKEY] = IPOIB_LINK_NO_PKEY,
		[IPOIB_BLOCKER_GID] = IPOIB_LINK_NO_GUID,
		[IPOIB_BLOCKER_QP] = IPOIB_LINK_NO_QP,
		[IPOIB_BLOCKER_BROADCAST] = IPOIB_LINK_STARTING,
		[IPOIB_BLOCKER_SYNC] = IPOIB_LINK_STARTING,
		[IPOIB_BLOCKER_NONE] = IPOIB_LINK_OK,
	};
	const struct ipoib_group *broadcast = iface->groups.broadcast;

	if (blocker == IPOIB_BLOCKER_BROADCAST) {
		if (iface->sa.error || (broadcast && ipoib_group_unanswered(broadcast)))
			return IPOIB_LINK_NO_SA;
		if (broadcast && ipoib_group_refused(broadcast))
			return IPOIB_LINK_JOIN_REFUSED;
	}
	return states[blocker];
}

/* Shows monitoring the state that goes with @blocker, and changes nothing else. */
void ipoib_link_publish_state(struct ipoib_iface *iface, enum ipoib_blocker blocker)
{
	ipoib_assert_locked(&iface->ctx);
	WRITE_ONCE(iface->link.state, ipoib_link_find_state(iface, blocker));
}

/**
 * ipoib_link_state() - get the link's state for monitoring
 * @iface: the interface
 *
 * Context: any. It does not wait for the link's task, which a failing HCA can hold up for minutes.
 * Return: the state.
 */
enum ipoib_link_state ipoib_link_state(const struct ipoib_iface *iface)
{
	enum ipoib_link_state state = READ_ONCE(iface->link.state);

	if (state == IPOIB_LINK_OK && !netif_carrier_ok(iface->ctx.dev))
		return READ_ONCE(iface->link.interim);
	return state;
}

/**
 * ipoib_link_is_mismatched() - check whether the SM's configuration keeps the carrier off
 * @iface: the interface
 *
 * Context: takes the mutex.
 * Return: true if the port lacks the P_Key or the GID, or the SA refuses the broadcast join.
 */
bool ipoib_link_is_mismatched(struct ipoib_iface *iface)
{
	enum ipoib_link_state state;

	ipoib_lock(&iface->ctx);
	state = ipoib_link_find_state(iface, iface->link.blocker);
	ipoib_unlock(&iface->ctx);
	return state == IPOIB_LINK_NO_PKEY || state == IPOIB_LINK_NO_GUID ||
	       state == IPOIB_LINK_JOIN_REFUSED;
}

/* The QP and the broadcast group log their own failures. */
static bool ipoib_blocker_needs_warning(enum ipoib_blocker blocker)
{
	return blocker >= IPOIB_BLOCKER_HCA && blocker <= IPOIB_BLOCKER_GID;
}

static void ipoib_link_log_blocker(struct ipoib_iface *iface, enum ipoib_level level)
{
	if (iface->link.blocker == IPOIB_BLOCKER_PKEY)
		ipoib_log(&iface->ctx, level, "no carrier on P_Key %#06x: %s", iface->ctx.port.pkey,
			  ipoib_link_explain(iface));
	else
		ipoib_log(&iface->ctx, level, "no carrier: %s", ipoib_link_explain(iface));
}

/* How many jiffies @blocker may last before it is logged, if it follows the current one */
static unsigned long ipoib_link_grace(const struct ipoib_link *link, enum ipoib_blocker blocker)
{
	if (link->blocker == IPOIB_BLOCKER_NONE ||
	    (blocker != IPOIB_BLOCKER_PORT && blocker != IPOIB_BLOCKER_SM))
		return 0;
	return link->logged ? IPOIB_LATER_GRACE : IPOIB_FIRST_GRACE;
}

/* Records @blocker. The log gets each lasting cause of an outage once, the journal every change. */
void ipoib_link_set_blocker(struct ipoib_iface *iface, enum ipoib_blocker blocker)
{
	struct ipoib_link *link = &iface->link;
	bool changed = blocker != link->blocker;

	if (changed)
		link->log_at = get_jiffies_64() + ipoib_link_grace(link, blocker);
	link->blocker = blocker;
	ipoib_link_publish_state(iface, blocker);

	if (ipoib_blocker_needs_warning(blocker) && ipoib_is_due(link->log_at) &&
	    !__test_and_set_bit(blocker, &link->logged))
		ipoib_link_log_blocker(iface, IPOIB_LEVEL_WARN);
	else if (changed && blocker == IPOIB_BLOCKER_NONE)
		ipoib_log(&iface->ctx, link->logged ? IPOIB_LEVEL_INFO : IPOIB_LEVEL_NOTE,
			  "carrier on");
	else if (changed)
		ipoib_link_log_blocker(iface, IPOIB_LEVEL_NOTE);
	if (blocker == IPOIB_BLOCKER_NONE || blocker == IPOIB_BLOCKER_ADMIN_DOWN)
		link->logged = 0;
}
