// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "ipoib.h"

/* The wait for a reply doubles with each failure, for the sake of busy peers. */
#define IPOIB_REPLY_WAIT	(5 * HZ)
#define IPOIB_REPLY_DOUBLINGS	3U
/* Longer than the HCA takes to give up by itself, unless it is told to wait for ever */
#define IPOIB_STUCK_TIME	(8 * HZ)

/* Until then, a connection that has carried only short packets may yet fail on long ones. */
#define IPOIB_TRUST_TIME	(30 * HZ)
/* How long others wait for a new connection's first packet, and how long once they need not */
#define IPOIB_TRIAL_TIME	HZ
#define IPOIB_RETRIAL_TIME	(HZ / 10)

/* The longest wait between attempts, on a peer that fails them and on one that is absent */
#define IPOIB_RETRY_MS		30000
#define IPOIB_ABSENT_RETRY_MS	1000
#define IPOIB_SOLICIT_GAP	HZ
/* A peer that takes more solicitations than this has been away. */
#define IPOIB_PROMPT_ANSWER	2

/* @skb could use a connection, and there is none that it can use yet. */
void ipoib_dial_want(struct ipoib_dial *dial, struct sk_buff *skb)
{
	if (dial->state == IPOIB_DIAL_IDLE) {
		dial->state = IPOIB_DIAL_CONNECTING;
		ipoib_task_kick(dial->owner);
	}
	if (dial->missing && !dial->degraded &&
	    !ipoib_until_idle(dial->solicited, IPOIB_SOLICIT_GAP)) {
		dial->solicited = jiffies;
		dial->solicitations++;
		ipoib_pmtu_solicit(dial->iface, skb);
	}
}

void ipoib_dial_heard(struct ipoib_dial *dial)
{
	if (!dial->missing)
		return;
	dial->heard = true;
	ipoib_task_kick(dial->owner);
}

static void ipoib_dial_set_missing(struct ipoib_dial *dial, bool missing)
{
	ipoib_tx_lock(dial->iface);
	if (missing && !dial->missing) {
		dial->solicited = jiffies - IPOIB_SOLICIT_GAP;
		dial->solicitations = 0;
	}
	dial->missing = missing;
	dial->heard = false;
	ipoib_tx_unlock(dial->iface);
}

static void ipoib_dial_degrade(struct ipoib_dial *dial, bool degraded)
{
	ipoib_tx_lock(dial->iface);
	dial->degraded = degraded;
	ipoib_tx_unlock(dial->iface);
}

static void ipoib_dial_close(struct ipoib_dial *dial)
{
	ipoib_tx_lock(dial->iface);
	dial->state = IPOIB_DIAL_IDLE;
	ipoib_tx_unlock(dial->iface);
	if (dial->conn)
		ipoib_conn_close(dial->conn);
	dial->conn = NULL;
}

static void ipoib_dial_forgive(struct ipoib_dial *dial)
{
	ipoib_backoff_clear(&dial->backoff);
	dial->strikes = 0;
	dial->accused = false;
	ipoib_dial_degrade(dial, false);
	ipoib_dial_set_missing(dial, false);
}

/* Ends the connection, if there is one, through no fault of the peer's. */
void ipoib_dial_hang_up(struct ipoib_dial *dial, const char *why)
{
	if (dial->conn) {
		ipoib_count(dial->iface, IPOIB_CONN_CLOSED);
		ipoib_note(dial->iface, "closing the connection to %pI6c: %s", dial->addr->gid,
			   why);
	}
	ipoib_dial_close(dial);
	ipoib_dial_forgive(dial);
}

static bool ipoib_conn_is_trusted(const struct ipoib_conn *conn)
{
	return READ_ONCE(conn->tx.long_proven) ||
	       time_after(jiffies, conn->opened + IPOIB_TRUST_TIME);
}

static void ipoib_dial_report(struct ipoib_dial *dial, bool news)
{
	ipoib_log(dial->iface, news ? IPOIB_LEVEL_WARN : IPOIB_LEVEL_NOTE,
		  "connection to %pI6c, QP %#x: %s; %s", dial->addr->gid,
		  ipoib_addr_qpn(dial->addr), dial->last_error,
		  dial->degraded ? "using datagrams, and trying now and then" : "reconnecting");
	dial->complained |= news;
}

