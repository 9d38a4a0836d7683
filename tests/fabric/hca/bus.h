/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * An HCA can sit behind a PCI card instead of being registered with ib_core. Its queues are
 * then in host memory, in the provider's format, and it holds only the work at hand.
 */
#ifndef IBF_BUS_H
#define IBF_BUS_H

#include <rdma/ib_verbs.h>

struct ibf_cq;
struct ibf_cqe;
struct ibf_hca;
struct ibf_nic;
struct ibf_packet;
struct ibf_qp;
struct ibf_rq;

struct ibf_bus_ops {
	/* These sleep, and return when the provider has taken the card or let go of it. */
	int (*plug_in)(struct ibf_hca *hca);
	void (*unplug)(struct ibf_hca *hca);

	bool (*dma)(struct ibf_hca *hca, u64 address, void *buffer, u32 len, bool to_host);
	/* These learn how many receives are waiting, and how many completions have been polled. */
	void (*look_at_rq)(struct ibf_rq *rq);
	void (*look_at_cq)(struct ibf_cq *cq);
	/* These take one waiting request into the HCA's queue, which has room for it. */
	void (*fetch_send)(struct ibf_qp *qp);
	void (*fetch_recv)(struct ibf_rq *rq);
	/* Returns the receiver that takes an underlay QP's packet, or NULL. */
	struct ibf_qp *(*steer)(struct ibf_qp *underlay, const struct ibf_packet *pkt);
	/* Returns false if the provider needs no entry to learn of this completion. */
	bool (*complete)(struct ibf_cq *cq, const struct ibf_cqe *cqe);
	/* An event of a port or of the whole card. Other objects have their own handlers. */
	void (*event)(struct ib_event *event);
	/* Makes the provider report a port event although nothing has changed. */
	int (*feign_event)(struct ibf_nic *nic, enum ib_event_type type);
};

#endif
