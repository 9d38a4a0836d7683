/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Single SA queries. Freeing a query never waits for the fabric.
 *
 * ib_core's SA client turns every error status into -EINVAL, sends each request up to eleven
 * times, and lets ibacm answer from its cache. Where that is not acceptable, the driver sends
 * the MAD itself.
 */
#ifndef IPOIB_QUERY_H
#define IPOIB_QUERY_H

#include <rdma/ib_sa.h>

#include "lib/context.h"

/**
 * struct ipoib_query - an SA query and its result
 * @cookie: the ID by which callbacks look the query up
 * @owner: is kicked when the query is done
 * @sa: ib_core's handle, if ib_core sends the query; valid until @done
 * @id: ib_core's ID for @sa
 * @mad: the request, if the driver sends it; may be dereferenced only until @done
 * @done: @status and @rec will not change any more
 * @status: 0, -EINVAL for a refusal, -ETIMEDOUT for no answer, or another errno. Only with @mad
 *	can -EBUSY, and -ECONNREFUSED for a host that runs no SM, be told from a refusal.
 * @rec: the path record
 */
struct ipoib_query {
	u32 cookie;
	struct ipoib_task *owner;
	struct ib_sa_query *sa;
	int id;
	struct ib_mad_send_buf *mad;
	bool done;
	int status;
	struct sa_path_rec rec;
};

/* Also used for multicast joins */
extern struct ib_sa_client ipoib_sa_client;

int ipoib_queries_register(void);
void ipoib_queries_unregister(void);

struct ipoib_query *ipoib_query_path(struct ipoib_ctx *ctx, const union ib_gid *gid,
				     u8 traffic_class, bool uncached, struct ipoib_task *owner);
struct ipoib_query *ipoib_query_probe(struct ipoib_ctx *ctx, struct ipoib_task *owner);
bool ipoib_query_is_done(struct ipoib_query *query);
void ipoib_query_free(struct ipoib_query *query);

#endif
