// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/xarray.h>
#include <rdma/ib_cache.h>

#include "lib/compat.h"
#include "sa/query.h"

#define IPOIB_PATH_TIMEOUT_MS	1000
#define IPOIB_PATH_RESENDS	3
#define IPOIB_PROBE_TIMEOUT_MS	4000

#define IPOIB_PATH_MASK	(IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_SGID | IB_SA_PATH_REC_NUMB_PATH | \
			 IB_SA_PATH_REC_TRAFFIC_CLASS | IB_SA_PATH_REC_PKEY)

/* The SA's own status code, which is the upper byte of the MAD's */
#define IPOIB_SA_NO_RESOURCES	0x0100

struct ib_sa_client ipoib_sa_client;
static struct ib_client ipoib_query_client;

/*
 * Callbacks get a cookie instead of a pointer, because they can run after the query has been
 * freed, and twice if an answer races with a cancellation or a failed send. The xarray's lock
 * guards every query's result.
 */
static DEFINE_XARRAY_FLAGS(ipoib_queries, XA_FLAGS_ALLOC1 | XA_FLAGS_LOCK_IRQ);

/* Records a query's result. Only the first call for each query has any effect. */
static void ipoib_query_finish(void *cookie, int status, const struct sa_path_rec *rec)
{
	struct ipoib_query *query;
	unsigned long flags;

	xa_lock_irqsave(&ipoib_queries, flags);
	query = xa_load(&ipoib_queries, (unsigned long)cookie);
	if (query && !query->done) {
		query->done = true;
		query->status = status;
		if (!status)
			query->rec = *rec;
		ipoib_task_kick(query->owner);
	}
	xa_unlock_irqrestore(&ipoib_queries, flags);
}

/* Whether @query's status and record are final, and may be read without a lock */
bool ipoib_query_is_done(struct ipoib_query *query)
{
	bool done;

	xa_lock_irq(&ipoib_queries);
	done = query->done;
	xa_unlock_irq(&ipoib_queries);
	return done;
}

/**
 * ipoib_query_free() - cancel a query if it is still in flight, and free it
 * @query: the query, or NULL
 *
 * The xarray's lock blocks the callback, so the request stays valid while it is cancelled.
 *
 * Context: interrupts enabled. Does not sleep.
 */
void ipoib_query_free(struct ipoib_query *query)
{
	if (!query)
		return;
	xa_lock_irq(&ipoib_queries);
	__xa_erase(&ipoib_queries, query->cookie);
	if (!query->done && query->mad)
		ib_cancel_mad(query->mad);
	else if (!query->done && query->sa)
		ib_sa_cancel_query(query->id, query->sa);
	xa_unlock_irq(&ipoib_queries);
	kfree(query);
}

static struct ipoib_query *ipoib_query_alloc(struct ipoib_ctx *ctx, struct ipoib_task *owner)
{
	struct ipoib_query *query;
	static u32 next;

	if (!ipoib_port_is_usable(&ctx->hca, &ctx->port))
		return ERR_PTR(-EAGAIN);
	query = kzalloc(sizeof(*query), GFP_KERNEL);
	if (!query)
		return ERR_PTR(-ENOMEM);
	query->owner = owner;
	if (xa_alloc_cyclic_irq(&ipoib_queries, &query->cookie, query, xa_limit_32b, &next,
				GFP_KERNEL) >= 0)
		return query;
	kfree(query);
	return ERR_PTR(-ENOMEM);
}

static struct ipoib_query *ipoib_query_sent(struct ipoib_query *query, int err)
{
	if (!err)
		return query;
	query->mad = NULL;
	query->sa = NULL;
	ipoib_query_free(query);
	return ERR_PTR(err);
}

static int ipoib_mad_errno(u16 status)
{
	if ((status & IB_MGMT_MAD_STATUS_BUSY) || status == IPOIB_SA_NO_RESOURCES)
		return -EBUSY;
	/* This is how a host's kernel answers a request that no program listens for. */
	if (status == IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB)
		return -ECONNREFUSED;
	return status ? -EINVAL : 0;
}

static void ipoib_mad_received(struct ib_mad_agent *agent, struct ib_mad_send_buf *request,
			       struct ib_mad_recv_wc *wc)
{
	struct ib_sa_mad *mad = (struct ib_sa_mad *)wc->recv_buf.mad;
	struct sa_path_rec rec = { .rec_type = SA_PATH_REC_TYPE_IB };

	if (request) {
		ib_sa_unpack_path(mad->data, &rec);
		ipoib_query_finish(request->context[0],
				   ipoib_mad_errno(be16_to_cpu(mad->mad_hdr.status)), &rec);
	}
	ib_free_recv_mad(wc);
}