static void ipoib_dial_fall_back(struct ipoib_dial *dial)
{
	ipoib_count(dial->iface, IPOIB_CONN_FALLBACKS);
	ipoib_dial_degrade(dial, true);
	ipoib_dial_report(dial, true);
}

/* Counts a failure, and says when to try again. */
static void ipoib_dial_strike(struct ipoib_dial *dial, enum ipoib_conn_status end, bool present)
{
	bool absent = dial->missing && !present && !dial->degraded;

	dial->strikes += !absent;
	dial->accused = !absent && ipoib_conn_is_hopeless(end, dial->strikes);
	if (!absent)
		dial->backoff.failures = dial->strikes - 1;
	ipoib_backoff_fail(&dial->backoff, -ECONNABORTED, 50,
			   absent ? IPOIB_ABSENT_RETRY_MS : IPOIB_RETRY_MS);
	ipoib_count(dial->iface, IPOIB_CONN_FAILURES);
	ipoib_dial_set_missing(dial, true);
}

static void ipoib_dial_failed(struct ipoib_dial *dial, struct ipoib_path *path,
			      enum ipoib_conn_status end)
{
	bool proven = dial->conn && READ_ONCE(dial->conn->tx.proven);
	/* The peer has replied, and it was not by going away that it ended the connection. */
	bool present = dial->conn && dial->conn->established && end != IPOIB_CONN_SILENT &&
		       end != IPOIB_CONN_HUNG_UP;
	struct ipoib_iface *iface = dial->iface;

	if (dial->conn && ipoib_conn_redeems(end, proven, ipoib_conn_is_trusted(dial->conn)))
		ipoib_dial_forgive(dial);
	ipoib_dial_strike(dial, end, present);
	ipoib_dial_close(dial);

	if (end == IPOIB_CONN_NO_SERVICE)
		dial->rfc_service = !dial->rfc_service;
	if (end == IPOIB_CONN_SILENT) {
		ipoib_count(iface, IPOIB_CONN_TIMEOUTS);
		ipoib_tx_lock(iface);
		ipoib_path_refresh(path);
		ipoib_tx_unlock(iface);
	}
	if (present && dial->accused && !dial->degraded)
		ipoib_dial_fall_back(dial);
	else
		ipoib_dial_report(dial, proven && dial->backoff.failures == 1);
}

/* The peer has answered by datagram since its last failure. */
static void ipoib_dial_found(struct ipoib_dial *dial)
{
	ipoib_dial_set_missing(dial, false);
	if (dial->degraded || (dial->conn && READ_ONCE(dial->conn->tx.proven)))
		return;
	if (dial->accused && READ_ONCE(dial->solicitations) <= IPOIB_PROMPT_ANSWER) {
		ipoib_dial_fall_back(dial);
		return;
	}
	/* It may have been away, and missed a request that is not going to be repeated soon. */
	if (dial->conn && !dial->conn->established &&
	    time_after(jiffies, dial->conn->opened + IPOIB_SOLICIT_GAP / 2))
		ipoib_dial_close(dial);
	if (dial->backoff.failures > dial->strikes)
		dial->backoff.until = 0;
}

static void ipoib_dial_connect(struct ipoib_dial *dial, struct ipoib_path *path)
{
	u32 qpn = ipoib_addr_qpn(dial->addr);
	struct ipoib_conn *conn;

	if (!path->ah || ipoib_backoff_defers(&dial->backoff, dial->owner))
		return;
	ipoib_note(dial->iface, "connecting to %pI6c, QP %#x", dial->addr->gid, qpn);
	ipoib_count(dial->iface, IPOIB_CONN_ATTEMPTS);
	conn = ipoib_conn_open(dial->iface, &path->rec, ipoib_service_id(qpn, dial->rfc_service),
			       dial->owner, dial->resume);
	if (IS_ERR(conn)) {
		scnprintf(dial->last_error, sizeof(dial->last_error),
			  "this host cannot ask for it (%pe)", conn);
		ipoib_dial_failed(dial, path, IPOIB_CONN_FAILED);
		return;
	}
	dial->conn = conn;
}

static enum ipoib_conn_status ipoib_dial_await_reply(struct ipoib_dial *dial)
{
	unsigned long wait = IPOIB_REPLY_WAIT << min(dial->strikes, IPOIB_REPLY_DOUBLINGS);
	unsigned long waited = jiffies - dial->conn->opened;

