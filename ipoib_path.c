// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "ipoib.h"
#include "ipoib_compat.h"

#define IPOIB_PATH_TIMEOUT_MS	1000
/* Peers can cause queries, so even those that succeed are this far apart. */
#define IPOIB_PATH_SPACING	HZ
/* A new SM may refuse for a moment. After this many the port has really gone. */
#define IPOIB_PATH_PATIENCE	3

/**
 * struct ipoib_path_query - a question to the SA
 * @owner: to kick with the answer, or NULL once abandoned
 * @sa: the core's handle, valid until @done
 * @id: goes with @sa
 * @done: @status and @rec are the answer
 * @status: 0 or an errno
 * @rec: the question, then the answer
 *
 * Cancelling does not wait for the callback. So a query refers to nothing once
 * it is abandoned, and the callback then frees it: the path, and the whole
 * interface, can go without hearing from the fabric.
 */
struct ipoib_path_query {
	struct ipoib_task *owner;
	struct ib_sa_query *sa;
	int id;
	bool done;
	int status;
	struct sa_path_rec rec;
};

/* Guards the @owner and @done of every query */
static DEFINE_SPINLOCK(ipoib_query_lock);

struct ib_sa_client ipoib_sa_client;

static const struct rhashtable_params ipoib_path_hash = {
	.head_offset = offsetof(struct ipoib_path, entry.hash),
	.key_offset = offsetof(struct ipoib_path, gid),
	.key_len = sizeof(union ib_gid),
	.automatic_shrinking = true,
};

static void ipoib_query_done(int status, struct sa_path_rec *rec,
			     IPOIB_PATH_COUNT_T count, void *context)
{
	struct ipoib_path_query *query = context;
	unsigned long flags;

	spin_lock_irqsave(&ipoib_query_lock, flags);
	if (query->owner) {
		query->done = true;
		query->status = status ?: rec ? 0 : -EPROTO;
		if (!query->status)
			query->rec = *rec;
		ipoib_task_kick(query->owner);
	} else {
		kfree(query);
	}
	spin_unlock_irqrestore(&ipoib_query_lock, flags);
}

static bool ipoib_query_is_done(struct ipoib_path_query *query)
{
	bool done;

	spin_lock_irq(&ipoib_query_lock);
	done = query->done;
	spin_unlock_irq(&ipoib_query_lock);
	return done;
}

static void ipoib_path_drop_query(struct ipoib_path *path)
{
	struct ipoib_path_query *query = path->query;

	if (!query)
		return;
	path->query = NULL;

	spin_lock_irq(&ipoib_query_lock);
	if (query->done) {
		kfree(query);
	} else {
		query->owner = NULL;
		ib_sa_cancel_query(query->id, query->sa);
	}
	spin_unlock_irq(&ipoib_query_lock);
}

static int ipoib_path_ask(struct ipoib_path *path)
{
	struct ipoib_iface *iface = path->iface;
	struct ipoib_path_query *query;
	int id;

	if (!ipoib_port_is_usable(&iface->hca, &iface->port))
		return -EAGAIN;
	query = kzalloc(sizeof(*query), GFP_KERNEL);
	if (!query)
		return -ENOMEM;
	query->owner = &path->task;
	query->rec.rec_type = rdma_cap_opa_ah(iface->hca.device, iface->hca.port) ?
			      SA_PATH_REC_TYPE_OPA : SA_PATH_REC_TYPE_IB;
	query->rec.dgid = path->gid;
	query->rec.sgid = iface->port.gid;
	query->rec.pkey = cpu_to_be16(iface->port.pkey);
	query->rec.traffic_class = iface->traffic_class;
	query->rec.numb_path = 1;

	id = ib_sa_path_rec_get(&ipoib_sa_client, iface->hca.device, iface->hca.port, &query->rec,
				IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_SGID |
				IB_SA_PATH_REC_NUMB_PATH | IB_SA_PATH_REC_TRAFFIC_CLASS |
				IB_SA_PATH_REC_PKEY, IPOIB_PATH_TIMEOUT_MS, GFP_KERNEL,
				ipoib_query_done, query, &query->sa);
	if (id < 0) {
		kfree(query);
		return id;
	}
	query->id = id;
	path->query = query;
	ipoib_count(iface, IPOIB_PATH_QUERIES);
	return 0;
}

