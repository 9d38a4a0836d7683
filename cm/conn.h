/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* One outgoing connection, from REQ to teardown. cm/connector.h decides when to have one. */
#ifndef IPOIB_CONN_H
#define IPOIB_CONN_H

#include <rdma/ib_sa.h>

#include "cm/cm.h"
#include "lib/policy.h"

#define IPOIB_REASON_LEN	96

/**
 * struct ipoib_conn - an outgoing connection; guarded by the mutex
 * @tx: the data path, including the QP; has its own locking rules
 * @terms: its channel, and what it has offered
 * @cmid: the connection's CM ID
 * @established: the reply has been accepted
 * @qp_event: the type of a fatal QP event, plus one; atomic
 * @opened: in jiffies
 * @dlid: the DLID of the path that the connection was made on
 * @slid: that path's SLID
 * @sl: that path's SL
 */
struct ipoib_conn {
	struct ipoib_rc_tx tx;
	struct ipoib_terms terms;
	struct ipoib_cmid *cmid;
	bool established;
	atomic_t qp_event;
	unsigned long opened;
	__be32 dlid;
	__be32 slid;
	u8 sl;
};

struct ipoib_conn *ipoib_conn_open(struct ipoib_cm *cm, const struct ipoib_addr *addr,
				   struct sa_path_rec *path, bool rfc_service,
				   struct ipoib_task *owner,
				   void (*resume)(struct ipoib_task *owner));
enum ipoib_conn_status ipoib_conn_advance(struct ipoib_conn *conn, char *reason);
bool ipoib_conn_follows(const struct ipoib_conn *conn, struct sa_path_rec *path);
void ipoib_conn_close(struct ipoib_conn *conn);

#endif
