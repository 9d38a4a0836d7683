/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An HCA's side of a port: what it lets out and in, what it counts, and its faults. */
#ifndef IBF_NIC_H
#define IBF_NIC_H

#include <linux/seq_file.h>

#include "hca/fault.h"
#include "net/port.h"

/* Those before the drops leave out the traffic of QP0 and QP1. */
enum ibf_counter {
	IBF_DOORBELLS,
	IBF_SEND_WRS,
	IBF_SEND_COMPLETIONS,
	IBF_RECV_POSTS,
	IBF_RECV_WRS,
	IBF_RECV_COMPLETIONS,
	IBF_SEND_ERRORS,
	IBF_RECV_ERRORS,
	IBF_INTERRUPTS,
	IBF_TX_PACKETS,
	IBF_TX_BYTES,
	IBF_TX_MULTICAST,
	IBF_TX_UNICAST_GRH,
	IBF_TX_LSO,
	IBF_TX_CHECKSUM,
	IBF_RX_PACKETS,
	IBF_RX_BYTES,
	IBF_RX_CHECKSUM,
	IBF_UD_SENDS,
	IBF_RC_SENDS,
	IBF_RC_RECEIVES,
	IBF_RC_RETRANSMITS,
	IBF_RC_TIMEOUTS,
	IBF_RC_RNR_NAKS,
	IBF_RC_READS,
	IBF_RC_WRITES,
	IBF_RC_ACCESS_ERRORS,
	IBF_MR_REGISTRATIONS,
	IBF_MR_LOCAL_INVALIDATIONS,
	IBF_MR_REMOTE_INVALIDATIONS,

	IBF_DROP_PORT_STATE,
	IBF_DROP_SILENCED,
	IBF_DROP_LID,
	IBF_DROP_GID,
	IBF_DROP_MTU,
	IBF_DROP_NO_QP,
	IBF_DROP_QP_STATE,
	IBF_DROP_PKEY,
	IBF_DROP_QKEY,
	IBF_DROP_NOT_ATTACHED,
	IBF_DROP_NO_BUFFER,
	IBF_DROP_PSN,
	IBF_DROP_RC_LOST,

	IBF_SA_REQUESTS,
	IBF_SA_JOINS,
	IBF_SA_SEND_ONLY_JOINS,
	IBF_SA_LEAVES,
	IBF_SA_PATH_QUERIES,
	IBF_SA_OTHER,
	IBF_SA_INFO_WHILE_INACTIVE,
	IBF_SA_WHILE_INACTIVE,

	IBF_CM_REQ,	/* from here to DREP in the order of their attribute IDs */
	IBF_CM_MRA,
	IBF_CM_REJ,
	IBF_CM_REP,
	IBF_CM_RTU,
	IBF_CM_DREQ,
	IBF_CM_DREP,
	IBF_CM_OTHER,
	IBF_COUNTERS
};

struct ibf_nic_faults {
	bool silenced;
	bool stalled;
	struct ibf_fault send;		/* value: status */
	struct ibf_fault recv;		/* value: status; detail: whether the QP fails too */
	struct ibf_fault post_send;	/* value: errno; detail: position in the chain */
	struct ibf_fault post_recv;
	struct ibf_fault rc_send;	/* value: status; detail: destination LID */
	struct ibf_fault rc_loss;	/* detail: destination LID */
	struct ibf_fault rc_recv;	/* value: status */
	struct ibf_fault rc_starve;
	struct ibf_fault rc_access;
};

struct ibf_nic {
	struct ibf_hca *hca;
	struct ibf_port *port;
	struct ibf_qp *mad_qps[2];
	struct ibf_nic_faults faults;
	u64 counters[IBF_COUNTERS];
};

extern const struct ibf_node_ops ibf_nic_ops;

void ibf_nic_transmit(struct ibf_nic *nic, struct ibf_packet *pkt);
void ibf_nic_receive(struct ibf_nic *nic, struct ibf_packet *pkt);
void ibf_nic_set_capabilities(struct ibf_nic *nic, u32 capabilities);
void ibf_nic_show_counters(struct ibf_nic *nic, struct seq_file *file);

/* Two limited members of a partition cannot talk to each other. */
static inline bool ibf_pkeys_match(u16 ours, u16 theirs)
{
	return (ours & ~IBF_PKEY_FULL) && !((ours ^ theirs) & ~IBF_PKEY_FULL) &&
	       ((ours | theirs) & IBF_PKEY_FULL);
}

#endif