static int ipoib_path_adopt(struct ipoib_path *path, struct sa_path_rec *rec)
{
	struct ipoib_iface *iface = path->iface;
	u32 dlid = be32_to_cpu(sa_path_get_dlid(rec));
	struct rdma_ah_attr attr;
	int err;

	if (!dlid || (rec->rec_type == SA_PATH_REC_TYPE_IB &&
		      dlid >= be16_to_cpu(IB_MULTICAST_LID_BASE)))
		return -EPROTO;
	err = ib_init_ah_attr_from_path(iface->hca.device, iface->hca.port, rec, &attr, NULL) ?:
	      ipoib_ah_set(iface, &path->ah, &attr);
	if (err)
		return err;

	path->rec = *rec;
	path->backoff = (struct ipoib_backoff){ .until = get_jiffies_64() + IPOIB_PATH_SPACING };
	ipoib_count(iface, IPOIB_PATHS_FOUND);
	ipoib_log(iface, ipoib_fault_end(&path->fault) ? IPOIB_LEVEL_INFO : IPOIB_LEVEL_NOTE,
		  "path to %pI6c found: LID %#x, SL %u%s", &path->gid, dlid, rec->sl,
		  rec->hop_limit ? ", routed" : "");
	return 0;
}

static const char *ipoib_path_failure(int err)
{
	if (err == -EINVAL)
		return "the SA knows none; check that the peer is active and in this partition";
	return ipoib_explain_sa_error(err);
}

static void ipoib_path_failed(struct ipoib_path *path, int err)
{
	struct ipoib_iface *iface = path->iface;

	ipoib_backoff_fail_sa(&path->backoff, err);
	if (err == -EAGAIN)
		return;

	ipoib_count(iface, IPOIB_PATH_FAILURES);
	if (err == -EINVAL || err == -ETIMEDOUT)
		ipoib_count(iface, err == -EINVAL ? IPOIB_PATH_REFUSALS : IPOIB_PATH_TIMEOUTS);
	if (err == -EINVAL && path->backoff.failures >= IPOIB_PATH_PATIENCE)
		ipoib_ah_clear(iface, &path->ah);
	ipoib_complain(iface, &path->fault, "path to %pI6c: %s (%pe); %s", &path->gid,
		       ipoib_path_failure(err), ERR_PTR(err),
		       path->ah ? "keeping the old one" : "retrying while packets wait");
}

/* After a failure the users decide, by using the path, whether to ask again. */
static void ipoib_path_conclude(struct ipoib_path *path, int err)
{
	struct ipoib_path_user *user;

	if (err)
		ipoib_path_failed(path, err);

	ipoib_tx_lock(path->iface);
	if (path->state == IPOIB_PATH_ASKED)
		path->state = err ? IPOIB_PATH_STALE : IPOIB_PATH_FRESH;
	list_for_each_entry(user, &path->users, node)
		ipoib_task_kick(user->task);
	ipoib_tx_unlock(path->iface);
}

static bool ipoib_path_begin(struct ipoib_path *path)
{
	bool begin;

	ipoib_tx_lock(path->iface);
	if (path->sighted)
		path->backoff.until = min(path->backoff.until,
					  get_jiffies_64() + IPOIB_PATH_SPACING);
	path->sighted = false;
	begin = path->state == IPOIB_PATH_WANTED &&
		!ipoib_backoff_defers(&path->backoff, &path->task);
	if (begin)
		path->state = IPOIB_PATH_ASKED;
	ipoib_tx_unlock(path->iface);
	return begin;
}

