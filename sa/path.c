// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "lib/policy.h"
#include "sa/explain.h"
#include "sa/path.h"

/*
 * Remote peers can trigger queries, so even successful ones are at least this far apart. A
 * silent peer triggers them continually, so the gap doubles while the LID stays the same.
 */
#define IPOIB_PATH_SPACING	HZ
#define IPOIB_PATH_DOUBLINGS	4U
/* The longest gap between retries of a first query, and the gap once the peer has been heard */
#define IPOIB_PATH_RETRY_MS	2000
#define IPOIB_PATH_HEARD_GAP	(HZ / 4)
/* Over an hour. ib_cm shifts by a packet lifetime unchecked, and a QP's timeout is one more. */
#define IPOIB_MAX_LIFETIME	30

static const struct rhashtable_params ipoib_path_hash = {
	.head_offset = offsetof(struct ipoib_path, entry.hash),
	.key_offset = offsetof(struct ipoib_path, gid),
	.key_len = sizeof(union ib_gid),
	.automatic_shrinking = true,
};

/**
 * ipoib_path_find() - look up the path to a port
 * @paths: the interface's paths
 * @gid: the remote port
 *
 * Context: the mutex, or bottom halves off; either keeps the path valid.
 * Return: the path, or NULL.
 */
struct ipoib_path *ipoib_path_find(struct ipoib_paths *paths, const union ib_gid *gid)
{
	return rhashtable_lookup_fast(&paths->table.hash, gid, ipoib_path_hash);
}

/* Whether @path is resolved, and nothing says that it is to another port than the one with @lid */
bool ipoib_path_leads_to(const struct ipoib_path *path, u32 lid)
{
	const struct ipoib_ah *ah = ipoib_path_ah(path);

	return ah && (lid == IPOIB_LID_UNKNOWN ||
		      ipoib_same_port(&path->paths->ctx->hca, rdma_ah_get_dlid(&ah->attr), lid));
}

static void ipoib_path_drop_query(struct ipoib_path *path)
{
	ipoib_query_free(path->query);
	path->query = NULL;
}

/* ibacm may answer the first query. A renewal bypasses it, as its cache has the suspect record. */
static int ipoib_path_ask(struct ipoib_path *path)
{
	struct ipoib_query *query;

	if (ipoib_is_due(path->asked_at + IPOIB_IDLE_TIME))
		path->repeats = 0;
	path->asked_at = get_jiffies_64();
	query = ipoib_query_path(path->paths->ctx, &path->gid, path->paths->traffic_class,
				 ipoib_path_ah(path), &path->task);
	if (IS_ERR(query))
		return PTR_ERR(query);
	path->query = query;
	return 0;
}

static int ipoib_path_apply(struct ipoib_path *path, struct sa_path_rec *rec)
{
	struct ipoib_paths *paths = path->paths;
	const struct ipoib_hca *hca = &paths->ctx->hca;
	u32 dlid = be32_to_cpu(sa_path_get_dlid(rec));
	struct rdma_ah_attr attr;
	int err;

	if (!dlid || (rec->rec_type == SA_PATH_REC_TYPE_IB &&
		      dlid >= be16_to_cpu(IB_MULTICAST_LID_BASE)))
		return -EPROTO;
	rec->rate = ipoib_usable_rate(rec->rate);
	rec->packet_life_time = min_t(u8, rec->packet_life_time, IPOIB_MAX_LIFETIME);
	err = ib_init_ah_attr_from_path(hca->device, hca->port, rec, &attr, NULL) ?:
	      ipoib_ah_set(paths->ud, &path->ah, &attr);
	if (err)
		return err;

	if (sa_path_get_dlid(rec) != sa_path_get_dlid(&path->rec))
		path->repeats = 0;
	path->rec = *rec;
	ipoib_backoff_clear(&path->backoff);
	path->backoff.until = get_jiffies_64() +
			      (IPOIB_PATH_SPACING << min(path->repeats++, IPOIB_PATH_DOUBLINGS));
	ipoib_count(paths->ctx, IPOIB_PATHS_FOUND);
	/* An answer through ib_core may be ibacm's, so it only prompts a probe of a failed SA. */
	if (path->query->mad)
		ipoib_sa_answered(paths->sa);
	else if (paths->sa->error)
		ipoib_sa_is_alive(paths->sa);
	ipoib_log(paths->ctx, ipoib_fault_end(&path->fault) ? IPOIB_LEVEL_INFO : IPOIB_LEVEL_NOTE,
		  "path to %pI6c found: LID %#x, SL %u%s", &path->gid, dlid, rec->sl,
		  rec->hop_limit ? ", routed" : "");
	return 0;
}

