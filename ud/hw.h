/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The datagram QP and its two CQs, as a set. A new set is complete before the
 * old one goes, so a failure changes nothing, and the QP number always differs.
 */
#ifndef IPOIB_UDHW_H
#define IPOIB_UDHW_H

#include <rdma/ib_verbs.h>

struct ipoib_iface;

/* The entries of the two datagram rings */
struct ipoib_ring_sizes {
	unsigned int send;
	unsigned int recv;
};

/**
 * struct ipoib_udhw - guarded by the mutex
 * @qp: the datagram QP
 * @send_cq: for it alone
 * @recv_cq: for it and for connections
 * @capacity: the largest rings that they can serve
 * @max_sge: of a send
 * @last_recv_size: the size of the receive ring with which @qp last ran, or 0
 */
struct ipoib_udhw {
	struct ib_qp *qp;
	struct ib_cq *send_cq;
	struct ib_cq *recv_cq;
	struct ipoib_ring_sizes capacity;
	unsigned int max_sge;
	unsigned int last_recv_size;
};

int ipoib_udhw_create(struct ipoib_iface *iface, struct ipoib_udhw *hw,
		      struct ipoib_ring_sizes capacity,
		      void (*on_event)(struct ib_event *event, void *iface));
int ipoib_udhw_fit(struct ipoib_iface *iface, struct ipoib_ring_sizes *sizes,
		   struct ipoib_ring_sizes least);
void ipoib_udhw_install(struct ipoib_iface *iface, const struct ipoib_udhw *hw);
int ipoib_udhw_destroy(struct ipoib_iface *iface, struct ipoib_udhw *hw);
void ipoib_udhw_discard(struct ipoib_iface *iface, struct ipoib_udhw *hw);

#endif