static void ipoib_path_run(struct ipoib_task *task)
{
	struct ipoib_path *path = container_of(task, struct ipoib_path, task);
	struct ipoib_path_query *query = path->query;
	int err;

	if (query) {
		if (!ipoib_query_is_done(query))
			return;
		ipoib_path_conclude(path, query->status ?: ipoib_path_adopt(path, &query->rec));
		ipoib_path_drop_query(path);
	}
	if (ipoib_path_begin(path)) {
		err = ipoib_path_ask(path);
		if (err)
			ipoib_path_conclude(path, err);
	}
}

void ipoib_path_refresh(struct ipoib_path *path)
{
	if (path->state == IPOIB_PATH_WANTED)
		return;
	path->state = IPOIB_PATH_WANTED;
	ipoib_task_kick(&path->task);
}

static void ipoib_path_heard(struct ipoib_iface *iface, const union ib_gid *gid, u16 lid)
{
	struct ipoib_path *path;

	ipoib_tx_lock(iface);
	path = rhashtable_lookup_fast(&iface->paths.hash, gid, ipoib_path_hash);
	if (path && !path->ah) {
		path->sighted = true;
		ipoib_task_kick(&path->task);
	} else if (path && path->state != IPOIB_PATH_WANTED &&
		   (u16)rdma_ah_get_dlid(&path->ah->attr) != lid) {
		ipoib_note(iface, "%pI6c has spoken from LID %#x; asking for its path again",
			   gid, lid);
		ipoib_path_refresh(path);
	}
	ipoib_tx_unlock(iface);
}

/* The subnet may have been rearranged. Only paths that are used get asked for. */
void ipoib_paths_invalidate(struct ipoib_iface *iface)
{
	struct ipoib_path *path;
	struct ipoib_walk walk;

	ipoib_assert_locked(iface);
	for (walk = ipoib_walk(&iface->paths); (path = ipoib_walk_next(&walk));) {
		bool awaited;

		ipoib_path_drop_query(path);
		ipoib_backoff_clear(&path->backoff);

		ipoib_tx_lock(iface);
		awaited = path->state == IPOIB_PATH_WANTED || path->state == IPOIB_PATH_ASKED;
		path->state = IPOIB_PATH_STALE;
		if (awaited)
			ipoib_path_refresh(path);
		ipoib_tx_unlock(iface);
	}
}

static struct ipoib_path *ipoib_path_create(struct ipoib_iface *iface, const union ib_gid *gid)
{
	struct ipoib_path *path = kzalloc(sizeof(*path), GFP_ATOMIC | __GFP_NOWARN);

	if (!path)
		return NULL;
	path->gid = *gid;
	path->iface = iface;
	INIT_LIST_HEAD(&path->users);
	ipoib_task_init(&path->task, &iface->agenda, ipoib_path_run);
	if (ipoib_table_add(&iface->paths, &path->entry)) {
		kfree(path);
		return NULL;
	}
	return path;
}

/* Finds or makes a path. Each has a user, so the limit on peers covers them. */
struct ipoib_path *ipoib_path_get(struct ipoib_iface *iface, const union ib_gid *gid,
				  struct ipoib_path_user *user)
{
	struct ipoib_path *path;

	path = rhashtable_lookup_fast(&iface->paths.hash, gid, ipoib_path_hash) ?:
	       ipoib_path_create(iface, gid);
	if (path)
		list_add_tail(&user->node, &path->users);
	return path;
}

void ipoib_path_put(struct ipoib_path *path, struct ipoib_path_user *user)
{
	struct ipoib_iface *iface = path->iface;
	bool last;

	ipoib_tx_lock(iface);
	list_del(&user->node);
	last = list_empty(&path->users);
	if (last)
		ipoib_table_remove(&iface->paths, &path->entry);
	ipoib_tx_unlock(iface);
	if (!last)
		return;

	ipoib_path_drop_query(path);
	ipoib_task_cancel(&path->task);
	ipoib_ah_clear(iface, &path->ah);
	kfree_rcu(path, entry.rcu);
}

int ipoib_paths_init(struct ipoib_iface *iface)
{
	iface->ud.heard = ipoib_path_heard;
	return ipoib_table_init(&iface->paths, &ipoib_path_hash);
}