static const char *ipoib_path_failure(const struct ipoib_paths *paths, int err)
{
	if (err != -EINVAL)
		return ipoib_explain_sa_error(err);
	if (paths->ctx->port.limited)
		return "the SA knows none; check that the peer is active and a full member";
	return "the SA knows none; check that the peer is active and in this partition";
}

static void ipoib_path_failed(struct ipoib_path *path, int err)
{
	struct ipoib_paths *paths = path->paths;

	if (ipoib_path_ah(path) || err == -EAGAIN)
		ipoib_backoff_fail_sa(&path->backoff, err, false);
	else if (paths->sa->error == -EBUSY)
		ipoib_backoff_fail(&path->backoff, err, 1000, 2 * IPOIB_PATH_RETRY_MS);
	else
		ipoib_backoff_fail(&path->backoff, err, 250, IPOIB_PATH_RETRY_MS);
	if (err == -EAGAIN)
		return;

	ipoib_count(paths->ctx, IPOIB_PATH_FAILURES);
	if (err == -ETIMEDOUT)
		ipoib_count(paths->ctx, IPOIB_PATH_TIMEOUTS);
	else if (err == -EINVAL && !paths->sa->error)
		ipoib_count(paths->ctx, IPOIB_PATH_REFUSALS);

	if (ipoib_sa_failure_is_own(paths->sa, &path->sa_user, &path->fault, err))
		ipoib_warn_fault(paths->ctx, &path->fault, "path to %pI6c: %s (%pe); %s",
				 &path->gid, ipoib_path_failure(paths, err), ERR_PTR(err),
				 ipoib_path_ah(path) ? "keeping the old one" :
						       "retrying while packets wait");
	else
		ipoib_note(paths->ctx, "the query for the path to %pI6c has failed (%pe)",
			   &path->gid, ERR_PTR(err));
}

/* A failed query leaves the path stale, so it is repeated only if the path is used again. */
static void ipoib_path_complete(struct ipoib_path *path, int err)
{
	struct ipoib_path_user *user;

	if (err)
		ipoib_path_failed(path, err);

	spin_lock_bh(&path->paths->table.lock);
	if (path->state == IPOIB_PATH_ASKED)
		WRITE_ONCE(path->state, err ? IPOIB_PATH_STALE : IPOIB_PATH_FRESH);
	list_for_each_entry(user, &path->users, node)
		ipoib_task_kick(user->task);
	spin_unlock_bh(&path->paths->table.lock);
}

/*
 * Returns whether to send a query now. Only a renewal needs ipoib_sa_may_ask(): packets wait
 * for a first query, and ibacm may be able to answer that one without the SA.
 */
