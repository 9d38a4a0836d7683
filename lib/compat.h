/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Every difference between the kernels that the driver builds on. Stable
 * series gain backports, so Kbuild probes for each feature, not for a version.
 */
#ifndef IPOIB_COMPAT_H
#define IPOIB_COMPAT_H

#include <linux/dim.h>
#include <linux/ethtool.h>
#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>

#ifdef IPOIB_HAVE_PAGE_POOL_HELPERS
#include <net/page_pool/helpers.h>
#else
#include <net/page_pool.h>
#endif

#ifdef IPOIB_HAVE_GSO_HEADER
#include <net/gso.h>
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

/*
 * On newer kernels mlx5 asks for the netdev's instance lock, which the core then holds around
 * most operations. It nests inside the RTNL and outside our mutex.
 */
#ifdef IPOIB_HAVE_OPS_LOCK
#include <net/netdev_lock.h>

static inline void ipoib_waive_ops_lock(struct net_device *dev)
{
	dev->request_ops_lock = false;
}

/* These three are called under netdev_lock_ops(). */
static inline void ipoib_napi_add(struct net_device *dev, struct napi_struct *napi,
				  int (*poll)(struct napi_struct *napi, int budget))
{
	if (netdev_need_ops_lock(dev))
		netif_napi_add_locked(dev, napi, poll);
	else
		netif_napi_add(dev, napi, poll);
}

static inline void ipoib_napi_enable(struct napi_struct *napi)
{
	if (netdev_need_ops_lock(napi->dev))
		napi_enable_locked(napi);
	else
		napi_enable(napi);
}

static inline void ipoib_napi_disable(struct napi_struct *napi)
{
	if (netdev_need_ops_lock(napi->dev))
		napi_disable_locked(napi);
	else
		napi_disable(napi);
}
#else
static inline void netdev_lock_ops(struct net_device *dev) {}
static inline void netdev_unlock_ops(struct net_device *dev) {}
static inline void ipoib_waive_ops_lock(struct net_device *dev) {}
#define ipoib_napi_add		netif_napi_add
#define ipoib_napi_enable	napi_enable
#define ipoib_napi_disable	napi_disable
#define netif_set_mtu		dev_set_mtu
#endif

/* With that lock, the newest kernels call ethtool's operations without the RTNL unless told. */
#ifdef IPOIB_HAVE_OP_NEEDS_RTNL
#define IPOIB_ETHTOOL_KEEP_RTNL	.op_needs_rtnl = U32_MAX,

static inline void ipoib_merge_locking(struct ethtool_ops *ops, const struct ethtool_ops *ours)
{
	ops->op_needs_rtnl |= ours->op_needs_rtnl;
}
#else
#define IPOIB_ETHTOOL_KEEP_RTNL

static inline void ipoib_merge_locking(struct ethtool_ops *ops, const struct ethtool_ops *ours) {}
#endif

#ifdef IPOIB_HAVE_RX_MODE_ASYNC
static inline int ipoib_set_rx_mode_async(struct net_device *dev, struct netdev_hw_addr_list *uc,
					  struct netdev_hw_addr_list *mc)
{
	dev->netdev_ops->ndo_set_rx_mode(dev);
	return 0;
}
#endif

/* Adds what the provider's netdev needs to our operations: its timestamps, and for its lock. */
static inline void ipoib_merge_ndos(struct net_device_ops *ops, const struct net_device_ops *from)
{
	ops->ndo_eth_ioctl = from->ndo_eth_ioctl;
#ifdef IPOIB_HAVE_HWTSTAMP_NDOS
	ops->ndo_hwtstamp_get = from->ndo_hwtstamp_get;
	ops->ndo_hwtstamp_set = from->ndo_hwtstamp_set;
#endif
#ifdef IPOIB_HAVE_RX_MODE_ASYNC
	ops->ndo_set_rx_mode_async = ipoib_set_rx_mode_async;
#endif
}

/* Older kernels tell user space nothing about a netdev's queues. */
#ifdef IPOIB_HAVE_STAT_OPS
#include <net/netdev_queues.h>
#endif

static inline void ipoib_queue_set_napis(struct net_device *dev, unsigned int queue,
					 struct napi_struct *tx, struct napi_struct *rx)
{
#ifdef IPOIB_HAVE_QUEUE_NAPIS
	netif_queue_set_napi(dev, queue, NETDEV_QUEUE_TYPE_TX, tx);
	netif_queue_set_napi(dev, queue, NETDEV_QUEUE_TYPE_RX, rx);
#endif
}

/* Sets what netdev_xmit_more() returns. */
static inline void ipoib_set_xmit_more(bool more)
{
#ifdef IPOIB_HAVE_SET_XMIT_MORE
	netdev_xmit_set_more(more);
#else
	__this_cpu_write(softnet_data.xmit.more, more);
#endif
}

/* The bytes that a queue has sent, and whether it has more. Without BQL, it never has. */
static inline unsigned int ipoib_txq_completed(const struct netdev_queue *txq)
{
#ifdef CONFIG_BQL
	return READ_ONCE(txq->dql.num_completed);
#else
	return 0;
#endif
}

static inline bool ipoib_txq_is_busy(const struct netdev_queue *txq)
{
#ifdef CONFIG_BQL
	return READ_ONCE(txq->dql.num_queued) != ipoib_txq_completed(txq);
#else
	return false;
#endif
}

/* These were only renamed. The driver uses the new names. */
#ifndef IPOIB_HAVE_NETIF_GET_FLAGS
#define netif_get_flags dev_get_flags
#endif
#ifndef IPOIB_HAVE_KERNEL_TS_INFO
#define kernel_ethtool_ts_info ethtool_ts_info
#endif
#ifndef IPOIB_HAVE_SYSTEM_DFL_WQ
#define system_dfl_wq system_unbound_wq
#endif

#endif
