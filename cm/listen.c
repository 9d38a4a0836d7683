// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "cm/cm.h"

/* A remote port may use a quarter of the accepted connections, or this many if that is more. */
#define IPOIB_MIN_PORT_SHARE	64U
/* A warning is logged after this many failed attempts to listen. */
#define IPOIB_QUIET_LISTENS	5
/* The most SA queries that connection requests may trigger in ten seconds */
#define IPOIB_MAX_VERIFICATIONS	32

/* A request whose source LID differs from the LID known for its GID, and its path query */
struct ipoib_verification {
	struct list_head node;
	struct ipoib_cmid *cmid;
	struct ipoib_query *query;
};

static void ipoib_listener_listen(struct ipoib_cm *cm)
{
	struct ipoib_listener *listener = &cm->listener;
	struct ipoib_cmid *cmid;
	int rfc;

	for (rfc = 0; rfc < ARRAY_SIZE(listener->ids); rfc++) {
		if (listener->ids[rfc] || ipoib_backoff_defers(&listener->backoff, &listener->task))
			continue;
		cmid = ipoib_cmid_listen(cm->ctx->hca.device, ipoib_service_id(cm->ud->qpn, rfc),
					 &listener->inbox);
		if (!IS_ERR(cmid)) {
			listener->ids[rfc] = cmid;
			continue;
		}
		/* A previous owner of our QP number may still hold the service ID. */
		ipoib_backoff_fail(&listener->backoff, PTR_ERR(cmid), 10, 4000);
		ipoib_task_at(&listener->task, listener->backoff.until);
		if (listener->backoff.failures >= IPOIB_QUIET_LISTENS)
			ipoib_warn_fault(cm->ctx, &listener->listen_fault,
					 "cannot listen for connections (%pe); retrying", cmid);
	}
	if (listener->ids[0] && listener->ids[1] && ipoib_fault_end(&listener->listen_fault))
		ipoib_info(cm->ctx, "listening for connections now");
}

static void ipoib_listener_refuse(struct ipoib_cm *cm, struct ipoib_cmid *cmid,
				  enum ib_cm_rej_reason code, enum ipoib_counter counter,
				  const char *why)
{
	ipoib_count(cm->ctx, counter);
	ipoib_note(cm->ctx, "refusing a connection from %pI6c: %s", &cmid->request.gid, why);
	if (ipoib_port_is_usable(&cm->ctx->hca, &cm->ctx->port))
		ib_send_cm_rej(cmid->id, code, NULL, 0, NULL, 0);
	ipoib_cmid_release(cmid);
}

/* Accepts a request if there is room. Only a @trusted one replaces the peer's old connection. */
static void ipoib_listener_admit(struct ipoib_cm *cm, struct ipoib_cmid *cmid, bool trusted)
{
	struct ipoib_addr addr;
	int err;

	addr.flags_qpn = ipoib_cmid_state(cmid).data.qpn & cpu_to_be32(IPOIB_QPN_MASK);
	memcpy(addr.gid, &cmid->request.gid, sizeof(addr.gid));
	if (trusted)
		ipoib_inbounds_supersede(cm, &addr);
	if (cm->inbounds.count >= cm->limits.max_inbound) {
		ipoib_warn_fault(cm->ctx, &cm->listener.refusing,
				 "%u connections are accepted already; refusing more (see %s)",
				 cm->inbounds.count,
				 cm->limits.srq ? "max_peers" : "max_nonsrq_conn_qp");
		ipoib_listener_refuse(cm, cmid, IB_CM_REJ_NO_QP, IPOIB_CONN_REFUSED,
				      "there are too many");
		return;
	}
	if (ipoib_inbounds_from(cm, addr.gid) >=
	    max(cm->limits.max_inbound / 4, IPOIB_MIN_PORT_SHARE)) {
		ipoib_listener_refuse(cm, cmid, IB_CM_REJ_NO_QP, IPOIB_CONN_REFUSED,
				      "that port has its share");
		return;
	}

	err = ipoib_inbound_accept(cm, cmid, &addr);
	if (err) {
		ipoib_warn_fault(cm->ctx, &cm->listener.refusing,
				 "cannot accept a connection from %pI6c (%pe); the peer may try again",
				 addr.gid, ERR_PTR(err));
		ipoib_listener_refuse(cm, cmid, IB_CM_REJ_NO_RESOURCES, IPOIB_CONN_REFUSED,
				      "it cannot be set up");
		return;
	}
	ipoib_count(cm->ctx, IPOIB_CONN_ACCEPTED);
	ipoib_log(cm->ctx,
		  ipoib_fault_end(&cm->listener.refusing) ? IPOIB_LEVEL_INFO : IPOIB_LEVEL_NOTE,
		  "accepted a connection from %pI6c, QP %#x", addr.gid, ipoib_addr_qpn(&addr));
}