static void ipoib_mad_free(struct ib_mad_send_buf *request)
{
	struct ib_ah *ah = request->ah;

	ib_free_send_mad(request);
	rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
}

/* The MAD layer calls this once for each request, after delivering any response. */
static void ipoib_mad_ended(struct ib_mad_agent *agent, struct ib_mad_send_wc *wc)
{
	ipoib_query_finish(wc->send_buf->context[0],
			   wc->status == IB_WC_RESP_TIMEOUT_ERR ? -ETIMEDOUT : -EIO, NULL);
	ipoib_mad_free(wc->send_buf);
}

static struct ib_ah *ipoib_sm_ah(struct ib_mad_agent *agent)
{
	struct rdma_ah_attr attr = { .type = rdma_ah_find_type(agent->device, agent->port_num) };
	struct ib_port_attr port;
	int err;

	err = ib_query_port(agent->device, agent->port_num, &port);
	if (err || !port.sm_lid)
		return ERR_PTR(err ?: -EAGAIN);
	rdma_ah_set_dlid(&attr, port.sm_lid);
	rdma_ah_set_sl(&attr, port.sm_sl);
	rdma_ah_set_port_num(&attr, agent->port_num);
	/* A virtual function reaches the SA by its GID. */
	if (rdma_is_grh_required(agent->device, agent->port_num)) {
		rdma_ah_set_ah_flags(&attr, IB_AH_GRH);
		rdma_ah_set_subnet_prefix(&attr, cpu_to_be64(port.subnet_prefix));
		rdma_ah_set_interface_id(&attr, cpu_to_be64(IB_SA_WELL_KNOWN_GUID));
	}
	return rdma_create_ah(agent->qp->pd, &attr, RDMA_CREATE_AH_SLEEPABLE);
}

/* Makes @query->mad a Get of @attribute, addressed to the SA. */
static int ipoib_mad_prepare(struct ipoib_query *query, struct ib_mad_agent *agent,
			     __be16 attribute)
{
	struct ib_ah *ah = ipoib_sm_ah(agent);
	struct ib_mad_send_buf *request;
	u16 pkey_index = 0;

	if (IS_ERR(ah))
		return PTR_ERR(ah);
	ib_find_cached_pkey(agent->device, agent->port_num, IB_DEFAULT_PKEY_FULL, &pkey_index);
	request = ib_create_send_mad(agent, 1, pkey_index, 0, IB_MGMT_SA_HDR, IB_MGMT_SA_DATA,
				     GFP_KERNEL, IB_MGMT_BASE_VERSION);
	if (IS_ERR(request)) {
		rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
		return PTR_ERR(request);
	}
	request->ah = ah;
	request->context[0] = (void *)(unsigned long)query->cookie;
	*(struct ib_mad_hdr *)request->mad = (struct ib_mad_hdr){
		.base_version = IB_MGMT_BASE_VERSION,
		.mgmt_class = IB_MGMT_CLASS_SUBN_ADM,
		.class_version = IB_SA_CLASS_VERSION,
		.method = IB_MGMT_METHOD_GET,
		.tid = cpu_to_be64((u64)agent->hi_tid << 32 | query->cookie),
		.attr_id = attribute,
	};
	query->mad = request;
	return 0;
}

static int ipoib_mad_post(struct ib_mad_send_buf *request, int timeout_ms, int resends)
{
	int err;

	request->timeout_ms = timeout_ms / (resends + 1);
	request->retries = resends;
	err = ib_post_send_mad(request, NULL);
	if (err)
		ipoib_mad_free(request);
	return err;
}

/* The port's MAD agent, or NULL if it has none */
static struct ib_mad_agent *ipoib_query_agent(const struct ipoib_hca *hca)
{
	struct ib_mad_agent **agents = ib_get_client_data(hca->device, &ipoib_query_client);

	return agents ? agents[hca->port] : NULL;
}

/* Asks for the SA's ClassPortInfo, which every SA has, with a single MAD. */
struct ipoib_query *ipoib_query_probe(struct ipoib_ctx *ctx, struct ipoib_task *owner)
{
	struct ib_mad_agent *agent = ipoib_query_agent(&ctx->hca);
	struct ipoib_query *query;

	query = agent ? ipoib_query_alloc(ctx, owner) : ERR_PTR(-EOPNOTSUPP);
	if (IS_ERR(query))
		return query;
	return ipoib_query_sent(query,
				ipoib_mad_prepare(query, agent, IB_MGMT_CLASSPORTINFO_ATTR_ID) ?:
				ipoib_mad_post(query->mad, IPOIB_PROBE_TIMEOUT_MS, 0));
}

