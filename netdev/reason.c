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

/**
 * ipoib_link_is_mismatched() - check whether the SM's configuration keeps the carrier off
 * @iface: the interface
 *
 * Context: takes the mutex.
 * Return: true if the port lacks the P_Key or the GID, or the SA refuses the broadcast join.
 */
bool ipoib_link_is_mismatched(struct ipoib_iface *iface)
{
	const struct ipoib_group *broadcast;
	enum ipoib_blocker blocker;
	bool refused;

	ipoib_lock(&iface->ctx);
	blocker = iface->link.blocker;
	broadcast = iface->groups.broadcast;
	refused = blocker == IPOIB_BLOCKER_BROADCAST && broadcast && ipoib_group_refused(broadcast);
	ipoib_unlock(&iface->ctx);
	return refused || blocker == IPOIB_BLOCKER_PKEY || blocker == IPOIB_BLOCKER_GID;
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
