/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A wrapper around ib_cm IDs, for use from tasks. The callbacks only record the event and
 * kick the owner. ib_destroy_cm_id() can wait for the HCA without bound, so a released ID is
 * cut off from its owner and destroyed from a workqueue.
 *
 * One lock in cm/cmid.c guards everything that the callbacks touch.
 */
#ifndef IPOIB_CMID_H
#define IPOIB_CMID_H

#include <rdma/ib_cm.h>

#include "lib/task.h"
#include "lib/wire.h"

/**
 * struct ipoib_cm_state - the CM events that an ID has received
 * @events: a bit for each type of event so far
 * @reason: the reason code of a REJ
 * @data: the private data of a REQ or REP
 */
struct ipoib_cm_state {
	unsigned long events;
	enum ib_cm_rej_reason reason;
	struct ipoib_cm_data data;
};

/* Requests that wait for @owner. @refused counts those rejected for lack of room, or as SIDR. */
struct ipoib_cm_inbox {
	struct list_head requests;
	unsigned int count;
	unsigned int refused;
	struct ipoib_task *owner;
};

/**
 * struct ipoib_cmid - a listener, or one end of a connection
 * @id: the ib_cm ID
 * @owner: is kicked at each event; NULL in an inbox and after release
 * @inbox: where a listener queues its requests; NULL after release
 * @state: the events so far; read it with ipoib_cmid_state()
 * @node: in an inbox; afterwards whoever took the request may use it
 * @request: where a request came from and went to; fixed
 * @request.gid: the GID that the sender claims
 * @request.lid: the LID that the request really came from
 * @request.pkey: its partition
 * @request.port: the port that it is for
 * @request.type: the kind of QP that it asks for
 * @destroy: destroys the ID after release
 */
struct ipoib_cmid {
	struct ib_cm_id *id;
	struct ipoib_task *owner;
	struct ipoib_cm_inbox *inbox;
	struct ipoib_cm_state state;
	struct list_head node;
	struct {
		union ib_gid gid;
		u32 lid;
		u16 pkey;
		u8 port;
		enum ib_qp_type type;
	} request;
	struct work_struct destroy;
};

int ipoib_cmids_register(void);
void ipoib_cmids_unregister(void);
void ipoib_cmids_drain(void);

struct ipoib_cmid *ipoib_cmid_create(struct ib_device *device, struct ipoib_task *owner);
struct ipoib_cmid *ipoib_cmid_listen(struct ib_device *device, __be64 service_id,
				     struct ipoib_cm_inbox *inbox);
struct ipoib_cmid *ipoib_cm_inbox_take(struct ipoib_cm_inbox *inbox, unsigned int *refused);
void ipoib_cmid_adopt(struct ipoib_cmid *cmid, struct ipoib_task *owner);
struct ipoib_cm_state ipoib_cmid_state(struct ipoib_cmid *cmid);
int ipoib_cmid_ready_qp(struct ipoib_cmid *cmid, struct ib_qp *qp, u32 rq_psn);
void ipoib_cmid_release(struct ipoib_cmid *cmid);

#endif