/* Whether a path or an accepted connection has the sender's GID at another LID */
static bool ipoib_listener_lid_conflicts(struct ipoib_cm *cm, const struct ipoib_cmid *cmid)
{
	const struct ipoib_path *path = ipoib_path_find(cm->paths, &cmid->request.gid);
	struct rb_node *node;

	if (path && ipoib_path_ah(path) && !ipoib_path_leads_to(path, cmid->request.lid))
		return true;
	rb_for_each(node, &cmid->request.gid, &cm->inbounds.by_gid, ipoib_inbound_cmp) {
		const struct ipoib_cmid *known = ipoib_inbound_at(node)->cmid;

		if (known && !ipoib_same_port(&cm->ctx->hca, cmid->request.lid, known->request.lid))
			return true;
	}
	return false;
}

/* Asks the SA whether the peer has a new LID or is being impersonated. False if it cannot ask. */
static bool ipoib_listener_verify(struct ipoib_cm *cm, struct ipoib_cmid *cmid)
{
	struct ipoib_listener *listener = &cm->listener;
	struct ipoib_verification *verification;

	if (!__ratelimit(&listener->verification_rate))
		return false;
	verification = kmalloc(sizeof(*verification), GFP_KERNEL);
	if (!verification)
		return false;
	verification->cmid = cmid;
	verification->query = ipoib_query_path(cm->ctx, &cmid->request.gid,
					       cm->paths->traffic_class, true, &listener->task);
	if (IS_ERR(verification->query)) {
		kfree(verification);
		return false;
	}
	list_add_tail(&verification->node, &listener->verifications);
	return true;
}

/*
 * @answer is the finished path query, or NULL if the SA has not been asked. A request that
 * the SA cannot confirm, or that may have come through another router, is accepted without
 * closing the connection that it would replace.
 */
static void ipoib_listener_check_sender(struct ipoib_cm *cm, struct ipoib_cmid *cmid,
					struct ipoib_query *answer)
{
	if (!answer && !ipoib_listener_lid_conflicts(cm, cmid)) {
		ipoib_listener_admit(cm, cmid, true);
	} else if (!answer) {
		if (!ipoib_listener_verify(cm, cmid))
			ipoib_listener_admit(cm, cmid, false);
	} else if (answer->status || answer->rec.hop_limit > 1) {
		ipoib_listener_admit(cm, cmid, false);
	} else if (ipoib_same_port(&cm->ctx->hca, cmid->request.lid,
				   be32_to_cpu(sa_path_get_dlid(&answer->rec)))) {
		ipoib_path_heard(cm->paths, &cmid->request.gid, cmid->request.lid);
		ipoib_listener_admit(cm, cmid, true);
	} else {
		ipoib_warn(cm->ctx, "a connection request from LID %#x claims to be from %pI6c",
			   cmid->request.lid, &cmid->request.gid);
		ipoib_listener_refuse(cm, cmid, IB_CM_REJ_INVALID_GID, IPOIB_CONN_REFUSED,
				      "the SA has that port at another LID");
	}
}

/* A service ID belongs to the whole HCA, so any port and partition can ask for it. */
static void ipoib_listener_answer(struct ipoib_cm *cm, struct ipoib_cmid *cmid,
				  struct ipoib_query *answer)
{
	struct ipoib_cm_state state = ipoib_cmid_state(cmid);

	if (state.events)
		ipoib_listener_refuse(cm, cmid, IB_CM_REJ_TIMEOUT, IPOIB_CONN_REFUSED,
				      "the peer has given up");
	else if (!cm->listener.open)
		ipoib_listener_refuse(cm, cmid, IB_CM_REJ_NO_QP, IPOIB_CONN_REFUSED,
				      "the link is down");
	else if (cmid->request.port != cm->ctx->hca.port ||
		 (cmid->request.pkey | IPOIB_PKEY_FULL) != cm->ctx->port.pkey)
		ipoib_listener_refuse(cm, cmid, IB_CM_REJ_INVALID_SERVICE_ID, IPOIB_CONN_REFUSED,
				      "it is for another port or partition");
	else if (cmid->request.type != IB_QPT_RC)
		ipoib_listener_refuse(cm, cmid, IB_CM_REJ_INVALID_TRANSPORT_TYPE,
				      IPOIB_CONN_REFUSED, "it is not a reliable one");
	else if (!ipoib_cm_data_valid(&state.data))
		ipoib_listener_refuse(cm, cmid, IB_CM_REJ_CONSUMER_DEFINED, IPOIB_CONN_MALFORMED,
				      "its private data is malformed");
	else
		ipoib_listener_check_sender(cm, cmid, answer);
}

