/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Path records for other ports, keyed by GID and shared by all peers on one port. A path that
 * may be out of date stays in use until the SA supplies a new one, because switches go on
 * forwarding without an SM.
 */
#ifndef IPOIB_PATH_H
#define IPOIB_PATH_H

#include <rdma/ib_sa.h>

#include "lib/table.h"
#include "sa/sa.h"
#include "ud/ud.h"

enum ipoib_path_state {
	IPOIB_PATH_STALE,	/* query the SA at the next use */
	IPOIB_PATH_WANTED,	/* query the SA now */
	IPOIB_PATH_ASKED,
	IPOIB_PATH_FRESH,
	IPOIB_PATH_DEAD,	/* out of the table; only RCU readers still see it */
};

/* A reference to a path. @task is kicked whenever a query for the path ends. */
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
 * struct ipoib_path - the path to one remote port
 * @entry: in &ipoib_paths.table
 * @gid: the remote port's GID, which is the key
 * @state: changed under the table's lock
 * @ah: NULL until the SA has answered; see ud/ah.h
 * @heard: a packet has come from the port, so the back-off is cut short; table's lock
 * @users: list of &struct ipoib_path_user; table's lock
 * @paths: the table that it is in
 * @task: queries the SA. The mutex guards the members from here on.
 * @query: the query in flight, or NULL
 * @sa_user: waits for permission to renew the path
 * @asked_at: when the last query began, in 64-bit jiffies
 * @repeats: how many answers in a row have given the same LID lately
 * @backoff: paces failed queries, and also spaces out those that succeed
 * @fault: limits the logging of repeated failures
 * @rec: the path record that @ah was made from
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
void ipoib_path_doubt(struct ipoib_paths *paths, const union ib_gid *gid);
void ipoib_path_refresh(struct ipoib_path *path);

/* NULL until the SA has answered. It stays valid under the mutex, or with bottom halves off. */
static inline struct ipoib_ah *ipoib_path_ah(const struct ipoib_path *path)
{
	return rcu_dereference_bh_check(path->ah, ipoib_is_locked(path->paths->ctx));
}

/* Like ipoib_path_ah(), for sending a packet: also starts the renewal of a stale path. */
static inline struct ipoib_ah *ipoib_path_use(struct ipoib_path *path)
{
	if (unlikely(READ_ONCE(path->state) == IPOIB_PATH_STALE))
		ipoib_path_refresh(path);
	return ipoib_path_ah(path);
}

#endif
