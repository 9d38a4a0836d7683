/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The subnet management agent: the attributes and traps that every kind of node has. */
#ifndef IBF_SMA_H
#define IBF_SMA_H

#include "net/port.h"

#define IBF_TRAP_LINK_STATE	128
#define IBF_TRAP_CAPABILITIES	144

static inline bool ibf_mad_class_is_smp(u8 mgmt_class)
{
	return mgmt_class == IB_MGMT_CLASS_SUBN_LID_ROUTED ||
	       mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE;
}

static inline bool ibf_smp_is_request(const struct ib_smp *smp)
{
	return smp->method == IB_MGMT_METHOD_GET || smp->method == IB_MGMT_METHOD_SET;
}

static inline bool ibf_smp_is_set(const struct ib_smp *smp)
{
	return smp->method == IB_MGMT_METHOD_SET;
}

u16 ibf_sma_attribute(struct ibf_port *in, struct ib_smp *smp);
void ibf_sma_respond(struct ib_smp *smp, u16 status);
void ibf_sma_idle_set(struct ibf_port *port, __be16 attribute, struct ibf_packet *pkt,
		      struct ib_smp *smp);
void ibf_sma_trap(const struct ibf_port *port, u16 number, u64 tid, struct ibf_packet *pkt,
		  struct ib_smp *smp);

#endif
