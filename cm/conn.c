// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "cm/conn.h"
#include "queue/qp.h"

/* About 1 s, so that a lost REQ is resent before the pending packets expire */
#define IPOIB_CM_PEER_TIMEOUT	18
/* The values that other Linux hosts use: 4.3 s for our own response, and 15 retries */
#define IPOIB_CM_OWN_TIMEOUT	20
#define IPOIB_CM_RETRIES	15
/* A packet is resent twice. With OpenSM's defaults, a dead peer is detected in 6 s. */
#define IPOIB_RC_RETRIES	2

#define ipoib_conn_end(status, reason, ...) \
	(scnprintf(reason, IPOIB_REASON_LEN, __VA_ARGS__), IPOIB_CONN_##status)

static void ipoib_conn_qp_event(struct ib_event *event, void *context)
{
	struct ipoib_conn *conn = context;

	if (!ipoib_qp_event_is_fatal(event->event)) {
		ipoib_note(conn->tx.cm->ctx,
			   "outgoing connection: %s (event %d); nothing to do",
			   ib_event_msg(event->event), event->event);
		return;
	}
	ipoib_count(conn->tx.cm->ctx, IPOIB_QP_ERRORS);
	atomic_cmpxchg(&conn->qp_event, 0, event->event + 1);
	ipoib_rc_kick_owner(&conn->tx.sendq.owner);
}

static int ipoib_conn_create_qp(struct ipoib_cm *cm, struct ipoib_conn *conn)
{
	/* Nothing is ever posted to receive, but not every HCA takes a size of 0. */
	struct ib_qp_init_attr attr = {
		.event_handler = ipoib_conn_qp_event,
		.qp_context = conn,
		.send_cq = conn->tx.sendq.cq->cq,
		.recv_cq = conn->tx.sendq.cq->cq,
		.cap.max_recv_wr = 1,
		.cap.max_recv_sge = 1,
		.qp_type = IB_QPT_RC,
	};
	struct ib_qp *qp;

	do {
		attr.cap.max_send_wr = conn->tx.window;
		attr.cap.max_send_sge = IPOIB_SEND_SGES;
		qp = ipoib_qp_create(&cm->ctx->hca, &attr);
	} while (ipoib_try_smaller(PTR_ERR_OR_ZERO(qp), &conn->tx.window, IPOIB_MIN_WINDOW));
	if (IS_ERR(qp))
		return PTR_ERR(qp);
	ipoib_cm_report_size(cm, "a connection's sends", cm->limits.window, conn->tx.window);
	list_add(&conn->tx.node, &conn->tx.channel->senders.txs);
	conn->tx.sendq.qp = qp;
	conn->tx.sendq.max_sge = attr.cap.max_send_sge;
	return 0;
}

/* The REQ asks for no RNR retries, because Linux peers echo the count, with a 655 ms timer. */
static int ipoib_conn_request(struct ipoib_cm *cm, struct ipoib_conn *conn,
			      struct sa_path_rec *path, __be64 service_id)
{
	struct ipoib_cm_data data = ipoib_cm_data(cm->ud->qpn, cm->limits.recv_size,
						  conn->terms.offered);
	struct ib_cm_req_param request = {
		.primary_path = path,
		.service_id = service_id,
		.qp_num = conn->tx.sendq.qp->qp_num,
		.qp_type = IB_QPT_RC,
		.private_data = &data,
		.private_data_len = sizeof(data),
		.remote_cm_response_timeout = IPOIB_CM_PEER_TIMEOUT,
		.local_cm_response_timeout = IPOIB_CM_OWN_TIMEOUT,
		.max_cm_retries = IPOIB_CM_RETRIES,
		.retry_count = IPOIB_RC_RETRIES,
		.srq = cm->limits.srq,
	};
	struct ipoib_cmid *cmid = ipoib_cmid_create(cm->ctx->hca.device, conn->tx.sendq.owner);

	if (IS_ERR(cmid))
		return PTR_ERR(cmid);
	conn->cmid = cmid;
	return ib_send_cm_req(cmid->id, &request);
}

/* Gives @conn a channel, a ring and a share of the CQ. */
static int ipoib_conn_alloc(struct ipoib_cm *cm, struct ipoib_conn *conn,
			    const struct ipoib_addr *addr)
{
	int err = ipoib_terms_get(cm, &conn->terms, addr);

	if (err)
		return err;
	err = ipoib_rc_tx_alloc(conn->terms.channel, &conn->tx) ?:
	      ipoib_senders_get(conn->terms.channel);
	if (err) {
		ipoib_sendq_free(&conn->tx.sendq);
		ipoib_binding_put(conn->terms.binding);
	}
	return err;
}

/* Creates a QP and sends a REQ. @owner is kicked whenever it should call ipoib_conn_advance(). */
struct ipoib_conn *ipoib_conn_open(struct ipoib_cm *cm, const struct ipoib_addr *addr,
				   struct sa_path_rec *path, bool rfc_service,
				   struct ipoib_task *owner,
				   void (*resume)(struct ipoib_task *owner))
{
	__be64 service_id = ipoib_service_id(ipoib_addr_qpn(addr), rfc_service);
	struct ipoib_conn *conn = kzalloc(sizeof(*conn), GFP_KERNEL);
	int err;

	if (!conn)
		return ERR_PTR(-ENOMEM);
	conn->opened = jiffies;
	conn->dlid = sa_path_get_dlid(path);
	conn->slid = sa_path_get_slid(path);
	conn->sl = path->sl;
	conn->tx.sendq.owner = owner;
	conn->tx.resume = resume;
	err = ipoib_conn_alloc(cm, conn, addr);
	if (err) {
		kfree(conn);
		return ERR_PTR(err);
	}

	err = ipoib_conn_create_qp(cm, conn) ?:
	      ipoib_conn_request(cm, conn, path, service_id);
	if (!err)
		return conn;
	ipoib_conn_close(conn);
	return ERR_PTR(err);
}

bool ipoib_conn_follows(const struct ipoib_conn *conn, struct sa_path_rec *path)
{
	return conn->dlid == sa_path_get_dlid(path) && conn->slid == sa_path_get_slid(path) &&
	       conn->sl == path->sl;
}

/* Handles the REP. After a failure the owner closes the connection, and ib_cm then sends a REJ. */
static enum ipoib_conn_status ipoib_conn_replied(struct ipoib_conn *conn,
						 const struct ipoib_cm_data *data, char *reason)
{
	struct ipoib_cm *cm = conn->tx.cm;
	u32 size = be32_to_cpu(data->recv_size);
	int err;

	if (!ipoib_cm_data_valid(data)) {
		ipoib_count(cm->ctx, IPOIB_CONN_MALFORMED);
		return ipoib_conn_end(FAILED, reason, "its reply is malformed (%8phN)", data);
	}
	if (size < READ_ONCE(cm->ud->mtu))
		return ipoib_conn_end(FAILED, reason, "it takes less than a datagram: %u", size);

	err = ipoib_cmid_ready_qp(conn->cmid, conn->tx.sendq.qp, 0) ?:
	      ib_send_cm_rtu(conn->cmid->id, NULL, 0);
	if (err)
		return ipoib_conn_end(FAILED, reason, "this host cannot complete it (%pe)",
				      ERR_PTR(err));

	conn->tx.frame_limit = min(size, IPOIB_MAX_FRAME);
	conn->tx.trusts_icrc = conn->terms.offered && ipoib_cm_data_trusts_icrc(data);
	ipoib_sendq_start(&conn->tx.sendq);
	conn->established = true;
	return IPOIB_CONN_UP;
}

static enum ipoib_conn_status ipoib_conn_rejected(enum ib_cm_rej_reason code, char *reason)
{
	scnprintf(reason, IPOIB_REASON_LEN, "rejected: %s (reason %d)", ibcm_reject_msg(code),
		  code);
	if (code == IB_CM_REJ_INVALID_SERVICE_ID)
		return IPOIB_CONN_NO_SERVICE;
	return code == IB_CM_REJ_STALE_CONN ? IPOIB_CONN_STALE : IPOIB_CONN_FAILED;
}

/* A peer that has not had the RTU yet closes a connection with a REJ in place of a DREQ. */
static bool ipoib_conn_closed_by_peer(const struct ipoib_conn *conn,
				      const struct ipoib_cm_state *state)
{
	if (state->events & BIT(IB_CM_REJ_RECEIVED))
		return conn->established && state->reason == IB_CM_REJ_CONSUMER_DEFINED;
	return state->events & BIT(IB_CM_DREQ_RECEIVED);
}

static enum ipoib_conn_status ipoib_conn_send_failed(const struct ipoib_sendq *sq, char *reason)
{
	if (sq->post_error)
		return ipoib_conn_end(FAILED, reason, "the HCA refused a send (%pe)",
				      ERR_PTR(sq->post_error));

	scnprintf(reason, IPOIB_REASON_LEN, "%s (status %d, vendor code %#x)",
		  ib_wc_status_msg(sq->status), sq->status, sq->vendor_err);
	if (sq->status == IB_WC_RETRY_EXC_ERR)
		return IPOIB_CONN_TIMED_OUT;
	return sq->status == IB_WC_REM_INV_REQ_ERR ? IPOIB_CONN_TOO_LONG : IPOIB_CONN_FAILED;
}

/* Returns the connection's status, after handling a REP. If it has ended, @reason says why. */
enum ipoib_conn_status ipoib_conn_advance(struct ipoib_conn *conn, char *reason)
{
	struct ipoib_cm_state state = ipoib_cmid_state(conn->cmid);
	int event = atomic_read(&conn->qp_event) - 1;

	if (ipoib_cq_failed(conn->tx.sendq.cq))
		return ipoib_conn_end(FAILED, reason, "its completion queue has failed");
	if (event >= 0)
		return ipoib_conn_end(FAILED, reason, "%s (event %d)", ib_event_msg(event), event);
	if (ipoib_sendq_failed(&conn->tx.sendq))
		return ipoib_conn_send_failed(&conn->tx.sendq, reason);
	if (ipoib_conn_closed_by_peer(conn, &state))
		return ipoib_conn_end(DISCONNECTED, reason, "the peer closed it");
	if (state.events & BIT(IB_CM_REJ_RECEIVED)) {
		ipoib_count(conn->tx.cm->ctx, IPOIB_CONN_REJECTED);
		return ipoib_conn_rejected(state.reason, reason);
	}
	/* ib_cm sends a DREQ by itself when the peer reuses the connection's QP number. */
	if (state.events & (BIT(IB_CM_DREP_RECEIVED) | BIT(IB_CM_DREQ_ERROR)))
		return ipoib_conn_end(DISCONNECTED, reason, "the peer has forgotten it");
	if (state.events & BIT(IB_CM_REQ_ERROR))
		return ipoib_conn_end(TIMED_OUT, reason, "the request got no answer");

	if (conn->established)
		return IPOIB_CONN_UP;
	if (state.events & BIT(IB_CM_REP_RECEIVED))
		return ipoib_conn_replied(conn, &state.data, reason);
	return IPOIB_CONN_PENDING;
}

/* Closes and frees @conn without waiting for the peer. No sender may still be using it. */
void ipoib_conn_close(struct ipoib_conn *conn)
{
	struct ipoib_conn_channel *channel = conn->terms.channel;

	ipoib_binding_put(conn->terms.binding);
	list_del(&conn->tx.node);
	ipoib_cmid_release(conn->cmid);
	/* Poll first, or sent packets whose completions go with the QP would count as failed. */
	if (ipoib_sendq_used(&conn->tx.sendq))
		ipoib_cq_poll_now(&channel->base.send_cq);
	ipoib_cq_detach(&channel->base.send_cq, &conn->tx.sendq.ring);
	if (!ipoib_rc_destroy_qp(channel->cm, conn->tx.sendq.qp, &conn->tx.sendq.owner)) {
		ipoib_rc_tx_free(&conn->tx);
		kfree(conn);
	} else if (!ipoib_qp_move(conn->tx.sendq.qp, IB_QPS_RESET)) {
		/* Free an abandoned QP's skbs, because TCP will not retransmit them until then. */
		ipoib_rc_tx_free(&conn->tx);
	}
	ipoib_senders_put(channel);
}
