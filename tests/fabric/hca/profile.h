/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* How the kinds of HCA differ. */
#ifndef IBF_PROFILE_H
#define IBF_PROFILE_H

#include <rdma/ib_verbs.h>

#define IBF_FIRMWARE(major, minor, patch) ((u64)(major) << 32 | (minor) << 16 | (patch))

struct ibf_profile {
	const char *name;
	enum rdma_driver_id driver_id;
	u64 firmware;
	enum ib_port_speed speed;
	enum ib_mtu mtu;
	u32 first_qpn;
	u32 max_wr;
	u32 max_entries;	/* refuses a larger queue, whatever it advertises; 0 for no limit */
	u32 opa_mtu;		/* in bytes, if the port is Omni-Path's */
	u32 max_sge;
	u32 max_ud_sge;		/* the address takes room in the descriptor ... */
	u32 max_lso_sge;	/* ... and so do LSO's headers */
	u32 max_srq_sge;	/* 0 for no SRQ */
	u32 max_groups;
	u32 max_group_qps;
	u32 comp_vectors;
	u32 create_flags;
	bool checksum;
	bool moderation;
	bool fast_registration;
	bool virtual_dma;
	bool reports_missed_events;
	bool late_ah;		/* reads the address handle when it sends, not at the post */
	bool flushes_after_rts;	/* flushes the sends only of a QP that has reached RTS */
	bool noisy_pkeys;
	bool counts_blocks;	/* max_wr limits a send queue's blocks of 64 bytes, not requests */
	bool forgets_qp_first;	/* destroying a QP hides it from polls before it stops it */
	bool software_queues;	/* its queues have rdmavt's habits */
};

const struct ibf_profile *ibf_profile_find(const char *name);

#endif
