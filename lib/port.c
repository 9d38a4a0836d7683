// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/ethtool.h>
#include <linux/log2.h>
#include <rdma/ib_cache.h>

#include "lib/policy.h"
#include "lib/port.h"
#include "lib/wire.h"

static void ipoib_hca_read_offloads(struct ipoib_hca *hca)
{
	const struct ib_device_attr *attrs = &hca->device->attrs;

	hca->rx_csum = attrs->device_cap_flags & IB_DEVICE_UD_IP_CSUM;
	hca->lso = hca->rx_csum && (attrs->kernel_cap_flags & IBK_UD_TSO);
	/* mlx5 ignores IB_SEND_IP_CSUM on a QP that was not made for LSO. */
	hca->tx_csum = hca->lso ||
		       (hca->rx_csum && hca->device->ops.driver_id != RDMA_DRIVER_MLX5);
}

/* Provider behaviour that no capability flag reports */
static void ipoib_hca_read_quirks(struct ipoib_hca *hca)
{
	enum rdma_driver_id driver = hca->device->ops.driver_id;
	bool rdmavt = driver == RDMA_DRIVER_HFI1 || driver == RDMA_DRIVER_QIB;

	hca->slow_resets = rdmavt;
	/* rvt_error_qp() leaves the count that rvt_get_rwqe() has cached. */
	hca->stale_recv_count = rdmavt;
	/* Each VL has its own DMA engine, which completes its own requests. */
	hca->reorders = driver == RDMA_DRIVER_HFI1;
	/* mlx5 reserves no WQE space for LSO headers. Up to 18 SGEs, its rounding leaves room. */
	hca->max_lso_sge = driver == RDMA_DRIVER_MLX5 ? 18 : UINT_MAX;
}

/**
 * ipoib_hca_init() - read the HCA's capabilities and allocate a protection domain
 * @hca: with @hca->device and @hca->port set
 *
 * Context: May sleep.
 * Return: 0 or a negative errno.
 */
int ipoib_hca_init(struct ipoib_hca *hca)
{
	struct ib_port_attr attr;
	int err, mtu;

	err = ib_query_port(hca->device, hca->port, &attr);
	if (err)
		return err;
	mtu = max(rdma_mtu_from_attr(hca->device, hca->port, &attr),
		  ib_mtu_enum_to_int(attr.max_mtu));
	if (mtu <= 0)
		return -EINVAL;
	hca->max_frame = mtu;
	/* hfi1 stores the longest send as a logarithm, so 10 KiB becomes 8 KiB. */
	hca->max_mtu = rounddown_pow_of_two(mtu);
	ipoib_hca_read_offloads(hca);
	ipoib_hca_read_quirks(hca);

	hca->pd = ib_alloc_pd(hca->device, 0);
	return PTR_ERR_OR_ZERO(hca->pd);
}

void ipoib_hca_cleanup(struct ipoib_hca *hca)
{
	ib_dealloc_pd(hca->pd);
}

/* Returns @wanted, limited to what the HCA allows and rounded down to a power of two. */
unsigned int ipoib_hca_ring_size(const struct ipoib_hca *hca, unsigned int wanted)
{
	const struct ib_device_attr *attrs = &hca->device->attrs;
	unsigned int most = min(attrs->max_qp_wr, attrs->max_cqe / IPOIB_CQ_RINGS);

	return rounddown_pow_of_two(min(wanted, most));
}

/* The buffers that the longest datagram fills. Only Omni-Path's take more than one. */
unsigned int ipoib_hca_datagram_buffers(const struct ipoib_hca *hca)
{
	return DIV_ROUND_UP(hca->max_frame, ipoib_buffer_size(hca->max_frame));
}

bool ipoib_port_has_gid(const struct ipoib_hca *hca, const union ib_gid *gid)
{
	const struct ib_gid_attr *attr;

	attr = rdma_find_gid_by_port(hca->device, gid, IB_GID_TYPE_IB, hca->port, NULL);
	if (IS_ERR(attr))
		return false;
	rdma_put_gid_attr(attr);
	return true;
}

/*
 * Whether two LIDs belong to one port. Every port has 2^LMC LIDs, with the same LMC as ours.
 * Only 16 bits are compared, because a completion reports no more.
 */
bool ipoib_same_port(const struct ipoib_hca *hca, u32 lid, u32 other)
{
	u8 lmc = 0;

	ib_get_cached_lmc(hca->device, hca->port, &lmc);
	return (u16)lid >> lmc == (u16)other >> lmc;
}