	if (waited < wait) {
		ipoib_task_after(dial->owner, wait - waited);
		return IPOIB_CONN_PENDING;
	}
	scnprintf(dial->last_error, sizeof(dial->last_error), "the request got no answer in %lu s",
		  wait / HZ);
	return IPOIB_CONN_SILENT;
}

/* Datagrams that are still with the HCA must not be overtaken. */
static void ipoib_dial_switch_over(struct ipoib_dial *dial)
{
	if (dial->state == IPOIB_DIAL_CONNECTING) {
		dial->state = IPOIB_DIAL_SWITCHING;
		dial->mark = ipoib_ud_mark(dial->iface);
	}
	if (ipoib_ud_passed(dial->iface, dial->mark))
		dial->state = IPOIB_DIAL_CONNECTED;
	else
		ipoib_task_after(dial->owner, 1);
}

/* Says which way packets go, and returns whether the connection is stuck for good. */
static bool ipoib_dial_steer(struct ipoib_dial *dial)
{
	struct ipoib_rc_tx *tx = &dial->conn->tx;
	bool busy, stuck;

	ipoib_tx_lock(dial->iface);
	busy = ipoib_sendq_used(&tx->sendq) || ipoib_sendq_failed(&tx->sendq);
	stuck = busy && ipoib_rc_stalled(tx, IPOIB_STUCK_TIME);
	/* The HCA takes seconds to give up on a first packet. Datagrams serve meanwhile. */
	if (busy && !tx->proven &&
	    ipoib_rc_stalled(tx, dial->degraded ? IPOIB_RETRIAL_TIME : IPOIB_TRIAL_TIME))
		dial->state = IPOIB_DIAL_CONNECTING;
	else if (dial->state != IPOIB_DIAL_CONNECTED)
		ipoib_dial_switch_over(dial);
	ipoib_tx_unlock(dial->iface);
	return stuck;
}

static enum ipoib_conn_status ipoib_dial_watch(struct ipoib_dial *dial)
{
	if (dial->complained && READ_ONCE(dial->conn->tx.proven)) {
		ipoib_info(dial->iface, "the connection to %pI6c carries data again",
			   dial->addr->gid);
		dial->complained = false;
	}
	if (!ipoib_dial_steer(dial)) {
		/* A peer that asks for patience for ever causes no event at all. */
		ipoib_task_after(dial->owner, IPOIB_STUCK_TIME / 2);
		return IPOIB_CONN_UP;
	}
	scnprintf(dial->last_error, sizeof(dial->last_error), "it has taken nothing for %u s",
		  IPOIB_STUCK_TIME / HZ);
	return IPOIB_CONN_SILENT;
}

static void ipoib_dial_advance(struct ipoib_dial *dial, struct ipoib_path *path)
{
	bool was_up = dial->conn->established;
	enum ipoib_conn_status status = ipoib_conn_advance(dial->conn, dial->last_error);

	if (status == IPOIB_CONN_UP && !was_up) {
		ipoib_count(dial->iface, IPOIB_CONN_ESTABLISHED);
		ipoib_note(dial->iface, "connected to %pI6c, QP %#x, which takes %u bytes",
			   dial->addr->gid, ipoib_addr_qpn(dial->addr), dial->conn->tx.frame_limit);
	}
	if (status == IPOIB_CONN_PENDING)
		status = ipoib_dial_await_reply(dial);
	else if (status == IPOIB_CONN_UP)
		status = ipoib_dial_watch(dial);

	if (status == IPOIB_CONN_HUNG_UP && READ_ONCE(dial->conn->tx.proven))
		ipoib_dial_hang_up(dial, dial->last_error);
	else if (status != IPOIB_CONN_PENDING && status != IPOIB_CONN_UP)
		ipoib_dial_failed(dial, path, status);
}

void ipoib_dial_tend(struct ipoib_dial *dial, struct ipoib_path *path)
{
	ipoib_assert_locked(dial->iface);
	if (!ipoib_dial_is_busy(dial))
		return;
	if (READ_ONCE(dial->heard))
		ipoib_dial_found(dial);
	if (!dial->iface->connected)
		ipoib_dial_hang_up(dial, "the mode is datagram");
	else if (dial->conn && !ipoib_conn_follows(dial->conn, &path->rec))
		ipoib_dial_hang_up(dial, "the path has changed");
	else if (!dial->conn && READ_ONCE(dial->state) == IPOIB_DIAL_CONNECTING)
		ipoib_dial_connect(dial, path);

	if (dial->conn)
		ipoib_dial_advance(dial, path);
}
