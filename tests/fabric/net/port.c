// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "net/port.h"

#define IBF_DEFAULT_PREFIX 0xfe80000000000000ULL

/* Gives a port the values that it has after power-on. Its cable stays where it is. */
void ibf_port_init(struct ibf_node *node, u8 number)
{
	struct ibf_port *port = &node->ports[number];
	u64 guid = node->type == RDMA_NODE_IB_SWITCH ? node->guid : node->guid + number;

	*port = (struct ibf_port) {
		.node = node,
		.number = number,
		.peer = port->peer,
		.state = IB_PORT_DOWN,
		.asked_state = IB_PORT_DOWN,
		.max_state = IB_PORT_ACTIVE,
		.capabilities = IB_PORT_TRAP_SUP | IB_PORT_SL_MAP_SUP | IB_PORT_SYS_IMAGE_GUID_SUP,
		.guids = { cpu_to_be64(guid) },
		.prefix = cpu_to_be64(IBF_DEFAULT_PREFIX),
		.mtu = node->mtu_cap,
		.pkeys = { IB_DEFAULT_PKEY_FULL },
	};
}

void ibf_port_event(struct ibf_port *port, enum ib_event_type event)
{
	if (port->node->ops->event)
		port->node->ops->event(port, event);
}

/* Moves to a state, as far as a hold allows. */
void ibf_port_advance(struct ibf_port *port, enum ib_port_state state)
{
	bool was_active = port->state == IB_PORT_ACTIVE;

	port->asked_state = state;
	port->state = min(state, port->max_state);
	if (was_active && port->state != IB_PORT_ACTIVE) {
		ibf_port_event(port, IB_EVENT_PORT_ERR);
	} else if (!was_active && port->state == IB_PORT_ACTIVE) {
		port->activated = ktime_get();
		ibf_port_event(port, IB_EVENT_PORT_ACTIVE);
	}
}

void ibf_port_hold(struct ibf_port *port, enum ib_port_state max_state)
{
	bool held_back = port->asked_state > port->state;

	if (max_state == port->max_state)
		return;
	port->max_state = max_state;
	/* A subnet manager that could not even arm the port looks again only on a link change. */
	if (port->state > max_state || (held_back && port->state == IB_PORT_INIT))
		ibf_link_retrain(port);
	else if (held_back)
		ibf_port_advance(port, port->asked_state);
}

enum ib_port_phys_state ibf_port_phys_state(const struct ibf_port *port)
{
	if (port->state != IB_PORT_DOWN)
		return IB_PORT_PHYS_STATE_LINK_UP;
	return port->disabled ? IB_PORT_PHYS_STATE_DISABLED : IB_PORT_PHYS_STATE_POLLING;
}

enum ib_port_speed ibf_port_speed(const struct ibf_port *port)
{
	if (port->state == IB_PORT_DOWN || !port->peer)
		return port->node->speed;
	return min(port->node->speed, port->peer->node->speed);
}

union ib_gid ibf_port_gid(const struct ibf_port *port, unsigned int index)
{
	return (union ib_gid) { .global = { port->prefix, port->guids[index] } };
}

static bool port_is_lit(const struct ibf_port *port)
{
	return port->node->powered && !port->unplugged && !port->closed && !port->disabled;
}

static void set_end(struct ibf_port *port, bool up)
{
	bool was_up = port->state != IB_PORT_DOWN;

	if (up == was_up)
		return;
	ibf_port_advance(port, up ? IB_PORT_INIT : IB_PORT_DOWN);
	if (port->node->ops->link_changed)
		port->node->ops->link_changed(port);
}

static void show_light(struct ibf_port *port, bool lit)
{
	if (port->node->ops->light)
		port->node->ops->light(port, lit);
}

/* A link is up while each end sees the other's light. */
static void set_link(struct ibf_port *port, bool may_light)
{
	struct ibf_port *peer = port->peer;
	bool ours, theirs;

	if (!peer)
		return;
	ours = may_light && port_is_lit(port);
	theirs = may_light && port_is_lit(peer);
	show_light(peer, ours);
	show_light(port, theirs);
	set_end(port, ours && theirs);
	set_end(peer, ours && theirs);
}

/* To be called after a change to anything that a link depends on. */
void ibf_link_update(struct ibf_port *port)
{
	set_link(port, true);
}

void ibf_link_retrain(struct ibf_port *port)
{
	set_link(port, false);
	ibf_link_update(port);
}

void ibf_link_connect(struct ibf_port *port, struct ibf_port *peer)
{
	port->peer = peer;
	peer->peer = port;
	ibf_link_enable(port);
}

/* Undoes the PortInfo writes that have disabled either end. */
void ibf_link_enable(struct ibf_port *port)
{
	port->disabled = false;
	if (port->peer)
		port->peer->disabled = false;
	ibf_link_update(port);
}

void ibf_link_disconnect(struct ibf_port *port)
{
	if (!port->peer)
		return;
	set_link(port, false);
	port->peer->peer = NULL;
	port->peer = NULL;
}

void ibf_link_plug(struct ibf_port *port, bool plugged)
{
	port->unplugged = !plugged;
	ibf_link_update(port);
}

void ibf_node_power(struct ibf_node *node, bool on)
{
	node->powered = on;
	for (int number = 1; number <= node->num_ports; number++)
		ibf_link_update(&node->ports[number]);
}
