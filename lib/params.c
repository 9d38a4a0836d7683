// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/cache.h>
#include <linux/log2.h>
#include <linux/minmax.h>
#include <linux/moduleparam.h>

#include "lib/params.h"

struct ipoib_params ipoib_params __read_mostly = {
	.send_queue_size = 128,
	.recv_queue_size = 256,
	.max_nonsrq_conn_qp = 128,
	.max_peers = 16384,
	.enhanced = 1,
};

module_param_named(send_queue_size, ipoib_params.send_queue_size, int, 0444);
MODULE_PARM_DESC(send_queue_size, "Send ring entries: a power of two, 128 to 8192 (default 128)");

module_param_named(recv_queue_size, ipoib_params.recv_queue_size, int, 0444);
MODULE_PARM_DESC(recv_queue_size, "Receive ring entries: a power of two, 2 to 8192 (default 256)");

module_param_named(max_nonsrq_conn_qp, ipoib_params.max_nonsrq_conn_qp, int, 0444);
MODULE_PARM_DESC(max_nonsrq_conn_qp,
		 "Connections an interface accepts if the HCA has no SRQ: 0 to 4096 (default 128)");

module_param_named(max_peers, ipoib_params.max_peers, int, 0444);
MODULE_PARM_DESC(max_peers, "Peers an interface sends to at once: 16 to 1048576 (default 16384)");

module_param_named(ipoib_enhanced, ipoib_params.enhanced, int, 0444);
MODULE_PARM_DESC(ipoib_enhanced, "Use mlx5's accelerated path; 0 keeps plain verbs (default 1)");

module_param_named(debug_level, ipoib_params.debug_level, int, 0644);
MODULE_PARM_DESC(debug_level, "Above 0, log link, path and connection events (default 0)");

module_param_named(mcast_debug_level, ipoib_params.mcast_debug_level, int, 0644);
MODULE_PARM_DESC(mcast_debug_level, "Above 0, log multicast events (default 0)");

static int ipoib_ring_size(int asked, int least)
{
	return roundup_pow_of_two(clamp(asked, least, IPOIB_MAX_RING));
}

/* Values are corrected, not refused: a modprobe.d file must not stop a boot. */
void ipoib_params_init(void)
{
	struct ipoib_params *p = &ipoib_params;

	p->send_queue_size = ipoib_ring_size(p->send_queue_size, IPOIB_MIN_SEND_RING);
	p->recv_queue_size = ipoib_ring_size(p->recv_queue_size, IPOIB_MIN_RECV_RING);
	p->max_nonsrq_conn_qp = clamp(p->max_nonsrq_conn_qp, 0, 4096);
	p->max_peers = clamp(p->max_peers, 16, 1 << 20);
}
