/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A card's ports: opening them, their management agent, and their events. */
#ifndef IBF_CARD_PORT_H
#define IBF_CARD_PORT_H

#include "card/card.h"

#define IBF_MAD_FROM_THE_WIRE	BIT(2)	/* in the variant of a command that holds a MAD */

void ibf_card_init_ports(struct ibf_card *card); /* needs no lock */
void ibf_card_stop_training(struct ibf_card *card);
void ibf_card_port_event(struct ib_event *event);
int ibf_card_feign_event(struct ibf_nic *nic, enum ib_event_type type);

/* These sleep. */
enum ibf_status ibf_card_open_port(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_close_port(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_set_port(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_answer_mad(struct ibf_card *card, struct ibf_command *command);

#endif
