// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Each handler applies a Set, then overwrites the SMP's data with the attribute's
 * present value. It returns the MAD status.
 */

#include <linux/bitfield.h>

#include "net/sma.h"

#define HIGH_NIBBLE		0xf0
#define LOW_NIBBLE		0x0f
#define LMC_MASK		0x07
#define SUBNET_TIMEOUT_MASK	0x1f
#define CLIENT_REREGISTER	0x80
#define WIDTHS_1X_4X		3
#define VL0_ONLY		1
#define RESPONSE_TIME		16	/* 4.096 us << 16, or 268 ms */
#define PKEYS_PER_BLOCK		32
#define NOTICE_GENERIC		0x80
#define NOTICE_URGENT		1
#define NOTICE_INFO		4

#define BAD_VALUE		IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE
#define UNSUPPORTED		IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB

struct notice {
	u8 type;
	u8 producer[3];
	__be16 number;
	__be16 issuer_lid;
	__be16 toggle_count;
	union {
		__be16 switch_lid;
		struct {
			__be16 reserved;
			__be16 lid;
			__be16 reserved2;
			__be32 mask;
		} __packed capabilities;
	};
} __packed;

/* The port that has the LID, GUIDs and P_Keys: a switch keeps them all on port 0. */
static struct ibf_port *end_port(struct ibf_port *port)
{
	return port->node->type == RDMA_NODE_IB_SWITCH ? &port->node->ports[0] : port;
}

static u16 node_info(struct ibf_port *in, struct ib_smp *smp)
{
	const struct ibf_node *node = in->node;
	const struct ib_node_info info = {
		.base_version = IB_MGMT_BASE_VERSION,
		.class_version = 1,
		.node_type = node->type,
		.num_ports = node->num_ports,
		.sys_guid = cpu_to_be64(node->guid),
		.node_guid = cpu_to_be64(node->guid),
		.port_guid = end_port(in)->guids[0],
		.partition_cap = cpu_to_be16(IBF_PKEYS),
		.local_port_num = in->number,
		.vendor_id = { node->guid >> 56, node->guid >> 48, node->guid >> 40 },
	};

	memcpy_and_pad(smp->data, sizeof(smp->data), &info, sizeof(info), 0);
	return ibf_smp_is_set(smp) ? UNSUPPORTED : 0;
}

static u16 node_description(struct ibf_port *in, struct ib_smp *smp)
{
	memcpy(smp->data, in->node->description, sizeof(smp->data));
	return ibf_smp_is_set(smp) ? UNSUPPORTED : 0;
}

static void get_port_info(const struct ibf_port *port, u8 in, struct ib_port_info *info)
{
	u8 speeds = 2 * port->node->speed - 1;

	*info = (struct ib_port_info) {
		.mkey = port->mkey,
		.gid_prefix = port->prefix,
		.lid = cpu_to_be16(port->lid),
		.sm_lid = cpu_to_be16(port->sm_lid),
		.cap_mask = cpu_to_be32(port->capabilities),
		.local_port_num = in,
		.link_width_enabled = WIDTHS_1X_4X,
		.link_width_supported = WIDTHS_1X_4X,
		.link_width_active = IB_WIDTH_4X,
		.linkspeed_portstate = speeds << 4 | port->state,
		.portphysstate_linkdown = ibf_port_phys_state(port) << 4 |
					  IB_PORT_PHYS_STATE_POLLING,
		.mkeyprot_resv_lmc = port->lmc,
		.linkspeedactive_enabled = ibf_port_speed(port) << 4 | speeds,
		.neighbormtu_mastersmsl = port->mtu << 4 | port->sm_sl,
		.vlcap_inittype = VL0_ONLY << 4,
		.inittypereply_mtucap = port->node->mtu_cap,
		.vlstallcnt_hoqlife = port->lifetimes,
		.operationalvl_pei_peo_fpi_fpo = VL0_ONLY << 4,
		.guid_cap = IBF_GUIDS,
		.clientrereg_resv_subnetto = port->subnet_timeout,
		.resv_resptimevalue = RESPONSE_TIME,
		.localphyerrors_overrunerrors = port->error_limits,
	};
}

