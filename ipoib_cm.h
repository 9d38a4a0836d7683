/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* One outgoing connection, from request to teardown. It knows nothing of peers. */
#ifndef IPOIB_CM_H
#define IPOIB_CM_H

#include <rdma/ib_sa.h>

#include "ipoib_cmid.h"
#include "ipoib_rc.h"

#define IPOIB_REASON_LEN	96

/* How a connection stands. All after the second are ends. */
enum ipoib_conn_status {
	IPOIB_CONN_PENDING,
	IPOIB_CONN_UP,
	IPOIB_CONN_CLOSED,	/* by the peer, in good order */
	IPOIB_CONN_NO_SERVICE,	/* nobody listens on that service ID */
	IPOIB_CONN_STALE,	/* the peer remembers an earlier one of this QP number */
	IPOIB_CONN_SILENT,	/* the peer may not be where the path says */
	IPOIB_CONN_MISFIT,	/* the peer cannot take what it said it could */
	IPOIB_CONN_FAILED,
};

/**
 * struct ipoib_conn - guarded by the mutex
 * @tx: the data path; see there
 * @qp: its QP
 * @cmid: its ID
 * @established: the reply has been accepted
 * @qp_event: the type of a fatal QP event, plus one; atomic
 * @opened: in jiffies
 * @dlid: of the path that it was made on
 * @slid: likewise
 * @sl: likewise
 */
struct ipoib_conn {
	struct ipoib_rc_tx tx;
	struct ib_qp *qp;
	struct ipoib_cmid *cmid;
	bool established;
	atomic_t qp_event;
	unsigned long opened;
	__be32 dlid;
	__be32 slid;
	u8 sl;
};

struct ipoib_conn *ipoib_conn_open(struct ipoib_iface *iface, struct sa_path_rec *path,
				   __be64 service_id, struct ipoib_task *owner,
				   void (*resume)(struct ipoib_task *owner));
enum ipoib_conn_status ipoib_conn_advance(struct ipoib_conn *conn, char *reason);
bool ipoib_conn_follows(const struct ipoib_conn *conn, struct sa_path_rec *path);
void ipoib_conn_close(struct ipoib_conn *conn);

#endif
