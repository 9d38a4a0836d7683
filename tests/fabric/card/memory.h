/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* How a card finds things in host memory: context memory, page tables, regions and rings. */
#ifndef IBF_CARD_MEMORY_H
#define IBF_CARD_MEMORY_H

#include <linux/mlx4/qp.h>
#include <rdma/ib_verbs.h>

#include "card/command.h"

/* The key for all of memory, which ConnectX also offers to its provider as the reserved one */
#define IBF_CARD_DMA_KEY 0x5eed00

struct ibf_hca;

/* A buffer, by the address of its first page table entry in context memory */
struct ibf_ring {
	u64 mtt;
	u8 page_shift;
	bool wide;	/* of CQEs or EQEs that take 64 bytes */
	u32 pages;	/* if ibf_ring_create() made it */
};

struct ibf_region {
	struct ibf_ring ring;	/* only InfiniHost finds its rings through regions */
	u64 length;
	u32 index;
	bool physical;
	struct rcu_head rcu;
};

/* A queue of work requests */
struct ibf_work_queue {
	struct ibf_ring ring;
	u32 start;	/* its offset in the ring */
	u32 size;
	u8 shift;	/* of the bytes of an entry, at most */
	bool shared;	/* it is an SRQ */
	u64 record;	/* the bus address of the count of receives; 0 if they have doorbells */
	u16 announced;	/* the count that the card has seen */
	u32 next;	/* the offset of the oldest request that is waiting, from the start ... */
	u32 next_len;	/* ... and its bytes, where they vary */
};

bool ibf_card_dma(struct ibf_hca *hca, u64 address, void *buffer, u32 len, bool to_host);
u64 ibf_icm_address(struct ibf_card *card, u64 address); /* needs no lock */
u64 ibf_ring_address(struct ibf_card *card, const struct ibf_ring *ring, u32 offset);
struct ibf_work_queue ibf_work_queue_of(const struct ibf_ring *ring, u8 size_stride);
void ibf_work_queue_read(struct ibf_card *card, const struct ibf_work_queue *queue, u32 offset,
			 u32 len);
struct ib_sge ibf_card_sge(struct ibf_card *card, const struct mlx4_wqe_data_seg *segment);

/* These sleep. */
int ibf_ring_create(struct ibf_card *card, struct ibf_ring *ring, const __be64 *pages, u32 count,
		    u8 page_shift);
void ibf_ring_destroy(struct ibf_card *card, const struct ibf_ring *ring);
enum ibf_status ibf_card_map_icm(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_unmap_icm(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_write_mtt(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_add_region(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_drop_region(struct ibf_card *card, struct ibf_command *command);
void ibf_card_forget_memory(struct ibf_card *card);

#endif
