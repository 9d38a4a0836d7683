/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* One outgoing connection, from request to teardown. It knows nothing of peers. */
#ifndef IPOIB_CONN_H
#define IPOIB_CONN_H

#include <rdma/ib_sa.h>

#include "cm/cm.h"
#include "lib/policy.h"

#define IPOIB_REASON_LEN	96

/**
 * struct ipoib_conn - guarded by the mutex
 * @tx: the data path, with the QP; see there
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
	struct ipoib_cmid *cmid;
	bool established;
	atomic_t qp_event;
	unsigned long opened;
	__be32 dlid;
	__be32 slid;
	u8 sl;
};

struct ipoib_conn *ipoib_conn_open(struct ipoib_cm *cm, struct sa_path_rec *path,
				   __be64 service_id, struct ipoib_task *owner,
				   void (*resume)(struct ipoib_task *owner));
enum ipoib_conn_status ipoib_conn_advance(struct ipoib_conn *conn, char *reason);
bool ipoib_conn_follows(const struct ipoib_conn *conn, struct sa_path_rec *path);
void ipoib_conn_close(struct ipoib_conn *conn);

#endif
