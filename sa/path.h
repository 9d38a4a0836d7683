/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Paths to other ports, by GID, shared by the peers on one port. A path in
 * doubt stays in use until the SA gives another, because switches forward
 * without an SM.
 */
#ifndef IPOIB_PATH_H
#define IPOIB_PATH_H

#include <rdma/ib_sa.h>

#include "lib/table.h"
#include "sa/sa.h"
#include "ud/ud.h"

enum ipoib_path_state {
	IPOIB_PATH_STALE,	/* to be asked for at its next use */
	IPOIB_PATH_WANTED,	/* to be asked for now */
	IPOIB_PATH_ASKED,
	IPOIB_PATH_FRESH,
	IPOIB_PATH_DEAD,	/* out of the table; only RCU readers still see it */
};

/* Keeps a path alive. @task is kicked whenever a query ends. */
struct ipoib_path_user {
	struct list_head node;
	struct ipoib_task *task;
};

/**
 * struct ipoib_paths - an interface's paths
 * @table: by GID. Its lock also guards the fields of each path that say so.
 * @ctx: the interface's context
 * @sa: whether the SA answers
 * @ud: makes the address handles
 * @traffic_class: the broadcast group's, which paths inherit; mutex
 */
struct ipoib_paths {
	struct ipoib_table table;
	struct ipoib_ctx *ctx;
	struct ipoib_sa *sa;
	struct ipoib_ud *ud;
	u8 traffic_class;
};

/**
 * struct ipoib_path - a path
 * @entry: in &ipoib_paths.table
 * @gid: the far end, and the key
 * @state: changed under the table's lock
 * @ah: NULL until the SA has answered; see ud/ah.h
 * @heard: the port has spoken, so a long back-off is pointless; table's lock
 * @users: table's lock
 * @paths: the table that it is in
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
	struct ipoib_ah __rcu *ah;
	bool heard;
	struct list_head users;
	struct ipoib_paths *paths;
	struct ipoib_task task;
	struct ipoib_query *query;
	struct ipoib_sa_user sa_user;
	u64 asked_at;
	unsigned int repeats;
	struct ipoib_backoff backoff;
	struct ipoib_fault fault;
	struct sa_path_rec rec;
};

int ipoib_paths_init(struct ipoib_paths *paths, struct ipoib_sa *sa, struct ipoib_ud *ud);
void ipoib_paths_cleanup(struct ipoib_paths *paths);
void ipoib_paths_invalidate(struct ipoib_paths *paths);
struct ipoib_path *ipoib_path_get(struct ipoib_paths *paths, const union ib_gid *gid,
				  struct ipoib_path_user *user);
void ipoib_path_put(struct ipoib_path *path, struct ipoib_path_user *user);
struct ipoib_path *ipoib_path_find(struct ipoib_paths *paths, const union ib_gid *gid);
bool ipoib_path_leads_to(const struct ipoib_path *path, u32 lid);
void ipoib_path_heard(struct ipoib_paths *paths, const union ib_gid *gid, u16 lid);
void ipoib_path_refresh(struct ipoib_path *path);

/* NULL until the SA has answered. It stays valid under the mutex, or with bottom halves off. */
static inline struct ipoib_ah *ipoib_path_ah(const struct ipoib_path *path)
{
	return rcu_dereference_bh_check(path->ah, ipoib_is_locked(path->paths->ctx));
}

/* Like ipoib_path_ah(), for a packet: a stale path is asked for again. */
static inline struct ipoib_ah *ipoib_path_use(struct ipoib_path *path)
{
	if (unlikely(READ_ONCE(path->state) == IPOIB_PATH_STALE))
		ipoib_path_refresh(path);
	return ipoib_path_ah(path);
}

#endif
