/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The HCA and its port: what they can do, and what state the port is in. */
#ifndef IPOIB_PORT_H
#define IPOIB_PORT_H

#include <rdma/ib_verbs.h>

/**
 * struct ipoib_hca - the HCA's capabilities, fixed while the interface exists
 * @device: the HCA
 * @pd: the interface's own protection domain, which grants no remote access
 * @port: the port's number, from 1
 * @max_frame: the largest IB MTU that the port can ever have, in bytes
 * @max_mtu: the longest datagram that it can ever send, which on Omni-Path may be less
 * @rx_csum: the HCA verifies the checksums of datagrams
 * @tx_csum: it fills in the checksums of IPv4 datagrams
 * @lso: it segments TCP over IPv4
 * @max_lso_sge: the most SGEs that fit in a work request beside the LSO headers
 * @reorders: datagram sends on different SLs can complete out of order
 * @slow_resets: resetting or destroying a QP waits for an RCU grace period
 * @stale_recv_count: after a flush the provider still counts the flushed receives as posted, and
 *	writes to their old buffers if it runs out of new ones first
 */
struct ipoib_hca {
	struct ib_device *device;
	struct ib_pd *pd;
	u32 port;
	unsigned int max_frame;
	unsigned int max_mtu;
	bool rx_csum;
	bool tx_csum;
	bool lso;
	unsigned int max_lso_sge;
	bool reorders;
	bool slow_resets;
	bool stale_recv_count;
};

/**
 * struct ipoib_port_config - what the administrator has chosen
 * @pkey: a child interface's P_Key, or 0 for the first in the port's table
 * @guid: an alias GUID, or 0 for the port's own
 */
struct ipoib_port_config {
	u16 pkey;
	__be64 guid;
};

/**
 * struct ipoib_port - the port, as last read
 * @gid: the interface's GID
 * @has_gid: @gid is in the port's GID table
 * @state: only an active port carries traffic
 * @limited: the port is a limited member of the partition; set by netdev/link.c
 * @cache_lags: the port was active and had @pkey, but ib_core's cache did not show that yet
 * @mtu: the active IB MTU in bytes
 * @pkey_index: where the port's table has @pkey, or -1
 * @pkey: the interface's P_Key, with the membership bit set
 * @lid: the port's base LID
 * @sm_lid: that of its subnet manager
 * @mbps: its speed, or SPEED_UNKNOWN
 */
struct ipoib_port {
	union ib_gid gid;
	bool has_gid;
	enum ib_port_state state;
	bool limited;
	bool cache_lags;
	unsigned int mtu;
	int pkey_index;
	u16 pkey;
	u16 lid;
	u16 sm_lid;
	int mbps;
};

/* The connections' send CQ is this many times the initial size of the datagram send ring. */
#define IPOIB_CQ_RINGS	8

/*
 * The rate to send at, given one that the SA or a peer names. If the kernel does not know it,
 * mlx5 would refuse it and mlx4 might shift by too many bits, so the port's own is used.
 */
static inline u8 ipoib_usable_rate(u8 rate)
{
	return ib_rate_to_mbps(rate) > 0 ? rate : IB_RATE_PORT_CURRENT;
}

int ipoib_hca_init(struct ipoib_hca *hca);
void ipoib_hca_cleanup(struct ipoib_hca *hca);
unsigned int ipoib_hca_ring_size(const struct ipoib_hca *hca, unsigned int wanted);
unsigned int ipoib_hca_datagram_buffers(const struct ipoib_hca *hca);

int ipoib_port_read(const struct ipoib_hca *hca, const struct ipoib_port_config *config,
		    struct ipoib_port *port);
bool ipoib_port_is_usable(const struct ipoib_hca *hca, const struct ipoib_port *port);
bool ipoib_port_has_gid(const struct ipoib_hca *hca, const union ib_gid *gid);
bool ipoib_same_port(const struct ipoib_hca *hca, u32 lid, u32 other);
int ipoib_port_speed(const struct ib_port_attr *attr);
const char *ipoib_port_state_name(enum ib_port_state state);

#endif
