/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The MADs of QP1: counting them, and the rules that drop, hold, change or answer them. */
#ifndef IBF_MAD_H
#define IBF_MAD_H

#include "hca/nic.h"

#define IBF_MAD_MATCHES	4
#define IBF_MAD_BYTES	32
#define IBF_MAD_ANY	(-1)

enum ibf_mad_action {
	IBF_MAD_DROP,
	IBF_MAD_DELAY,
	IBF_MAD_REORDER,
	IBF_MAD_PATCH,
	IBF_MAD_REJECT,
};

struct ibf_mad_bytes {
	u8 offset;
	u8 len;
	u8 value[IBF_MAD_BYTES];
	u8 mask[IBF_MAD_BYTES];
};

struct ibf_mad_rule {
	int id;
	enum ibf_mad_action action;
	struct ibf_nic *nic;	/* NULL for every port */
	int mgmt_class;
	int method;
	int attribute;
	struct ibf_mad_bytes matches[IBF_MAD_MATCHES];
	struct ibf_mad_bytes patch;
	u32 delay_ms;
	u16 status;
	struct ibf_fault fault;
};

static inline bool ibf_mad_is_response(const struct ibf_packet *pkt)
{
	return ibf_packet_is_mad(pkt, IBF_QPN_GSI) &&
	       (((struct ib_mad_hdr *)pkt->data)->method & IB_MGMT_METHOD_RESP);
}

static inline bool ibf_mad_is_request(const struct ibf_packet *pkt)
{
	return ibf_packet_is_mad(pkt, IBF_QPN_GSI) && !ibf_mad_is_response(pkt);
}

void ibf_mad_count(struct ibf_nic *nic, const struct ibf_packet *pkt, bool port_was_active);
bool ibf_mad_intercept(struct ibf_nic *nic, struct ibf_packet *pkt,
		       void (*resume)(struct ibf_nic *nic, struct ibf_packet *pkt));

int ibf_mad_action_find(const char *name);
int ibf_mad_rule_add(const struct ibf_mad_rule *spec);
void ibf_mad_rule_remove(int id);
void ibf_mad_rules_show(struct seq_file *file);
void ibf_mad_forget(struct ibf_nic *nic);

#endif
