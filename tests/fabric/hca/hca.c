// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/delay.h>
#include <linux/jhash.h>

#include "control/debugfs.h"
#include "hca/cq.h"
#include "hca/device.h"
#include "hca/hca.h"
#include "hca/mad.h"
#include "hca/mcast.h"
#include "hca/qp.h"
#include "net/switch.h"

/* Changed under both ibf_lock and hotplug_lock. */
LIST_HEAD(ibf_hcas);
static DEFINE_MUTEX(hotplug_lock);

static const char *const verb_names[IBF_VERBS] = {
	[IBF_QUERY_PORT] = "query_port",
	[IBF_QUERY_PKEY] = "query_pkey",
	[IBF_QUERY_GID] = "query_gid",
	[IBF_MODIFY_PORT] = "modify_port",
	[IBF_ALLOC_PD] = "alloc_pd",
	[IBF_GET_DMA_MR] = "get_dma_mr",
	[IBF_ALLOC_MR] = "alloc_mr",
	[IBF_CREATE_AH] = "create_ah",
	[IBF_CREATE_CQ] = "create_cq",
	[IBF_MODIFY_CQ] = "modify_cq",
	[IBF_CREATE_QP] = "create_qp",
	[IBF_QUERY_QP] = "query_qp",
	[IBF_CREATE_SRQ] = "create_srq",
	[IBF_MODIFY_SRQ] = "modify_srq",
	[IBF_QUERY_SRQ] = "query_srq",
	[IBF_ATTACH_MCAST] = "attach_mcast",
	[IBF_MODIFY_QP] = "modify_qp",
	[IBF_DETACH_MCAST] = "detach_mcast",
	[IBF_DESTROY_QP] = "destroy_qp",
	[IBF_DESTROY_SRQ] = "destroy_srq",
	[IBF_DESTROY_CQ] = "destroy_cq",
	[IBF_DESTROY_AH] = "destroy_ah",
	[IBF_DEREG_MR] = "dereg_mr",
	[IBF_DEALLOC_PD] = "dealloc_pd",
	[IBF_COMMAND] = "command",
};

int ibf_verb_find(const char *name)
{
	return match_string(verb_names, IBF_VERBS, name);
}

/* The verbs that are firmware commands, less those whose failure a provider takes as fatal */
#define CARD_VERBS (BIT(IBF_QUERY_PORT) | BIT(IBF_QUERY_PKEY) | BIT(IBF_QUERY_GID) | \
		    BIT(IBF_CREATE_CQ) | BIT(IBF_MODIFY_CQ) | BIT(IBF_CREATE_SRQ) | \
		    BIT(IBF_MODIFY_QP) | BIT(IBF_QUERY_QP) | BIT(IBF_ATTACH_MCAST) | \
		    BIT(IBF_DETACH_MCAST))

bool ibf_verb_can_fail(const struct ibf_hca *hca, enum ibf_verb verb)
{
	return hca->bus ? BIT(verb) & CARD_VERBS : verb != IBF_COMMAND;
}

bool ibf_verb_can_be_slow(const struct ibf_hca *hca, enum ibf_verb verb)
{
	return ibf_verb_can_fail(hca, verb) ||
	       (hca->bus && BIT(verb) & (BIT(IBF_DESTROY_QP) | BIT(IBF_DESTROY_SRQ) |
					 BIT(IBF_DESTROY_CQ) | BIT(IBF_COMMAND)));
}

/* Faults spare ib_core's objects, so that they hit the driver under test and not its MADs. */
static int verb_fault(struct ibf_hca *hca, struct ibf_fault *fault, const struct ibf_owner *owner)
{
	unsigned long flags;
	int value = 0;

	if (owner && owner->is_core)
		return 0;
	spin_lock_irqsave(&ibf_lock, flags);
	if (ibf_fault_strikes(fault)) {
		hca->count.verb_faults++;
		value = fault->value;
	}
	spin_unlock_irqrestore(&ibf_lock, flags);
	return value;
}

int ibf_verb_enter_atomic(struct ibf_hca *hca, enum ibf_verb verb, const struct ibf_owner *owner)
{
	if (READ_ONCE(hca->health) == IBF_DEAD && verb < IBF_MODIFY_QP)
		return -EIO;
	return -verb_fault(hca, &hca->faults.fail[verb], owner);
}