static int ipoib_port_read_gid(const struct ipoib_hca *hca, __be64 guid, struct ipoib_port *port)
{
	int err;

	err = rdma_query_gid(hca->device, hca->port, 0, &port->gid);
	port->has_gid = true;
	if (err || !guid)
		return err;

	port->gid.global.interface_id = guid;
	port->has_gid = ipoib_port_has_gid(hca, &port->gid);
	return 0;
}

static int ipoib_port_read_pkey(const struct ipoib_hca *hca, u16 pkey, struct ipoib_port *port)
{
	u16 index;
	int err;

	err = pkey ? 0 : ib_query_pkey(hca->device, hca->port, 0, &pkey);
	if (err)
		return err;
	port->pkey = pkey | IPOIB_PKEY_FULL;
	port->pkey_index = -1;
	if (!ipoib_pkey_valid(port->pkey))
		return 0;

	err = ib_find_pkey(hca->device, hca->port, port->pkey, &index);
	if (!err)
		port->pkey_index = index;
	return err == -ENOENT ? 0 : err;
}

static bool ipoib_port_cached_usable(const struct ipoib_hca *hca, u16 pkey)
{
	enum ib_port_state state;
	u16 index;

	return !ib_get_cached_port_state(hca->device, hca->port, &state) &&
	       state == IB_PORT_ACTIVE &&
	       !ib_find_cached_pkey(hca->device, hca->port, pkey, &index);
}

/* Returns Mb/s, or SPEED_UNKNOWN. active_speed has one bit for each lane speed, SDR to XDR. */
int ipoib_port_speed(const struct ib_port_attr *attr)
{
	static const int lane[] = {
		2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000, 200000
	};
	int lanes = ib_width_enum_to_int(attr->active_width);

	if (lanes < 0 || !attr->active_speed || __ffs(attr->active_speed) >= ARRAY_SIZE(lane))
		return SPEED_UNKNOWN;
	return lanes * lane[__ffs(attr->active_speed)];
}

/* The active MTU is valid only once the SM has set it. Omni-Path reports any above 4096 as 4096. */
static unsigned int ipoib_port_mtu(const struct ipoib_hca *hca, const struct ib_port_attr *attr)
{
	if (attr->active_mtu >= IB_MTU_4096)
		return hca->max_frame;
	return min_t(unsigned int, ib_mtu_enum_to_int(attr->active_mtu), hca->max_frame);
}

/**
 * ipoib_port_read() - query the port's state, addresses and P_Key
 * @hca: the HCA and port
 * @config: the P_Key and GUID to look for
 * @port: the result; @port->limited is not set
 *
 * Context: May sleep.
 * Return: 0, even if the port lacks the P_Key or GUID, or a negative errno.
 */
int ipoib_port_read(const struct ipoib_hca *hca, const struct ipoib_port_config *config,
		    struct ipoib_port *port)
{
	struct ib_port_attr attr;
	int err;

	err = ib_query_port(hca->device, hca->port, &attr);
	if (err)
		return err;
	port->state = attr.state;
	port->lid = attr.lid;
	port->sm_lid = attr.sm_lid;
	port->mbps = ipoib_port_speed(&attr);
	port->mtu = ipoib_port_mtu(hca, &attr);

	err = ipoib_port_read_gid(hca, config->guid, port) ?:
	      ipoib_port_read_pkey(hca, config->pkey, port);
	if (err)
		return err;
	port->cache_lags = port->state == IB_PORT_ACTIVE && port->pkey_index >= 0 &&
			   !ipoib_port_cached_usable(hca, port->pkey);
	return 0;
}

/**
 * ipoib_port_is_usable() - check that the SA may be queried through the port
 * @hca: the HCA and port
 * @port: the port as last read
 *
 * ib_core updates its cache before it dispatches an event, so the result is current even if
 * the link's task has not handled the event yet.
 *
 * Context: The mutex held, for @port.
 * Return: true if the port is active and has the P_Key.
 */
bool ipoib_port_is_usable(const struct ipoib_hca *hca, const struct ipoib_port *port)
{
	return port->cache_lags || ipoib_port_cached_usable(hca, port->pkey);
}

const char *ipoib_port_state_name(enum ib_port_state state)
{
	switch (state) {
	case IB_PORT_INIT:
		return "initializing";
	case IB_PORT_ARMED:
		return "armed";
	case IB_PORT_ACTIVE:
		return "active";
	default:
		return "down";
	}
}