/* Answers the requests whose query is done. A closed listener refuses them all at once. */
static void ipoib_listener_finish_verifications(struct ipoib_cm *cm)
{
	struct ipoib_listener *listener = &cm->listener;
	struct ipoib_verification *verification, *next;

	list_for_each_entry_safe(verification, next, &listener->verifications, node) {
		if (listener->open && !ipoib_query_is_done(verification->query))
			continue;
		list_del(&verification->node);
		ipoib_listener_answer(cm, verification->cmid, verification->query);
		ipoib_query_free(verification->query);
		kfree(verification);
	}
}

/* Returns whether there was a request. */
static bool ipoib_listener_serve(struct ipoib_cm *cm)
{
	unsigned int refused = 0;
	struct ipoib_cmid *cmid;

	cmid = ipoib_cm_inbox_take(&cm->listener.inbox, &refused);
	if (refused) {
		atomic64_add(refused, &cm->ctx->stats.counters[IPOIB_CONN_REFUSED]);
		ipoib_note(cm->ctx, "refusing requests that come too fast, or that are SIDR");
	}
	if (cmid)
		ipoib_listener_answer(cm, cmid, NULL);
	return cmid;
}

/* Answers one request per run, so that a flood of them cannot delay other tasks. */
static void ipoib_listener_run(struct ipoib_task *task)
{
	struct ipoib_cm *cm = container_of(task, typeof(*cm), listener.task);

	if (cm->listener.open)
		ipoib_listener_listen(cm);
	ipoib_listener_finish_verifications(cm);
	if (ipoib_listener_serve(cm))
		ipoib_task_kick(task);
}

/**
 * ipoib_listener_open() - start accepting connections, if that has not been done yet
 * @cm: connected mode, whose datagram QP is running
 *
 * Context: the mutex. May sleep.
 */
void ipoib_listener_open(struct ipoib_cm *cm)
{
	ipoib_assert_locked(cm->ctx);
	if (cm->listener.open || !cm->limits.max_inbound)
		return;
	cm->listener.open = true;
	ipoib_inbounds_send_disconnects(cm);
	ipoib_backoff_clear(&cm->listener.backoff);
	ipoib_listener_listen(cm);
}

/* Refuses new connections, and those that wait for the SA. */
void ipoib_listener_close(struct ipoib_cm *cm)
{
	cm->listener.open = false;
	ipoib_listener_finish_verifications(cm);
}

/**
 * ipoib_listener_end() - release the service IDs, before the datagram QP is destroyed
 * @cm: connected mode, which ipoib_cm_stop() has stopped
 *
 * Context: the mutex. May sleep.
 */
void ipoib_listener_end(struct ipoib_cm *cm)
{
	struct ipoib_listener *listener = &cm->listener;
	int i;

	ipoib_assert_locked(cm->ctx);
	for (i = 0; i < ARRAY_SIZE(listener->ids); i++) {
		ipoib_cmid_release(listener->ids[i]);
		listener->ids[i] = NULL;
	}
	ipoib_inbounds_send_disconnects(cm);
	while (ipoib_listener_serve(cm))
		cond_resched();
	ipoib_task_cancel(&listener->task);
}

void ipoib_listener_init(struct ipoib_cm *cm)
{
	struct ipoib_listener *listener = &cm->listener;

	ipoib_inbounds_init(cm);
	ipoib_task_init(&listener->task, &cm->ctx->scheduler, ipoib_listener_run);
	INIT_LIST_HEAD(&listener->verifications);
	ratelimit_state_init(&listener->verification_rate, 10 * HZ, IPOIB_MAX_VERIFICATIONS);
	ratelimit_set_flags(&listener->verification_rate, RATELIMIT_MSG_ON_RELEASE);
	INIT_LIST_HEAD(&listener->inbox.requests);
	listener->inbox.owner = &listener->task;
}