static int ipoib_path_ask_sa(struct ipoib_query *query, struct ib_mad_agent *agent)
{
	int err = ipoib_mad_prepare(query, agent, cpu_to_be16(IB_SA_ATTR_PATH_REC));
	struct ib_sa_mad *mad;

	if (err)
		return err;
	mad = query->mad->mad;
	mad->sa_hdr.comp_mask = IPOIB_PATH_MASK;
	ib_sa_pack_path(&query->rec, mad->data);
	return ipoib_mad_post(query->mad, IPOIB_PATH_TIMEOUT_MS, IPOIB_PATH_RESENDS);
}

static void ipoib_path_answered(int status, struct sa_path_rec *rec, IPOIB_PATH_COUNT_T count,
				void *cookie)
{
	ipoib_query_finish(cookie, status ?: rec ? 0 : -EPROTO, rec);
}

static int ipoib_path_ask_core(struct ipoib_query *query, const struct ipoib_hca *hca)
{
	query->id = ib_sa_path_rec_get(&ipoib_sa_client, hca->device, hca->port, &query->rec,
				       IPOIB_PATH_MASK, IPOIB_PATH_TIMEOUT_MS, GFP_KERNEL,
				       ipoib_path_answered, (void *)(unsigned long)query->cookie,
				       &query->sa);
	return min(query->id, 0);
}

/**
 * ipoib_query_path() - start a path record query
 * @ctx: the interface's context
 * @gid: the remote port
 * @traffic_class: the traffic class to ask for
 * @uncached: bypass ibacm's cache; ignored on Omni-Path, whose records need ib_core
 * @owner: the task to kick when the query is done
 *
 * Context: the mutex. May sleep.
 * Return: the query, for ipoib_query_free(), or an ERR_PTR().
 */
struct ipoib_query *ipoib_query_path(struct ipoib_ctx *ctx, const union ib_gid *gid,
				     u8 traffic_class, bool uncached, struct ipoib_task *owner)
{
	bool opa = rdma_cap_opa_ah(ctx->hca.device, ctx->hca.port);
	struct ib_mad_agent *agent = ipoib_query_agent(&ctx->hca);
	struct ipoib_query *query = ipoib_query_alloc(ctx, owner);
	int err;

	ipoib_assert_locked(ctx);
	if (IS_ERR(query))
		return query;
	query->rec.rec_type = opa ? SA_PATH_REC_TYPE_OPA : SA_PATH_REC_TYPE_IB;
	query->rec.dgid = *gid;
	query->rec.sgid = ctx->port.gid;
	query->rec.pkey = cpu_to_be16(ctx->port.pkey);
	query->rec.traffic_class = traffic_class;
	query->rec.numb_path = 1;

	err = uncached && agent && !opa ? ipoib_path_ask_sa(query, agent) :
					  ipoib_path_ask_core(query, &ctx->hca);
	if (!err)
		ipoib_count(ctx, IPOIB_PATH_QUERIES);
	return ipoib_query_sent(query, err);
}

/*
 * Unregistering a MAD agent waits for the HCA to finish its sends. Interfaces are destroyed
 * under the RTNL, where that wait is unacceptable, so the agents belong to the HCA instead.
 */
static int ipoib_agents_add(struct ib_device *device)
{
	struct ib_mad_agent **agents, *agent;
	u32 port;

	agents = kcalloc(rdma_end_port(device) + 1, sizeof(*agents), GFP_KERNEL);
	if (!agents)
		return -ENOMEM;
	rdma_for_each_port(device, port) {
		if (!rdma_cap_ib_sa(device, port))
			continue;
		agent = ib_register_mad_agent(device, port, IB_QPT_GSI, NULL, 0, ipoib_mad_ended,
					      ipoib_mad_received, NULL, 0);
		agents[port] = IS_ERR(agent) ? NULL : agent;
	}
	ib_set_client_data(device, &ipoib_query_client, agents);
	return 0;
}

static void ipoib_agents_remove(struct ib_device *device, void *data)
{
	struct ib_mad_agent **agents = data;
	u32 port;

	rdma_for_each_port(device, port)
		if (agents[port])
			ib_unregister_mad_agent(agents[port]);
	kfree(agents);
}

static struct ib_client ipoib_query_client = {
	.name = "ipoib_sa",
	.add = ipoib_agents_add,
	.remove = ipoib_agents_remove,
};

int ipoib_queries_register(void)
{
	ib_sa_register_client(&ipoib_sa_client);
	return ib_register_client(&ipoib_query_client);
}

/* Waits for the callbacks of queries that were freed. */
void ipoib_queries_unregister(void)
{
	ib_unregister_client(&ipoib_query_client);
	ib_sa_unregister_client(&ipoib_sa_client);
}
