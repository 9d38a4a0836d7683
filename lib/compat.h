/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Every difference between the kernels that the driver builds on. Stable
 * series gain backports, so Kbuild probes for each feature, not for a version.
 */
#ifndef IPOIB_COMPAT_H
#define IPOIB_COMPAT_H

#include <linux/dim.h>
#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>

#ifdef IPOIB_HAVE_PAGE_POOL_HELPERS
#include <net/page_pool/helpers.h>
#else
#include <net/page_pool.h>
#endif

/*
 * On older kernels a page pool needs PP_FLAG_PAGE_FRAG to hand out page fragments, and cannot
 * do so where DMA addresses are wider than pointers. A pool with that flag hands out only
 * fragments, never whole pages.
 */
#ifdef PP_FLAG_PAGE_FRAG
#define IPOIB_POOL_SPLITS	(sizeof(dma_addr_t) <= sizeof(long))
#define IPOIB_POOL_FLAGS	(IPOIB_POOL_SPLITS ? PP_FLAG_PAGE_FRAG : 0)
#define IPOIB_POOL_MIXES	false
#else
#define IPOIB_POOL_SPLITS	true
#define IPOIB_POOL_FLAGS	0
#define IPOIB_POOL_MIXES	true
#endif

/*
 * An older pool unmaps a page only when it comes back, which may be long after the HCA has gone.
 * An IOMMU's code crashes then, so such a pool must not map for a device behind one.
 */
static inline bool ipoib_pool_may_map(struct device *device)
{
#ifdef IPOIB_HAVE_POOL_UNMAPS_ALL
	return true;
#else
	return !device_iommu_mapped(device);
#endif
}

static inline struct page *ipoib_pool_alloc(struct page_pool *pool, unsigned int *offset,
					    unsigned int size, gfp_t gfp)
{
	if (IPOIB_POOL_SPLITS && (size < PAGE_SIZE || !IPOIB_POOL_MIXES))
		return page_pool_alloc_frag(pool, offset, size, gfp);
	*offset = 0;
	return page_pool_alloc_pages(pool, gfp);
}

static inline void ipoib_net_dim(struct dim *dim, struct dim_sample *sample)
{
#ifdef IPOIB_HAVE_DIM_SAMPLE_BY_VALUE
	net_dim(dim, *sample);
#else
	net_dim(dim, sample);
#endif
}

/* The record count that a path query's callback takes */
#ifdef IPOIB_HAVE_UNSIGNED_PATH_COUNT
#define IPOIB_PATH_COUNT_T unsigned int
#else
#define IPOIB_PATH_COUNT_T int
#endif

/* Defines name_op, for rtnl_link_ops, from a newlink that takes its parameters one by one. */
#ifdef IPOIB_HAVE_NEWLINK_PARAMS
#define IPOIB_DEFINE_NEWLINK_OP(name)							\
static int name##_op(struct net_device *dev, struct rtnl_newlink_params *params,	\
		     struct netlink_ext_ack *extack)					\
{											\
	return name(rtnl_newlink_link_net(params), dev, params->tb, params->data, extack); \
}
#else
#define IPOIB_DEFINE_NEWLINK_OP(name)							\
static int name##_op(struct net *net, struct net_device *dev, struct nlattr *tb[],	\
		     struct nlattr *data[], struct netlink_ext_ack *extack)		\
{											\
	return name(net, dev, tb, data, extack);					\
}
#endif

/* Kernels without this start an HCA's netdevs in init_net, whatever the HCA's namespace. */
#ifndef IPOIB_HAVE_RDMA_DEV_NET
static inline struct net *rdma_dev_net(struct ib_device *device)
{
	return &init_net;
}
#endif

/* These were only renamed. The driver uses the new names. */
#ifndef IPOIB_HAVE_NETIF_GET_FLAGS
#define netif_get_flags dev_get_flags
#endif
#ifndef IPOIB_HAVE_SYSTEM_DFL_WQ
#define system_dfl_wq system_unbound_wq
#endif

#endif
