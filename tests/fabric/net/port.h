/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Nodes, their ports and the links between them: what HCAs and the switch have in common. */
#ifndef IBF_PORT_H
#define IBF_PORT_H

#include <rdma/ib_smi.h>

#include "net/packet.h"

#define IBF_PKEYS 64
#define IBF_GUIDS 8

struct ibf_port;

struct ibf_node_ops {
	void (*receive)(struct ibf_port *port, struct ibf_packet *pkt);
	/* Optional: whether the peer is lit. May repeat itself. */
	void (*light)(struct ibf_port *port, bool lit);
	/* Optional: the link has come up or gone down. */
	void (*link_changed)(struct ibf_port *port);
	/* Optional: something has happened that the verbs have an event for. */
	void (*event)(struct ibf_port *port, enum ib_event_type event);
};

struct ibf_node {
	const struct ibf_node_ops *ops;
	u8 type;		/* RDMA_NODE_IB_CA or RDMA_NODE_IB_SWITCH */
	u64 guid;
	char description[IB_DEVICE_NODE_DESC_MAX];
	bool powered;
	bool noisy_pkeys;	/* reports every P_Key table write as a change */
	enum ib_port_speed speed;
	enum ib_mtu mtu_cap;
	u32 opa_mtu;		/* if set, what its links carry when the SM has chosen 4096 */
	u8 num_ports;
	struct ibf_port *ports;	/* by number; only a switch uses port 0 */
};

struct ibf_port {
	struct ibf_node *node;
	u8 number;

	struct ibf_port *peer;
	bool unplugged;
	bool closed;			/* by a card's provider */
	bool disabled;			/* by a PortInfo write */
	enum ib_port_state state;
	ktime_t activated;		/* when it last became active */
	enum ib_port_state asked_state;	/* differs from state only while the port is held */
	enum ib_port_state max_state;

	u32 capabilities;
	__be64 guids[IBF_GUIDS];

	/* What the subnet manager has written */
	__be64 mkey;
	__be64 prefix;
	u16 lid;
	u8 lmc;
	u16 sm_lid;
	u8 sm_sl;
	u8 subnet_timeout;
	u8 lifetimes;
	u8 error_limits;
	enum ib_mtu mtu;
	u16 pkeys[IBF_PKEYS];
};

void ibf_port_init(struct ibf_node *node, u8 number);
void ibf_port_event(struct ibf_port *port, enum ib_event_type event);
void ibf_port_advance(struct ibf_port *port, enum ib_port_state state);
void ibf_port_hold(struct ibf_port *port, enum ib_port_state max_state);
enum ib_port_phys_state ibf_port_phys_state(const struct ibf_port *port);
enum ib_port_speed ibf_port_speed(const struct ibf_port *port);
union ib_gid ibf_port_gid(const struct ibf_port *port, unsigned int index);

void ibf_link_connect(struct ibf_port *port, struct ibf_port *peer);
void ibf_link_disconnect(struct ibf_port *port);
void ibf_link_enable(struct ibf_port *port);
void ibf_link_plug(struct ibf_port *port, bool plugged);
void ibf_link_update(struct ibf_port *port);
void ibf_link_retrain(struct ibf_port *port);
void ibf_node_power(struct ibf_node *node, bool on);

static inline u32 ibf_port_mtu(const struct ibf_port *port)
{
	u32 opa_mtu = port->node->opa_mtu ?: port->peer ? port->peer->node->opa_mtu : 0;

	return opa_mtu && port->mtu == IB_MTU_4096 ? opa_mtu : ib_mtu_enum_to_int(port->mtu);
}

static inline u16 ibf_port_path_bits(const struct ibf_port *port, u16 lid)
{
	return lid & (BIT(port->lmc) - 1);
}

static inline bool ibf_port_has_lid(const struct ibf_port *port, u16 lid)
{
	return port->lid && lid >> port->lmc == port->lid >> port->lmc;
}

static inline bool ibf_port_passes(const struct ibf_port *port, const struct ibf_packet *pkt)
{
	return port->state >= IB_PORT_ARMED ||
	       (port->state == IB_PORT_INIT && ibf_packet_is_smp(pkt));
}

/* The port must pass the packet, which implies that it has a peer. */
static inline void ibf_link_send(struct ibf_port *port, struct ibf_packet *pkt)
{
	port->peer->node->ops->receive(port->peer, pkt);
}

#endif