static bool ipoib_path_begin(struct ipoib_path *path)
{
	struct ipoib_paths *paths = path->paths;
	bool renewal = ipoib_path_ah(path);
	unsigned long gap = renewal ? IPOIB_PATH_SPACING : IPOIB_PATH_HEARD_GAP;
	enum ipoib_sa_need need;
	bool begin;

	spin_lock_bh(&paths->table.lock);
	if (path->heard)
		path->backoff.until = min(path->backoff.until, path->asked_at + gap);
	need = path->heard ? IPOIB_SA_URGENT : IPOIB_SA_RENEWAL;
	begin = path->state == IPOIB_PATH_WANTED &&
		!ipoib_backoff_defers(&path->backoff, &path->task) &&
		(!renewal || ipoib_sa_may_ask(paths->sa, &path->sa_user, need));
	if (begin) {
		WRITE_ONCE(path->state, IPOIB_PATH_ASKED);
		path->heard = false;
	}
	spin_unlock_bh(&paths->table.lock);
	return begin;
}

static void ipoib_path_run(struct ipoib_task *task)
{
	struct ipoib_path *path = container_of(task, struct ipoib_path, task);
	struct ipoib_query *query = path->query;
	int err;

	if (query) {
		if (!ipoib_query_is_done(query))
			return;
		ipoib_path_complete(path, query->status ?: ipoib_path_apply(path, &query->rec));
		ipoib_path_drop_query(path);
	}
	if (ipoib_path_begin(path)) {
		err = ipoib_path_ask(path);
		if (err)
			ipoib_path_complete(path, err);
	}
}

static void ipoib_path_want(struct ipoib_path *path)
{
	lockdep_assert_held(&path->paths->table.lock);
	if (path->state == IPOIB_PATH_WANTED || path->state == IPOIB_PATH_DEAD)
		return;
	WRITE_ONCE(path->state, IPOIB_PATH_WANTED);
	ipoib_task_kick(&path->task);
}

/**
 * ipoib_path_refresh() - schedule a new query for a path
 * @path: the path, whose old record stays in use meanwhile
 *
 * Context: the mutex, or bottom halves off. Takes the table's lock.
 */
void ipoib_path_refresh(struct ipoib_path *path)
{
	spin_lock_bh(&path->paths->table.lock);
	ipoib_path_want(path);
	spin_unlock_bh(&path->paths->table.lock);
}

static void ipoib_path_moved(struct ipoib_path *path, u16 lid)
{
	lockdep_assert_held(&path->paths->table.lock);
	if (path->state == IPOIB_PATH_DEAD)
		return;
	if (ipoib_path_ah(path) && path->state != IPOIB_PATH_WANTED) {
		ipoib_note(path->paths->ctx,
			   "%pI6c has spoken from LID %#x; asking for its path again", &path->gid,
			   lid);
		ipoib_path_want(path);
	}
	path->heard = true;
	ipoib_task_kick(&path->task);
}

/**
 * ipoib_path_heard() - renew a path if a received packet contradicts it
 * @paths: the interface's paths
 * @gid: the port that sent the packet
 * @lid: the packet's source LID
 *
 * Context: the mutex, or bottom halves off. May take the table's lock.
 */
void ipoib_path_heard(struct ipoib_paths *paths, const union ib_gid *gid, u16 lid)
{
	struct ipoib_path *path = ipoib_path_find(paths, gid);

	if (!path || ipoib_path_leads_to(path, lid))
		return;
	spin_lock_bh(&paths->table.lock);
	ipoib_path_moved(path, lid);
	spin_unlock_bh(&paths->table.lock);
}

/**
 * ipoib_path_doubt() - have a path renewed when it is next used
 * @paths: the interface's paths
 * @gid: a port that has announced itself, perhaps from a new LID
 *
 * Context: the mutex, or bottom halves off. May take the table's lock.
 */
void ipoib_path_doubt(struct ipoib_paths *paths, const union ib_gid *gid)
{
	struct ipoib_path *path = ipoib_path_find(paths, gid);

	if (!path)
		return;
	spin_lock_bh(&paths->table.lock);
	if (path->state == IPOIB_PATH_FRESH)
		WRITE_ONCE(path->state, IPOIB_PATH_STALE);
	path->heard = true;
	spin_unlock_bh(&paths->table.lock);
}