/* Starts every verb that waits for firmware on a real HCA. owner is NULL if it is not known. */
int ibf_verb_enter(struct ibf_hca *hca, enum ibf_verb verb, const struct ibf_owner *owner)
{
	int delay_ms;

	might_sleep();
	/* might_sleep() says nothing in a distribution's kernel. */
	if (IS_ENABLED(CONFIG_PREEMPT_COUNT) && (!preemptible() || rcu_preempt_depth())) {
		ibf_violation(&hca->ibdev, IBF_RULE_ATOMIC_SLEEP, "%s", verb_names[verb]);
		return -EDEADLK;
	}
	delay_ms = verb_fault(hca, &hca->faults.slow[verb], owner);
	if (delay_ms)
		msleep(delay_ms);
	return ibf_verb_enter_atomic(hca, verb, owner);
}

struct ibf_hca *ibf_hca_find(const char *name)
{
	struct ibf_hca *hca;

	list_for_each_entry(hca, &ibf_hcas, list)
		if (!strcmp(hca->name, name))
			return hca;
	return NULL;
}

void ibf_hca_event(struct ibf_hca *hca, u32 port, enum ib_event_type type)
{
	struct ib_event event = { .device = &hca->ibdev, .element.port_num = port, .event = type };

	/* ib_core queues the event, and waits for that queue only once while it unregisters. */
	if (!hca->registered || hca->health != IBF_ALIVE)
		return;
	if (hca->bus)
		hca->bus->event(&event);
	else
		ib_dispatch_event(&event);
}

/* Restarts whatever a fault has kept waiting. */
void ibf_hca_kick(struct ibf_hca *hca)
{
	struct ibf_qp *qp;

	list_for_each_entry(qp, &hca->qps, list)
		ibf_job_kick(&qp->job);
}

void ibf_hca_die(struct ibf_hca *hca, bool loudly)
{
	struct ibf_qp *qp;

	if (hca->health == IBF_DEAD || hca->health == IBF_RESETTING)
		return;
	if (!loudly) {
		WRITE_ONCE(hca->health, IBF_HUNG);
		return;
	}
	WRITE_ONCE(hca->health, IBF_ALIVE);
	ibf_hca_event(hca, 0, IB_EVENT_DEVICE_FATAL);
	/* Some cards stop at once. */
	if (hca->health == IBF_RESETTING)
		return;
	WRITE_ONCE(hca->health, IBF_DEAD);
	ibf_node_power(&hca->node, false);
	list_for_each_entry(qp, &hca->qps, list)
		ibf_qp_fail(qp);
	ibf_hca_kick(hca);
}

/* A card's ports are closed until its provider opens them. */
static void init_port(struct ibf_hca *hca, int number)
{
	struct ibf_port *port = &hca->ports[number];

	ibf_port_init(&hca->node, number);
	port->capabilities |= IB_PORT_CLIENT_REG_SUP | IB_PORT_CAP_MASK_NOTICE_SUP;
	port->closed = hca->bus;
}

/* For a card that has been reset: it is well again, and has forgotten what the SM wrote. */
void ibf_hca_restart(struct ibf_hca *hca)
{
	ibf_node_power(&hca->node, false);
	for (int number = 1; number <= hca->node.num_ports; number++) {
		struct ibf_port *port = &hca->ports[number];
		enum ib_port_state max_state = port->max_state;
		bool unplugged = port->unplugged;

		init_port(hca, number);
		port->max_state = max_state;
		port->unplugged = unplugged;
	}
	WRITE_ONCE(hca->health, IBF_ALIVE);
	ibf_node_power(&hca->node, hca->registered);
}

void ibf_hca_clear_faults(struct ibf_hca *hca)
{
	if (hca->health == IBF_HUNG)
		WRITE_ONCE(hca->health, IBF_ALIVE);
	hca->faults = (struct ibf_hca_faults) {};
	for (int number = 1; number <= hca->node.num_ports; number++) {
		ibf_hca_nic(hca, number)->faults = (struct ibf_nic_faults) {};
		ibf_port_hold(&hca->ports[number], IB_PORT_ACTIVE);
		ibf_link_plug(&hca->ports[number], true);
		ibf_link_enable(&hca->ports[number]);
	}
	ibf_hca_kick(hca);
}

