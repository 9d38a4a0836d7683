/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A card's multicast table, in either of its forms. All of these sleep. */
#ifndef IBF_CARD_GROUP_H
#define IBF_CARD_GROUP_H

#include "card/card.h"

/* A hash table of chains, which the provider keeps */
enum ibf_status ibf_card_hash_group(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_read_group(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_write_group(struct ibf_card *card, struct ibf_command *command);

/* ConnectX-3's managed steering, where the firmware keeps rules */
enum ibf_status ibf_card_add_rule(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_drop_rule(struct ibf_card *card, struct ibf_command *command);

void ibf_card_forget_groups(struct ibf_card *card);

#endif
