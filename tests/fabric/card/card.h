/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The firmware of Mellanox PCI cards, for the kernel's real providers to drive.
 *
 * QEMU supplies PCI functions with no behaviour. Behind each is one of the fabric's HCAs,
 * which ib_core never sees. A card's commands become that HCA's objects, and run in a thread.
 * Its doorbells are heard in hard-IRQ context, under the lock. InfiniHost and ConnectX-3 take
 * commands in a register, the HCR, and share their numbers, so mlx4's headers name them for
 * both. ConnectX-5 has a command queue, and a folder of its own.
 */
#ifndef IBF_CARD_H
#define IBF_CARD_H

#include <linux/kfifo.h>
#include <linux/xarray.h>

#include "card/command.h"
#include "card/event.h"
#include "card/model.h"
#include "hca/memory.h"

#define IBF_CARD_WQE_BYTES	1024

struct ibf_card_port {
	struct ibf_port *port;
	struct ibf_timer training;
};

struct ibf_card {
	struct ibf_hca *hca;
	const struct ibf_model *model;
	u8 slot;
	bool running;		/* from INIT_HCA on */
	struct ibf_card_port ports[IBF_HCA_PORTS];
	/* A card never hears who made an object. It tells only ib_core's from all others. */
	struct ibf_pd core_pd;
	struct ibf_pd client_pd;

	struct task_struct *firmware;
	wait_queue_head_t wakeup;
	struct ibf_hcr hcr;
	u64 command_queue;	/* ConnectX-5's bus address for that, or 0 while it is deaf */
	u32 command_queue_high;
	DECLARE_KFIFO(commands, struct ibf_command, IBF_COMMANDS);

	/* What the provider has set up */
	bool wide_cqes;
	u8 group_shift;		/* of the bytes of an entry in the multicast table */
	u32 group_buckets;
	u32 first_special_qp;
	u64 mtt_base;
	u64 record_base;	/* InfiniHost's pages of doorbell records, in context memory */
	u8 record_shift;
	struct ibf_eq eqs[IBF_CARD_EQS];
	u8 eq_of_event[IBF_EVENT_TYPES];

	/* Only the firmware's thread changes these. */
	struct xarray icm;	/* the bus page behind each page of context memory */
	struct xarray mtts;	/* the page table entries that came by command */
	struct xarray regions;
	struct xarray groups;
	struct xarray rules;
	struct xarray cqs;
	struct xarray srqs;
	struct xarray qps;
	struct xarray objects;	/* ConnectX-5's that have no queue */
	u64 next_mtt;		/* on ConnectX-5, which keeps all page tables itself */

	u8 mailbox[MLX4_MAILBOX_SIZE] __aligned(8);	/* the thread's */
	u8 wqe[IBF_CARD_WQE_BYTES] __aligned(8);	/* the request at hand, under the lock */
};

extern const struct ibf_bus_ops ibf_card_bus;

static inline struct ibf_card *to_card(struct ib_device *ibdev)
{
	return to_hca(ibdev)->card;
}

/* Such a card leaves host memory alone. */
static inline bool ibf_card_is_resetting(const struct ibf_card *card)
{
	return READ_ONCE(card->hca->health) == IBF_RESETTING;
}

static inline u32 be24_to_cpu(__be32 value)
{
	return be32_to_cpu(value) & IBF_24_BITS;
}

const struct ibf_model *ibf_model_find(const char *name);
void ibf_cards_init(void); /* sleeps */
void ibf_card_stop(struct ibf_card *card);
void ibf_card_close(struct ibf_card *card); /* sleeps */
struct ibf_pd *ibf_card_pd(struct ibf_card *card); /* needs no lock */
void ibf_table_empty(struct xarray *table); /* sleeps */
void ibf_card_written(const struct puppet_write *write);
void ibf_card_set_register(struct ibf_card *card, u32 offset, const void *value, u32 len);

#endif