static void init_hca(struct ibf_hca *hca, const struct ibf_hca_config *config)
{
	strscpy(hca->name, config->name, sizeof(hca->name));
	hca->profile = config->profile;
	hca->bus = config->bus;
	hca->next_qpn = hca->profile.first_qpn;
	INIT_LIST_HEAD(&hca->cqs);
	INIT_LIST_HEAD(&hca->srqs);
	INIT_LIST_HEAD(&hca->qps);
	hca->node = (struct ibf_node) {
		.ops = &ibf_nic_ops,
		.type = RDMA_NODE_IB_CA,
		.guid = (u64)IB_OPENIB_OUI << 40 | (u64)jhash(hca->name, strlen(hca->name), 0) << 8,
		.noisy_pkeys = hca->profile.noisy_pkeys,
		.speed = hca->profile.speed,
		.mtu_cap = hca->profile.mtu,
		.opa_mtu = hca->profile.opa_mtu,
		.num_ports = config->ports,
		.ports = hca->ports,
	};
	strscpy(hca->node.description, hca->name, sizeof(hca->node.description));
	for (int number = 1; number <= config->ports; number++) {
		struct ibf_port *port = &hca->ports[number];

		init_port(hca, number);
		port->unplugged = !config->plugged;
		*ibf_hca_nic(hca, number) = (struct ibf_nic) { .hca = hca, .port = port };
	}
}

static int connect_ports(struct ibf_hca *hca)
{
	int err = 0;

	spin_lock_irq(&ibf_lock);
	for (int number = 1; number <= hca->node.num_ports && !err; number++)
		err = ibf_switch_connect(&hca->ports[number]);
	spin_unlock_irq(&ibf_lock);
	return err;
}

/* Cuts every tie to the fabric, those of objects that a consumer has leaked included. */
static void disconnect(struct ibf_hca *hca)
{
	struct ibf_qp *qp;
	struct ibf_cq *cq;

	spin_lock_irq(&ibf_lock);
	for (int number = 1; number <= hca->node.num_ports; number++) {
		ibf_link_disconnect(&hca->ports[number]);
		ibf_mad_forget(ibf_hca_nic(hca, number));
	}
	list_for_each_entry(qp, &hca->qps, list)
		ibf_qp_reset(qp);
	list_for_each_entry(cq, &hca->cqs, list)
		ibf_cq_stop(cq);
	ibf_mcast_forget(hca, true);
	spin_unlock_irq(&ibf_lock);
}

static int plug_in(struct ibf_hca *hca)
{
	int err = connect_ports(hca);

	if (!err)
		err = hca->bus ? hca->bus->plug_in(hca) : ibf_device_register(hca);
	if (err) {
		disconnect(hca);
		return err;
	}

	spin_lock_irq(&ibf_lock);
	list_add_tail(&hca->list, &ibf_hcas);
	hca->registered = true;
	ibf_node_power(&hca->node, true);
	spin_unlock_irq(&ibf_lock);
	ibf_debugfs_add_hca(hca);
	return 0;
}

static bool guid_taken(u64 guid)
{
	struct ibf_hca *hca;

	list_for_each_entry(hca, &ibf_hcas, list)
		if (hca->node.guid == guid)
			return true;
	return false;
}

int ibf_hca_add(const struct ibf_hca_config *config)
{
	struct ibf_hca *hca = ib_alloc_device(ibf_hca, ibdev);
	int err;

	if (!hca)
		return -ENOMEM;
	init_hca(hca, config);
	mutex_lock(&hotplug_lock);
	err = guid_taken(hca->node.guid) ? -EEXIST : plug_in(hca);
	mutex_unlock(&hotplug_lock);
	if (err)
		ib_dealloc_device(&hca->ibdev);
	return err;
}

static void remove_hca(struct ibf_hca *hca)
{
	spin_lock_irq(&ibf_lock);
	/* ib_core waits for its MADs, so a hung HCA has to be reset, as its driver would do. */
	if (hca->health == IBF_HUNG)
		ibf_hca_die(hca, true);
	hca->registered = false;
	spin_unlock_irq(&ibf_lock);

	ibf_debugfs_remove_hca(hca);
	if (hca->bus)
		hca->bus->unplug(hca);
	else
		ibf_device_unregister(hca);
	spin_lock_irq(&ibf_lock);
	list_del(&hca->list);
	spin_unlock_irq(&ibf_lock);
	disconnect(hca);
	ib_dealloc_device(&hca->ibdev);
}

int ibf_hca_remove(const char *name)
{
	struct ibf_hca *hca;
	int err = 0;

	mutex_lock(&hotplug_lock);
	hca = ibf_hca_find(name);
	if (hca)
		remove_hca(hca);
	else
		err = -ENODEV;
	mutex_unlock(&hotplug_lock);
	return err;
}

void ibf_hca_remove_all(void)
{
	mutex_lock(&hotplug_lock);
	while (!list_empty(&ibf_hcas))
		remove_hca(list_last_entry(&ibf_hcas, struct ibf_hca, list));
	mutex_unlock(&hotplug_lock);
}
