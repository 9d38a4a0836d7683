/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An HCA's life: arrival, faults, death and removal. */
#ifndef IBF_HCA_H
#define IBF_HCA_H

#include <linux/hashtable.h>

#include "engine.h"
#include "hca/audit.h"
#include "hca/bus.h"
#include "hca/nic.h"
#include "hca/profile.h"

#define IBF_HCA_PORTS 2

enum ibf_health {
	IBF_ALIVE,
	IBF_HUNG,	/* takes every verb and does nothing */
	IBF_DEAD,	/* has said so, flushes its queues and refuses new work */
	IBF_RESETTING,	/* a card that has stopped, and has yet to forget its objects */
};

enum ibf_verb {
	IBF_QUERY_PORT,
	IBF_QUERY_PKEY,
	IBF_QUERY_GID,
	IBF_MODIFY_PORT,
	IBF_ALLOC_PD,
	IBF_GET_DMA_MR,
	IBF_ALLOC_MR,
	IBF_CREATE_AH,
	IBF_CREATE_CQ,
	IBF_MODIFY_CQ,
	IBF_CREATE_QP,
	IBF_QUERY_QP,
	IBF_CREATE_SRQ,
	IBF_MODIFY_SRQ,
	IBF_QUERY_SRQ,
	IBF_ATTACH_MCAST,
	/* From here on they are needed to clean up, and work on a dead HCA too. */
	IBF_MODIFY_QP,
	IBF_DETACH_MCAST,
	IBF_DESTROY_QP,
	IBF_DESTROY_SRQ,
	IBF_DESTROY_CQ,
	IBF_DESTROY_AH,
	IBF_DEREG_MR,
	IBF_DEALLOC_PD,
	IBF_COMMAND,	/* any of a card's firmware commands */
	IBF_VERBS
};

struct ibf_hca_faults {
	struct ibf_fault fail[IBF_VERBS];	/* value: errno */
	struct ibf_fault slow[IBF_VERBS];	/* value: milliseconds */
	struct ibf_fault interrupt;		/* detail: CQ number */
	struct ibf_fault poll;			/* detail: CQ number */
	struct ibf_fault last_wqe;		/* value: milliseconds, or 0 to lose it */
	struct ibf_fault post_srq;		/* value: errno; detail: position */
};

struct ibf_hca {
	struct ib_device ibdev;
	struct list_head list;
	char name[IB_DEVICE_NAME_MAX];
	struct ibf_profile profile;
	char parent_name[32];		/* of its platform device or PCI function */
	const struct ibf_bus_ops *bus;	/* these two are NULL unless it is a card's */
	struct ibf_card *card;
	struct dentry *debugfs;
	bool registered;
	enum ibf_health health;

	struct ibf_node node;
	struct ibf_port ports[IBF_HCA_PORTS + 1];
	struct ibf_nic nics[IBF_HCA_PORTS];

	struct list_head cqs;
	struct list_head srqs;
	struct list_head qps;
	DECLARE_HASHTABLE(qps_by_number, 7);
	DECLARE_HASHTABLE(groups, 7);
	DECLARE_HASHTABLE(mrs, 7);
	u32 num_groups;
	u32 next_qpn;
	u32 last_cqn;
	u32 last_srqn;

	struct ibf_hca_faults faults;
	struct {
		u64 attaches, detaches, verb_faults, lost_interrupts;
		u64 srq_posts, srq_wrs, lost_last_wqes, failed_polls;
		u64 commands, mmio_writes;
	} count;
};

struct ibf_hca_config {
	const char *name;
	struct ibf_profile profile;
	const struct ibf_bus_ops *bus;
	u8 ports;
	bool plugged;
};

extern struct list_head ibf_hcas;

static inline struct ibf_hca *to_hca(struct ib_device *ibdev)
{
	return container_of(ibdev, struct ibf_hca, ibdev);
}

static inline struct ibf_nic *ibf_hca_nic(struct ibf_hca *hca, u32 number)
{
	return &hca->nics[number - 1];
}

/* Whether a queue is within what the HCA really grants. ib_core's own always are. */
static inline bool ibf_hca_grants(const struct ibf_hca *hca, const struct ibf_owner *owner,
				  u32 entries)
{
	return owner->is_core || !hca->profile.max_entries || entries <= hca->profile.max_entries;
}

static inline bool ibf_hca_is_frozen(const struct ibf_hca *hca)
{
	return hca->health == IBF_HUNG || hca->health == IBF_RESETTING;
}

/* Calls an object's handler. A card's runs at once, and queues an event for the provider. */
static inline void ibf_hca_raise(struct ibf_hca *hca, struct ibf_irq *irq, unsigned int cause)
{
	if (hca->bus)
		irq->handle(irq, cause);
	else
		ibf_irq_raise(irq, cause);
}

/* These sleep. */
int ibf_hca_add(const struct ibf_hca_config *config);
int ibf_hca_remove(const char *name);
void ibf_hca_remove_all(void);
int ibf_verb_enter(struct ibf_hca *hca, enum ibf_verb verb, const struct ibf_owner *owner);

/* For address handles, whose verbs sleep only if the caller lets them. Takes the lock. */
int ibf_verb_enter_atomic(struct ibf_hca *hca, enum ibf_verb verb, const struct ibf_owner *owner);

int ibf_verb_find(const char *name);
bool ibf_verb_can_fail(const struct ibf_hca *hca, enum ibf_verb verb);
bool ibf_verb_can_be_slow(const struct ibf_hca *hca, enum ibf_verb verb);
struct ibf_hca *ibf_hca_find(const char *name);
void ibf_hca_event(struct ibf_hca *hca, u32 port, enum ib_event_type type);
void ibf_hca_kick(struct ibf_hca *hca);
void ibf_hca_die(struct ibf_hca *hca, bool loudly);
void ibf_hca_restart(struct ibf_hca *hca);
void ibf_hca_clear_faults(struct ibf_hca *hca);

#endif