static void set_addresses(struct ibf_port *port, const struct ib_port_info *info)
{
	const struct ibf_port old = *port;

	port->mkey = info->mkey;
	port->prefix = info->gid_prefix;
	port->lid = be16_to_cpu(info->lid);
	port->lmc = info->mkeyprot_resv_lmc & LMC_MASK;
	port->sm_lid = be16_to_cpu(info->sm_lid);
	port->sm_sl = FIELD_GET(LOW_NIBBLE, info->neighbormtu_mastersmsl);
	port->subnet_timeout = info->clientrereg_resv_subnetto & SUBNET_TIMEOUT_MASK;

	if (port->prefix != old.prefix)
		ibf_port_event(port, IB_EVENT_GID_CHANGE);
	if (port->lid != old.lid || port->lmc != old.lmc)
		ibf_port_event(port, IB_EVENT_LID_CHANGE);
	if (port->sm_lid != old.sm_lid || port->sm_sl != old.sm_sl)
		ibf_port_event(port, IB_EVENT_SM_CHANGE);
	if (info->clientrereg_resv_subnetto & CLIENT_REREGISTER)
		ibf_port_event(port, IB_EVENT_CLIENT_REREGISTER);
}

static u16 set_state(struct ibf_port *port, const struct ib_port_info *info)
{
	u8 phys_state = FIELD_GET(HIGH_NIBBLE, info->portphysstate_linkdown);
	u8 state = FIELD_GET(LOW_NIBBLE, info->linkspeed_portstate);

	if (phys_state > IB_PORT_PHYS_STATE_DISABLED)
		return BAD_VALUE;
	if (phys_state)
		port->disabled = phys_state == IB_PORT_PHYS_STATE_DISABLED;

	if (phys_state || state == IB_PORT_DOWN)
		ibf_link_retrain(port);
	else if ((state == IB_PORT_ARMED || state == IB_PORT_ACTIVE) && state == port->state + 1)
		ibf_port_advance(port, state);
	else if (state != IB_PORT_NOP && state != port->state)
		return BAD_VALUE;
	return 0;
}

static u16 set_port_info(struct ibf_port *port, const struct ib_port_info *info)
{
	u8 mtu = FIELD_GET(HIGH_NIBBLE, info->neighbormtu_mastersmsl);

	if (port == end_port(port))
		set_addresses(port, info);
	port->lifetimes = info->vlstallcnt_hoqlife;
	port->error_limits = info->localphyerrors_overrunerrors;
	/* A switch's port 0 has no link. */
	if (!port->number)
		return 0;
	if (mtu < IB_MTU_256 || mtu > port->node->mtu_cap)
		return BAD_VALUE;
	port->mtu = mtu;
	return set_state(port, info);
}

static u16 port_info(struct ibf_port *in, struct ib_smp *smp)
{
	u8 number = be32_to_cpu(smp->attr_mod);
	struct ib_port_info info;
	struct ibf_port *port;
	u16 status = 0;

	if (number > in->node->num_ports)
		return BAD_VALUE;
	port = number ? &in->node->ports[number] : end_port(in);
	if (ibf_smp_is_set(smp)) {
		memcpy(&info, smp->data, sizeof(info));
		status = set_port_info(port, &info);
	}
	get_port_info(port, in->number, &info);
	memcpy_and_pad(smp->data, sizeof(smp->data), &info, sizeof(info), 0);
	return status;
}

static u16 pkey_table(struct ibf_port *port, struct ib_smp *smp)
{
	u32 block = be32_to_cpu(smp->attr_mod);
	__be16 *wire = (__be16 *)smp->data;
	bool changed = port->node->noisy_pkeys;
	u16 *pkeys;

	if (block >= IBF_PKEYS / PKEYS_PER_BLOCK)
		return BAD_VALUE;
	pkeys = &port->pkeys[block * PKEYS_PER_BLOCK];
	for (int i = 0; i < PKEYS_PER_BLOCK; i++) {
		if (ibf_smp_is_set(smp)) {
			changed |= pkeys[i] != be16_to_cpu(wire[i]);
			pkeys[i] = be16_to_cpu(wire[i]);
		}
		wire[i] = cpu_to_be16(pkeys[i]);
	}
	if (ibf_smp_is_set(smp) && changed)
		ibf_port_event(port, IB_EVENT_PKEY_CHANGE);
	return 0;
}

