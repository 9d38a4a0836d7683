/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Module parameters. Only the debug levels change after ipoib_params_init(). */
#ifndef IPOIB_PARAMS_H
#define IPOIB_PARAMS_H

#define IPOIB_MIN_SEND_RING	128
#define IPOIB_MIN_RECV_RING	2
#define IPOIB_MAX_RING		8192

struct ipoib_params {
	int send_queue_size;
	int recv_queue_size;
	int max_nonsrq_conn_qp;
	int max_peers;
	int enhanced;
	int debug_level;
	int mcast_debug_level;
};

extern struct ipoib_params ipoib_params;

void ipoib_params_init(void);

#endif