/**
 * ipoib_paths_invalidate() - mark every path stale, because the subnet may have changed
 * @paths: the interface's paths, each of which is queried again only when it is used
 *
 * Context: the mutex.
 */
void ipoib_paths_invalidate(struct ipoib_paths *paths)
{
	struct ipoib_path *path;
	struct ipoib_walk walk;

	ipoib_assert_locked(paths->ctx);
	for (walk = ipoib_walk(&paths->table); (path = ipoib_walk_next(&walk));) {
		bool awaited;

		ipoib_path_drop_query(path);
		ipoib_backoff_clear(&path->backoff);

		spin_lock_bh(&paths->table.lock);
		awaited = path->state == IPOIB_PATH_WANTED || path->state == IPOIB_PATH_ASKED;
		WRITE_ONCE(path->state, IPOIB_PATH_STALE);
		if (awaited)
			ipoib_path_want(path);
		spin_unlock_bh(&paths->table.lock);
	}
}

static struct ipoib_path *ipoib_path_create(struct ipoib_paths *paths, const union ib_gid *gid)
{
	struct ipoib_path *path = kzalloc(sizeof(*path), GFP_ATOMIC | __GFP_NOWARN);

	if (!path)
		return NULL;
	path->gid = *gid;
	path->paths = paths;
	INIT_LIST_HEAD(&path->users);
	ipoib_task_init(&path->task, &paths->ctx->scheduler, ipoib_path_run);
	ipoib_sa_user_init(&path->sa_user, &path->task);
	if (ipoib_table_add(&paths->table, &path->entry)) {
		kfree(path);
		return NULL;
	}
	return path;
}

/**
 * ipoib_path_get() - find or create a path, and take a reference
 * @paths: the interface's paths
 * @gid: the remote port
 * @user: the reference, with its task set
 *
 * Every path has a peer as its user, so the limit on peers also limits the paths.
 *
 * Context: process or softirq; does not sleep. Takes the table's lock.
 * Return: the path, or NULL for lack of memory.
 */
struct ipoib_path *ipoib_path_get(struct ipoib_paths *paths, const union ib_gid *gid,
				  struct ipoib_path_user *user)
{
	struct ipoib_path *path;

	spin_lock_bh(&paths->table.lock);
	path = ipoib_path_find(paths, gid) ?: ipoib_path_create(paths, gid);
	if (path)
		list_add_tail(&user->node, &path->users);
	spin_unlock_bh(&paths->table.lock);
	return path;
}

/**
 * ipoib_path_put() - drop a reference, and free the path with the last one
 * @path: the path
 * @user: as given to ipoib_path_get()
 *
 * Context: the mutex. May sleep.
 */
void ipoib_path_put(struct ipoib_path *path, struct ipoib_path_user *user)
{
	struct ipoib_paths *paths = path->paths;
	bool last;

	ipoib_assert_locked(paths->ctx);
	spin_lock_bh(&paths->table.lock);
	list_del(&user->node);
	last = list_empty(&path->users);
	if (last) {
		WRITE_ONCE(path->state, IPOIB_PATH_DEAD);
		ipoib_table_remove(&paths->table, &path->entry);
	}
	spin_unlock_bh(&paths->table.lock);
	if (!last)
		return;

	ipoib_path_drop_query(path);
	ipoib_sa_user_cleanup(&path->sa_user);
	ipoib_task_cancel(&path->task);
	ipoib_ah_clear(paths->ud, &path->ah);
	kfree_rcu(path, entry.rcu);
}

int ipoib_paths_init(struct ipoib_paths *paths, struct ipoib_sa *sa, struct ipoib_ud *ud)
{
	paths->ctx = sa->ctx;
	paths->sa = sa;
	paths->ud = ud;
	return ipoib_table_init(&paths->table, &ipoib_path_hash);
}

void ipoib_paths_cleanup(struct ipoib_paths *paths)
{
	ipoib_table_cleanup(&paths->table);
}