static u16 guid_info(struct ibf_port *port, struct ib_smp *smp)
{
	/* The first GUID is the manufacturer's. */
	size_t size = sizeof(port->guids) - sizeof(port->guids[0]);
	const u8 *aliases = smp->data + sizeof(port->guids[0]);

	if (smp->attr_mod)
		return BAD_VALUE;
	if (ibf_smp_is_set(smp) && memcmp(&port->guids[1], aliases, size)) {
		memcpy(&port->guids[1], aliases, size);
		ibf_port_event(port, IB_EVENT_GID_CHANGE);
	}
	memcpy(smp->data, port->guids, sizeof(port->guids));
	return 0;
}

/* Serves a Get or Set that came in through a port. */
u16 ibf_sma_attribute(struct ibf_port *in, struct ib_smp *smp)
{
	switch (smp->attr_id) {
	case IB_SMP_ATTR_NODE_INFO:
		return node_info(in, smp);
	case IB_SMP_ATTR_NODE_DESC:
		return node_description(in, smp);
	case IB_SMP_ATTR_PORT_INFO:
		return port_info(in, smp);
	case IB_SMP_ATTR_PKEY_TABLE:
		return pkey_table(end_port(in), smp);
	case IB_SMP_ATTR_GUID_INFO:
		return guid_info(end_port(in), smp);
	case IB_SMP_ATTR_SL_TO_VL_TABLE:
	case IB_SMP_ATTR_VL_ARB_TABLE:
		/* With one data lane there is nothing to map or to arbitrate. */
		memset(smp->data, 0, sizeof(smp->data));
		return 0;
	default:
		return UNSUPPORTED;
	}
}

void ibf_sma_respond(struct ib_smp *smp, u16 status)
{
	smp->method = IB_MGMT_METHOD_GET_RESP;
	smp->status = cpu_to_be16(status);
	if (smp->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
		smp->status |= IB_SMP_DIRECTION;
}

static void init_smp(u8 method, __be16 attribute, struct ibf_packet *pkt, struct ib_smp *smp)
{
	*smp = (struct ib_smp) {
		.base_version = IB_MGMT_BASE_VERSION,
		.mgmt_class = IB_MGMT_CLASS_SUBN_LID_ROUTED,
		.class_version = 1,
		.method = method,
		.attr_id = attribute,
	};
	*pkt = (struct ibf_packet) {
		.opcode = IB_OPCODE_UD_SEND_ONLY,
		.pkey = IB_DEFAULT_PKEY_FULL,
		.len = sizeof(*smp),
		.data = smp,
	};
}

/*
 * Builds a Set from the port's subnet manager that changes nothing, with smp as the packet's
 * payload. One of PortInfo asks for re-registration.
 */
void ibf_sma_idle_set(struct ibf_port *port, __be16 attribute, struct ibf_packet *pkt,
		      struct ib_smp *smp)
{
	struct ib_port_info *info = (struct ib_port_info *)smp->data;

	init_smp(IB_MGMT_METHOD_GET, attribute, pkt, smp);
	ibf_sma_attribute(port, smp);
	smp->method = IB_MGMT_METHOD_SET;
	pkt->dlid = port->lid;
	pkt->slid = port->sm_lid;
	if (attribute != IB_SMP_ATTR_PORT_INFO)
		return;
	info->linkspeed_portstate &= HIGH_NIBBLE;
	info->portphysstate_linkdown &= LOW_NIBBLE;
	info->clientrereg_resv_subnetto |= CLIENT_REREGISTER;
}

/* Builds a trap for the port's subnet manager, with smp as the packet's payload. */
void ibf_sma_trap(const struct ibf_port *port, u16 number, u64 tid, struct ibf_packet *pkt,
		  struct ib_smp *smp)
{
	struct notice *notice = (struct notice *)smp->data;

	init_smp(IB_MGMT_METHOD_TRAP, IB_SMP_ATTR_NOTICE, pkt, smp);
	smp->tid = cpu_to_be64(tid);
	notice->producer[2] = port->node->type;
	notice->number = cpu_to_be16(number);
	notice->issuer_lid = cpu_to_be16(port->lid);
	if (number == IBF_TRAP_LINK_STATE) {
		notice->type = NOTICE_GENERIC | NOTICE_URGENT;
		notice->switch_lid = notice->issuer_lid;
	} else {
		notice->type = NOTICE_GENERIC | NOTICE_INFO;
		notice->capabilities.lid = notice->issuer_lid;
		notice->capabilities.mask = cpu_to_be32(port->capabilities);
	}
	pkt->dlid = port->sm_lid;
	pkt->slid = port->lid;
}
