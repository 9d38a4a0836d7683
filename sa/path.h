/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Paths to other ports, by GID, shared by the peers on one port. A path in
 * doubt stays in use until the SA gives another, because switches forward
 * without an SM.
 */
#ifndef IPOIB_PATH_H
#define IPOIB_PATH_H

#include <rdma/ib_sa.h>

#include "ud/ah.h"
#include "sa/sa.h"
#include "lib/table.h"

enum ipoib_path_state {
	IPOIB_PATH_STALE,	/* to be asked for at its next use */
	IPOIB_PATH_WANTED,	/* to be asked for now */
	IPOIB_PATH_ASKED,
	IPOIB_PATH_FRESH,
};

/* Keeps a path alive. @task is kicked whenever a query ends. */
struct ipoib_path_user {
	struct list_head node;
	struct ipoib_task *task;
};

/**
 * struct ipoib_path - a path
 * @entry: in &ipoib_iface.paths
 * @gid: the far end, and the key
 * @state: transmit lock
 * @ah: NULL until the SA has answered; see ud/ah.h
 * @heard: the port has spoken, so a long back-off is pointless; transmit lock
 * @users: transmit lock
 * @iface: the interface
 * @task: asks the SA; what follows is guarded by the mutex
 * @query: the one in flight
 * @sa_user: its turn to renew
 * @asked_at: when the last query began, in 64-bit jiffies
 * @repeats: how many answers in a row have given the same LID lately
 * @backoff: also spaces out queries that succeed
 * @fault: queries keep failing
 * @rec: the record behind @ah
 */
struct ipoib_path {
	struct ipoib_entry entry;
	union ib_gid gid;
	enum ipoib_path_state state;
	struct ipoib_ah *ah;
	bool heard;
	struct list_head users;
	struct ipoib_iface *iface;
	struct ipoib_task task;
	struct ipoib_query *query;
	struct ipoib_sa_user sa_user;
	u64 asked_at;
	unsigned int repeats;
	struct ipoib_backoff backoff;
	struct ipoib_fault fault;
	struct sa_path_rec rec;
};

int ipoib_paths_init(struct ipoib_iface *iface);
void ipoib_paths_invalidate(struct ipoib_iface *iface);
void ipoib_path_put(struct ipoib_path *path, struct ipoib_path_user *user);

/* Under the mutex or the transmit lock */
struct ipoib_path *ipoib_path_find(struct ipoib_iface *iface, const union ib_gid *gid);
bool ipoib_path_leads_to(const struct ipoib_path *path, u32 lid);

/* The rest need the transmit lock. */
void ipoib_path_heard(struct ipoib_iface *iface, const union ib_gid *gid, u16 lid);
struct ipoib_path *ipoib_path_get(struct ipoib_iface *iface, const union ib_gid *gid,
				  struct ipoib_path_user *user);
void ipoib_path_refresh(struct ipoib_path *path);

static inline struct ipoib_ah *ipoib_path_use(struct ipoib_path *path)
{
	if (unlikely(path->state == IPOIB_PATH_STALE))
		ipoib_path_refresh(path);
	return path->ah;
}

#endif
